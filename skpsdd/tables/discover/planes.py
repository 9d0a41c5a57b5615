"""Lines and planes that a column of numbers lies close to, by least squares."""

from collections.abc import Iterable, Iterator

import numpy as np

from skpsdd.base.floats import ALIKE, TINY

_MOST_TERMS = 8
# The share of its column's deviation that a close plane leaves. The weight on rows learns a looser
# one well enough, and does not tie the columns together.
_CLOSE = 0.25
_SCREEN = 0.45  # The same for a first look, which holes and errors blur.
_NEEDED = 1.1  # The factor by which the residuals must grow without a term, for it to stay.
_ROWS_PER_TERM = 15
_N_TRIMMINGS, _FAR = 3, 4.0  # Refits without the rows that are so many deviations off.
_SLOPE_ERROR = 0.01  # In deviations of the residual: what rounding a slope may add to that.


def close_planes(
    cells: np.ndarray, targets: Iterable[int]
) -> Iterator[tuple[int, dict[int, float]]]:
    """Each of the `targets` among the columns of `cells` that has one, and its terms' slopes."""
    # A few wild cells must not hide a plane, or make one.
    masked = np.ma.masked_invalid(cells)
    scaled = ((masked - masked.mean(axis=0)) / masked.std(axis=0)).filled(0).clip(-_FAR, _FAR)
    is_filled = (~np.isnan(cells)).astype(np.float64)
    sizes = np.sqrt((scaled**2).T @ is_filled)
    correlations = scaled.T @ scaled / np.maximum(sizes * sizes.T, TINY)
    for target in targets:
        terms = _screened(correlations, target)
        if terms and (slopes := _fitted(cells[:, terms], cells[:, target])):
            yield (
                target,
                {terms[j]: slope for j, slope in sorted(slopes.items(), key=lambda x: terms[x[0]])},
            )


def _screened(correlations: np.ndarray, target: int) -> list[int]:
    """The terms that forward selection takes, if they may be close."""
    variances = correlations.diagonal().copy()
    with_target = correlations[target].copy()
    terms: list[int] = []
    axes = np.zeros((0, len(correlations)))
    while len(terms) < _MOST_TERMS and variances[target] > ALIKE:
        gains = np.where(variances > ALIKE**0.5, with_target**2 / np.maximum(variances, TINY), 0)
        gains[target] = 0
        if gains.max() < variances[target] * (1 - _NEEDED**-0.5):
            break
        terms.append(term := int(gains.argmax()))
        axis = (correlations[term] - axes[:, term] @ axes) / np.sqrt(variances[term])
        variances -= axis**2
        with_target -= axis * axis[target]
        axes = np.r_[axes, [axis]]
    return terms if variances[target] < _SCREEN**2 else []


def _fitted(X: np.ndarray, y: np.ndarray) -> dict[int, float]:
    """The slope of each column of `X` that is needed; nothing if the plane is not close."""
    terms = list(range(X.shape[1]))
    while terms:
        rows = np.flatnonzero(~np.isnan(X[:, terms]).any(axis=1) & ~np.isnan(y))
        if len(rows) < _ROWS_PER_TERM * (len(terms) + 1):
            terms.pop()
            continue
        for _ in range(_N_TRIMMINGS):
            own = X[rows][:, terms] - X[rows[0], terms]
            spread = y[rows].std()
            own -= own.mean(axis=0)
            sizes = own.std(axis=0) + TINY
            inverse = np.linalg.pinv(
                np.atleast_2d((own / sizes).T @ (own / sizes)) / len(own), hermitian=True
            )
            slopes = inverse @ ((y[rows] - y[rows].mean()) @ (own / sizes)) / len(own)
            errors = y[rows] - y[rows].mean() - own / sizes @ slopes
            error = max(np.sqrt(np.mean(errors**2)), ALIKE**0.5 * spread)
            if not 0 < error < np.inf:  # A constant, or squares that no float holds.
                return {}
            rows = rows[np.abs(errors) <= _FAR * error]
        losses = slopes**2 / np.maximum(inverse.diagonal(), TINY)  # In variance, without each term.
        if losses.min() > (_NEEDED**2 - 1) * error**2:
            if len(terms) > 1 and error <= ALIKE**0.5 * spread:
                return {}  # An exact equation is a rule, which is the user's to state or not.
            decimals = np.ceil(np.log10(sizes / (_SLOPE_ERROR * error))).astype(int).tolist()
            rounded = map(round, (slopes / sizes).tolist(), decimals)
            return dict(zip(terms, rounded, strict=True)) if error < _CLOSE * spread else {}
        terms.pop(int(losses.argmin()))
    return {}
