"""The scikit-learn estimators over circuits."""
