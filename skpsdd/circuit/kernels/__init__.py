"""The compiled passes over a graph's arrays."""
