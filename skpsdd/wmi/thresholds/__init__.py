"""The `search` for the lowest hard loss, which `scans` the `switches` of a formula."""
