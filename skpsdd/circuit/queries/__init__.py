"""The queries on a mixture of weighted graphs, one to a file."""
