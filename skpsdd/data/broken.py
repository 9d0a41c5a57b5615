"""The messages about rows that break rules, for bits and for tables."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import counted, shorten
from skpsdd.exceptions import RuleViolationWarning

_N_SHOWN = 5  # Rows.
_N_COUNTED = 10  # Rules.
_FEW_BROKEN = 20  # Rows. So few may have been picked out because they are broken.
TOGETHER = "the rules taken together"


def as_lines(texts: Sequence[str]) -> str:
    """Some rules, to follow a sentence."""
    shown = [shorten(text, 200) for text in texts[:_N_COUNTED]] + ["..."] * (
        len(texts) > _N_COUNTED
    )
    return "\n    ".join([":", *shown]) if texts else ""


def describe_violations(
    broken: np.ndarray,
    texts: Sequence[str],
    blocks: Iterable[np.ndarray],
    together: Callable[[int], str],
) -> str:
    """The first few `broken` rows, and how many break each rule.

    `blocks` have a flag for each of the broken rows and each rule of `texts`. `together` has the
    words for what a row breaks, if it breaks no single rule.
    """
    names = [*texts, TOGETHER]
    firsts: list[int] = []
    counts = np.zeros(len(names), np.int64)
    for block in blocks:
        flags = np.c_[block, ~block.any(axis=1)]
        firsts += flags[: _N_SHOWN - len(firsts)].argmax(axis=1).tolist()
        counts += flags.sum(axis=0)
    lines = [
        f"{broken.sum():,} of {len(broken):,} rows break the constraint (by position, from 0):"
    ]
    for row, rule in zip(np.flatnonzero(broken).tolist(), firsts, strict=False):
        words = together(row) if rule == len(texts) else shorten(names[rule], 200)
        lines.append(f"  row {row} breaks {words}")
    if broken.sum() > _N_SHOWN:
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        lines += ["  ...", "By rule:"]
        for rule in order[:_N_COUNTED]:
            lines.append(f"  {counted(counts[rule], 'row')}: {shorten(names[rule], 200)}")
        if len(order) > _N_COUNTED:
            lines.append(f"  and {counted(len(order) - _N_COUNTED, 'more rule')}")
    return "\n".join(lines)


def warn_of_doubtful_rules(flags: np.ndarray, texts: Sequence[str]) -> None:
    """Warn, before a repair, of the rules that most rows break. `flags` is (n_rows, n_rules)."""
    is_doubtful = flags.sum(axis=0) > max(len(flags) / 2, _FEW_BROKEN)
    if is_doubtful.any():
        warn(
            "Most rows break these rules, and are changed to obey them. The rules are likelier to "
            f"be wrong or out of date than so many rows{as_lines([*compress(texts, is_doubtful)])}",
            RuleViolationWarning,
        )
