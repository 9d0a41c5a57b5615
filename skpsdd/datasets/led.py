"""Generators for the two tasks on seven-segment displays."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.utils import Bunch, check_scalar

from skpsdd.base.fitting import new_generator

# Segments a to f go clockwise from the top, and g is in the middle.
_LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
_DIGITS = np.array([[segment in lit for segment in "abcdefg"] for lit in _LIT])
_IS_DIGIT = " | ".join(
    "(" + " & ".join(f"{'' if on else '~'}x{segment}" for segment, on in enumerate(digit)) + ")"
    for digit in _DIGITS
)
_IMAGE = (15, 10)
_ACROSS, _UPPER, _LOWER = slice(2, 8), slice(2, 7), slice(8, 13)
_STROKES: list[tuple[int | slice, int | slice]] = [
    (1, _ACROSS),
    (_UPPER, 8),
    (_LOWER, 8),
    (13, _ACROSS),
    (_LOWER, 1),
    (_UPPER, 1),
    (7, _ACROSS),
]


def make_led(n_samples: int = 15_000, *, random_state: Any = None) -> Bunch:
    """Generate faulty readings of a seven-segment display.

    Columns 0 to 6 are the true segments, which always show a digit, and columns 7 to 13 are
    what was read from them. The frequency of each digit, and the chance that each of its
    segments is misread (up to 0.3), are drawn once for each call. So make all rows in one call
    and then split them; the paper trains on 5,000 and tests on 10,000.

    Parameters
    ----------
    n_samples : int, default=15000
        The number of rows.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same distribution and rows every time.

    Returns
    -------
    Bunch
        ``data`` of shape (n_samples, 14), the digits as ``target``, and the formula
        ``constraint``.

    Examples
    --------
    >>> from skpsdd import Constraint
    >>> from skpsdd.datasets import make_led
    >>> led = make_led(100, random_state=0)
    >>> Constraint.from_formula(led.constraint, led.data.shape[1]).count()
    1280
    """
    rng = new_generator(random_state)
    error_rates = rng.uniform(0, 0.3, _DIGITS.shape)
    digits = _draw_digits(n_samples, rng)
    readings = _DIGITS[digits] ^ (rng.random((n_samples, 7)) < error_rates[digits])
    data = np.hstack([_DIGITS[digits], readings]).astype(np.uint8)
    return Bunch(data=data, target=digits, constraint=_IS_DIGIT)


def make_led_pixels(n_samples: int = 15_000, *, random_state: Any = None) -> Bunch:
    """Generate noisy images of a seven-segment display.

    Columns 0 to 6 are the segments, and the rest an image 15 pixels high and 10 wide, row by
    row. The segments show a digit; a lit segment lights at least one of its key pixels, those
    in the middle of its stroke; and a pixel far from every lit segment is off. Images vary in
    how bold their strokes are. The frequency of each digit is drawn once for each call, so
    make all rows in one call and then split them.

    Parameters
    ----------
    n_samples : int, default=15000
        The number of rows.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same distribution and rows every time.

    Returns
    -------
    Bunch
        ``data`` of shape (n_samples, 157), the digits as ``target``, and the formula
        ``constraint``.

    Examples
    --------
    >>> from skpsdd.datasets import make_led_pixels
    >>> led = make_led_pixels(100, random_state=0)
    >>> led.data[:, 7:].reshape(-1, 15, 10).shape
    (100, 15, 10)
    """
    rng = new_generator(random_state)
    digits = _draw_digits(n_samples, rng)
    segments = _DIGITS[digits]
    images = np.zeros((7, *_IMAGE), np.bool_)
    for image, region in zip(images, _STROKES, strict=True):
        image[region] = True
    strokes = images.reshape(7, -1)
    halos = np.array([ndimage.binary_dilation(image).ravel() for image in images])

    boldness = rng.choice([0.05, 0.3, 0.7], (n_samples, 1))
    chances = np.where(segments @ strokes, 0.9, boldness * (segments @ halos))
    pixels = rng.random(chances.shape) < chances
    rules = [f"({_IS_DIGIT})"]
    for segment, stroke in enumerate(strokes):
        keys = np.flatnonzero(stroke)[1:-1]
        dark = segments[:, segment] & ~pixels[:, keys].any(axis=1)
        pixels[dark, rng.choice(keys, dark.sum())] = True
        rules.append(f"(x{segment} -> {_any_of(7 + keys)})")
    for pixel, near in enumerate(halos.T, 7):
        rules.append(
            f"(x{pixel} -> {_any_of(np.flatnonzero(near))})" if near.any() else f"~x{pixel}"
        )
    data = np.hstack([segments, pixels]).astype(np.uint8)
    return Bunch(data=data, target=digits, constraint=" & ".join(rules))


def _draw_digits(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    return rng.choice(10, n_samples, p=rng.dirichlet(np.full(10, 5.0)))


def _any_of(columns: np.ndarray) -> str:
    return " | ".join(f"x{column}" for column in columns)
