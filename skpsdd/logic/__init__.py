"""The formula language, its compilers, and the frozen Constraint."""
