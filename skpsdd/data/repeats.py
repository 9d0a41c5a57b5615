"""Completing, resampling and hashing weighted rows."""

import numpy as np

_MAX_COMPLETIONS = 100_000  # More would make a heavy row's completions less noisy, and be slower.


def n_completions(weights: np.ndarray) -> np.ndarray:
    """How often to complete each row: once for each repeat, as far as that is affordable."""
    units = np.maximum(np.ceil(weights - 1e-9), 1)
    return np.ceil(units * min(_MAX_COMPLETIONS / units.sum(), 1)).astype(np.int64)


def bayesian_bootstrap(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random weights, under which an estimate is a draw from its posterior (Rubin, 1981)."""
    return rng.gamma(weights) + 1e-9 * weights  # A light row's draw may round to 0.


def row_hashes(values: np.ndarray) -> np.ndarray:
    """A number for each row that looks random, and is the same on every machine and release."""
    hashes, odd = np.zeros(len(values), np.uint64), np.uint64(0x9E37_79B9_7F4A_7C15)
    for cells in values.T:
        hashes = (hashes + odd) ^ (np.nan_to_num(cells.astype(np.float64), nan=np.inf) + 0.0).view(
            np.uint64
        )
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(32)) * odd
    return (hashes >> np.uint64(1)).astype(np.int64)
