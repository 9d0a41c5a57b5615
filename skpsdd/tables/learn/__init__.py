"""From a domain and rows to circuits."""
