"""The limit on compiling: a count of work, so that it is the same on every machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from skpsdd.base.wording import shorten
from skpsdd.logic.backend import MAX_NODES, TooLarge
from skpsdd.logic.manager import Manager

# A step is one recursion of a BDD operation, and other work is counted by the time it takes.
# More steps admit few more rules, since sizes grow exponentially, and make every refusal slower.
MAX_STEPS = 55_000_000
WAYS_OUT = "Drop or loosen a rule, or model fewer columns together."
_MAX_NAMED = 5


class Budget:
    """The steps that are left, and those that each rule has caused."""

    def __init__(self, n_rules: int, steps: int | None = None) -> None:
        self.left = self._total = MAX_STEPS if steps is None else steps
        self.costs = np.zeros(n_rules)

    @property
    def spent(self) -> int:
        return self._total - self.left

    @contextmanager
    def attempt(self, order: np.ndarray, steps: int) -> Iterator[Manager]:
        """A manager that may take `steps` of those left. Running out just ends the block."""
        manager = Manager(order, min(steps, self.left))
        try:
            yield manager
        except TooLarge:
            pass
        finally:
            self.left -= manager.steps

    def refusal(self, texts: Sequence[str]) -> TooLarge:
        """The error for rules that did not compile, which names the costliest of `texts`."""
        message = (
            f"The formula is too large: it passes the node limit of {MAX_NODES:,}, or the limit "
            f"of {MAX_STEPS:,} steps of work, in every variable order tried. {WAYS_OUT}"
        )
        if len(texts) > 1:
            ranked = np.argsort(-self.costs, kind="stable")[:_MAX_NAMED]
            costliest = ranked[self.costs[ranked] >= self.costs.max() / 20]
            lines = [shorten(texts[number], 200) for number in costliest]
            message = "\n  ".join([f"{message} These rules cost most:", *lines])
        return TooLarge(message)
