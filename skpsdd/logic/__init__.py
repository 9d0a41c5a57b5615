"""The formula language, its compilation through dd, and the frozen Constraint."""
