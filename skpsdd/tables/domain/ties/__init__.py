"""Values for columns that comparisons tie together."""
