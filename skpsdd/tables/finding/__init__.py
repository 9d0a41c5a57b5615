"""Finding the rules that a table obeys."""
