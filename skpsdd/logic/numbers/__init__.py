"""The arithmetic in formulas, on values and on intervals."""
