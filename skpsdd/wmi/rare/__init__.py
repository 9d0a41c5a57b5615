"""Weighted `draws`, which reach rare events through `subsets`, guided by a `distance`."""
