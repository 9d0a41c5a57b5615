"""Imputing, repair and wrong cells."""
