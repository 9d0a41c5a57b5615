"""The limits of floating point."""

TINY = 1e-300  # Stands for 0 in a divisor or under a logarithm.
ALIKE = 1e-12  # The share by which two results of a few operations may differ, and be the same.
