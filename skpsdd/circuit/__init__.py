"""The one circuit type, its queries, and the estimation of its parameters."""
