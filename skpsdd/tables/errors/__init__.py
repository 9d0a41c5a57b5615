"""Odd rows and wrong cells."""
