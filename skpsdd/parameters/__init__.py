"""Estimating a graph's weights: counts, priors, smoothing, EM and the combiners."""
