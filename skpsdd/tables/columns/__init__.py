"""The kinds of column. Each owns its reading, its bins, the values in a bin, and writing."""
