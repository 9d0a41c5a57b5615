"""From rows to a domain, and from rows to rules."""
