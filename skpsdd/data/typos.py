"""The categories of which a text may be a misspelling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA, Levenshtein
from rapidfuzz.process import cdist

from skpsdd.base.wording import composed

_N_NEAREST = 6
_MOST_EDITS, _LONGEST = 0.4, 300  # A share of the length; and the characters that are compared.
_PER_EDIT = 0.1  # The chance of each edit that the nearest category does not need.
_COMMON, _N_COMMON = 3, 300  # The rows of a category that is taken to be spelt right; how many.
_TIMES_COMMONER = 5  # Than its typo, for that to show which letters typos bring in.
_FOREIGN = 0.01  # How often a text that is right is near another but for a letter that none has.
_NEAR = 0.5  # The prior count of right texts that lie as near another as any typo does.
_N_LETTERS = 30  # Before any typo is seen, so many are equally likely.


class Typos(NamedTuple):
    """For each of some texts."""

    sources: np.ndarray  # (n_texts, n_sources): categories that are commoner than it.
    chances: np.ndarray  # Relative to that of a usual typo.
    crowding: np.ndarray  # How often a text that is right lies as near its sources.


class Speller:
    """For one column, whose categories have `counts` of rows."""

    def __init__(self, categories: Sequence, counts: np.ndarray) -> None:
        self.known = np.flatnonzero(counts[: len(categories)] >= 1)
        self.labels = [composed(str(categories[place])) for place in self.known.tolist()]
        self.counts = counts[self.known]
        commonest = np.argsort(-self.counts, kind="stable")[:_N_COMMON]
        common = [self.labels[j] for j in commonest if self.counts[j] >= _COMMON]
        self.alphabet = set("".join(_folded(common)))
        self.spacing = np.sort(_edits(common, common).min(axis=1, initial=np.inf))

    def _nearest(self, texts: list[str], least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places in `labels` with over `least` rows, and their distances from each text."""
        edits = np.where(self.counts > least[:, None], _edits(texts, self.labels), np.inf)
        nearest = np.argsort(edits, axis=1, kind="stable")[:, :_N_NEAREST]
        return nearest, np.take_along_axis(edits, nearest, axis=1)

    def _crowding(self, edits: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.spacing, edits, "right") + _NEAR) / (len(self.spacing) + _NEAR)

    def stray_letters(self) -> Counter:
        """Those that the likely typos among the categories bring in."""
        rare = np.flatnonzero(self.counts < _COMMON)[:_N_COMMON]
        texts = [self.labels[j] for j in rare]
        letters = Counter[str]()
        if texts:
            nearest, edits = self._nearest(texts, _TIMES_COMMONER * self.counts[rare])
            for row in np.flatnonzero(self._crowding(edits[:, 0]) < 0.5):
                letters.update(set(_brought_in(texts[row], self.labels[nearest[row, 0]])))
        return letters

    def typos(self, texts: np.ndarray, counts: np.ndarray, letters: Counter) -> Typos:
        """For `texts` with `counts` of rows, in a table whose typos bring in these `letters`."""
        distinct, first, inverse = np.unique(texts, return_index=True, return_inverse=True)
        nearest, edits = self._nearest(distinct.tolist(), 2 * counts[first])
        least = edits.min(axis=1, initial=np.inf)
        chances = _PER_EDIT ** (edits - np.minimum(least, _LONGEST)[:, None])
        for row, rank in np.argwhere(chances > 0).tolist():
            new = _brought_in(distinct[row], self.labels[nearest[row, rank]])
            usual = min(letters[letter] for letter in new) + 1
            chances[row, rank] *= usual * _N_LETTERS / (letters.total() + _N_LETTERS)
        crowding = self._crowding(least)
        # Codes lie close together, but keep to their own letters.
        for row in np.flatnonzero(chances.max(axis=1, initial=0) >= 1).tolist():
            if not self.alphabet.issuperset(_folded([distinct[row]])[0]):
                crowding[row] = min(crowding[row], _FOREIGN)
        # Where few lie near any other, it matters that the text is near this one of them.
        crowding *= crowding + (1 - crowding) / max(len(self.spacing), 1)
        sources = self.known[nearest].astype(np.float64)
        return Typos(sources[inverse], chances[inverse], crowding[inverse])


def _folded(texts: Iterable[str]) -> list[str]:
    return [text.strip().casefold()[:_LONGEST] for text in texts]


def _edits(texts: list[str], labels: list[str]) -> np.ndarray:
    """The edit distances that a typo may have, and else infinity. Case and padding count as one."""
    edits = cdist(_folded(texts), _folded(labels), scorer=OSA.distance, dtype=np.int32)
    most = np.maximum([_MOST_EDITS * len(label) for label in _folded(labels)], 1)
    is_same = np.array(texts, object)[:, None] == np.array(labels, object)
    return np.where(is_same | (edits > most), np.inf, np.maximum(edits, 1))


def _brought_in(text: str, label: str) -> list[str]:
    """The letters that a typo put into `label`; one empty text if it put in none."""
    text, label = _folded([text, label])
    steps = Levenshtein.editops(label, text)
    return [text[step.dest_pos] for step in steps if step.tag != "delete"] or [""]
