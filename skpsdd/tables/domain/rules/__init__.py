"""Formulas over a row's values."""
