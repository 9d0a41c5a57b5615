"""The scikit-learn density estimators."""
