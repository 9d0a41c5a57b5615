"""The standard errors and the warnings of a fit."""
