"""The kinds of column, and their bins."""
