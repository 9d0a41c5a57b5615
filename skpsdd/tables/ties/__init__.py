"""Ties, which are comparisons of several columns of numbers: narrowing and solving them."""
