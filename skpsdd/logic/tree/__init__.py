"""The compiler that follows a pseudo-tree: clauses, their simplification, and the search."""
