"""What the weight on rows may depend on: numbers and common categories, whitened."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from skpsdd.base.floats import ALIKE
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.rules.atoms import is_tie, ties_in, top_conjuncts
from skpsdd.tables.domain.ties.plan import solved_columns

_TAIL = 0.002  # The share of the rows at each end of a number, whose values are clipped.
_LEAST_ROWS = 30  # Of a category that is a feature. A rarer one only has a term of its own.
_ALIKE = 0.95  # The correlation with its normal scores, from which a number has no need of them.
_N_STEPS = 10  # Of a number's own term.
_MOST_AXES = 96  # Time grows with their square, and so does the number of parameters.
_LEAST_VARIANCE = 0.02  # Of a standardised direction. It keeps a near identity from being blown up.


class Features(NamedTuple):
    loadings: np.ndarray  # (n_bits, n_axes): a row's features are the sum of those of its bins.
    groups: np.ndarray  # (n_bits,): the bins that share a term of their own; -1 for none.
    n_numbers: int  # The first so many axes are of numbers, and the rest of categories.


def features_of(domain: Domain, counts: np.ndarray, draws: sparse.csr_array) -> Features:
    """`counts` are training's rows in each bin, and `draws` the `indicators` of some draws."""
    layout = domain.layout
    ties = domain.ties
    # The bin of a solved column need not hold its value, which the other columns tell anyway.
    soft = ties_in(filter(is_tie, (part for tree in ties.flags for part in top_conjuncts(tree))))
    equations = [tie for tie in [*ties.firm, *soft, *ties.equations.values()] if tie.op == "=="]
    latent = [tie for tie in equations if tie not in [*ties.compiled, *ties.of_phases]]
    places = sorted(set(range(len(layout.sizes))) - set(solved_columns(latent, ties.order)))
    numbers = []
    flags = []
    groups = np.full(layout.n_bits, -1)
    for place in places:
        bits = np.arange(layout.n_bits)[layout.bits(place)]
        own = counts[bits]
        if np.count_nonzero(own) < 2:
            continue
        if layout.ordered[place]:
            n_filled = domain.bins[place].n_filled
            ranks = (np.cumsum(own[:n_filled]) - own[:n_filled] / 2) / own[:n_filled].sum()
            steps = np.r_[np.minimum(ranks * _N_STEPS, _N_STEPS - 1), _N_STEPS][: len(bits)]
            for scale in _scales(domain.bins[place], own[:n_filled], ranks):
                numbers.append(np.zeros(layout.n_bits))
                numbers[-1][bits[:n_filled]] = scale
            common = bits[n_filled:][own[n_filled:] >= _LEAST_ROWS]
        else:
            steps = np.arange(len(bits))
            common = bits[(own >= _LEAST_ROWS) & (own <= own.sum() - _LEAST_ROWS)]
        groups[bits] = groups.max() + 1 + steps.astype(np.int64)
        flags += common.tolist()
    of_numbers = _standardised(np.reshape(numbers, (-1, layout.n_bits)).T, draws)
    of_flags = _standardised(np.equal.outer(range(layout.n_bits), flags).astype(np.float32), draws)
    of_numbers = _whitened(of_numbers, draws, _MOST_AXES * 2 // 3)
    # Flags come second, so that the numbers keep all their directions however many flags there are.
    of_flags -= of_numbers @ _covariance(of_numbers, of_flags, draws)
    loadings = np.c_[of_numbers, _whitened(of_flags, draws, _MOST_AXES - of_numbers.shape[1])]
    means = np.add.reduceat(draws.mean(axis=0)[:, None] * loadings, layout.start[:-1])
    loadings -= means[layout.owner]
    return Features(loadings.astype(np.float32), groups, of_numbers.shape[1])


def _scales(bins: Bins, counts: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """A centred number for each filled bin: its mean, and in a skewed column its normal score too.

    The second serves where effects multiply, as on a price.
    """
    means = bins.mean(np.arange(bins.n_filled), bins.low, bins.high)
    ends = np.searchsorted(np.cumsum(counts), np.array([_TAIL, 1 - _TAIL]) * counts.sum())
    means = np.clip(means, *means[ends])
    scales = [means / (np.ptp(means) or 1), ndtri(ranks.clip(_TAIL, 1 - _TAIL))]
    plain, normal = (scale - np.average(scale, weights=counts) for scale in scales)
    is_alike = (counts @ (plain * normal)) ** 2 >= _ALIKE**2 * (counts @ plain**2) * (
        counts @ normal**2
    )
    return [plain] if is_alike else [plain, normal]


def _covariance(first: np.ndarray, second: np.ndarray, draws: sparse.csr_array) -> np.ndarray:
    a, b = (draws @ loadings.astype(np.float32) for loadings in (first, second))
    return ((a - a.mean(axis=0)).T @ b / len(a)).astype(np.float64)


def _standardised(loadings: np.ndarray, draws: sparse.csr_array) -> np.ndarray:
    shares = draws.mean(axis=0)  # A feature lies in one column, so its bins exclude each other.
    variances = shares @ loadings**2 - (shares @ loadings) ** 2
    return loadings[:, variances > ALIKE] / np.sqrt(variances[variances > ALIKE])


def _whitened(loadings: np.ndarray, draws: sparse.csr_array, most: int) -> np.ndarray:
    """The `most` principal axes."""
    variances, axes = np.linalg.eigh(_covariance(loadings, loadings, draws))
    kept = np.flatnonzero(variances > _LEAST_VARIANCE / 100)[::-1][:most]
    return loadings @ (axes[:, kept] / np.sqrt(variances[kept] + _LEAST_VARIANCE))
