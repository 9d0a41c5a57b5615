"""Distributions over binary data that obey logical rules, for scikit-learn."""

__version__ = "1.0.0"
