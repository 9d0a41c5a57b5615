"""Finding rules that the rows obey."""
