"""Making drawn rows fit to hand out: each rare cell is replaced, and its row is kept."""

from collections.abc import Callable

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import abridge
from skpsdd.exceptions import DataWarning
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.masks import Mask, named_values
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import TRUE, Between, Formula, Same, atoms_of, violations
from skpsdd.tables.domain.rules.translation import thresholds
from skpsdd.tables.inference.conditional import Conditional
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.solving import nearest

_MUCH_MASKED = 0.15  # Of a column's cells. Its five least and five greatest are that in 66 rows.
_MANY_REDRAWN = 0.02  # Of the rows. Fewer do not bend a column by more than chance does.
_N_ROUNDS = 200  # Of drawing again the rows that cannot be masked.
_N_SUBSTITUTES = 100  # That are tried for a cell.
_CURE = "To sample rare values as they are, fit with min_count=1."


def drawn_rows(model: Model, n_rows: int, given: Formula, rng: np.random.Generator) -> np.ndarray:
    """The values of a sample."""
    conditional = Conditional(model, given, reluctant=True)
    is_given = np.zeros((n_rows, len(model.domain.schema.columns)), np.bool_)

    def draw(rows: np.ndarray) -> np.ndarray:
        return conditional.sample(len(rows), rng)

    return released(model.domain, draw, is_given, given, rng)


def released(
    domain: Domain,
    draw: Callable[[np.ndarray], np.ndarray],
    is_given: np.ndarray,
    given: Formula,
    rng: np.random.Generator,
) -> np.ndarray:
    """The values that `draw` gives for the numbers of some rows, masked and with new keys.

    `is_given` (n_rows, n_columns) flags the cells that the user set, and `given` holds in all rows.
    """
    drawn = draw(np.arange(len(is_given)))
    values, is_valid = masked(domain, drawn, is_given, given, rng)
    warn_of_masks(domain, float(np.mean(~is_valid)))
    for _ in range(_N_ROUNDS):
        if not len(rows := np.flatnonzero(~is_valid)):
            break
        values[rows], is_valid[rows] = masked(domain, draw(rows), is_given[rows], given, rng)
    if not is_valid.all():
        listed = [mask for mask in domain.masks if not mask.bins and mask.share] or domain.masks
        names = abridge(repr(domain.columns[mask.place].name) for mask in listed)
        raise ValueError(
            f"A sample shows no value that too few people have, but the rules leave no other to "
            f"one of {names}. If combinations lists rare numbers, put their column in categorical. "
            f"{_CURE}"
        )
    for place, column in enumerate(domain.schema.columns):
        if isinstance(column, Identifiers) and not is_given[:, place].all():
            values[:, place] = column.new(len(values), rng)
    return values


def masked(
    domain: Domain,
    drawn: np.ndarray,
    is_given: np.ndarray,
    given: Formula,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with their rare cells replaced, and whether they still obey the rules."""
    values, is_valid, holds = _Masking(domain, drawn, is_given, given).run(rng)
    if len(rows := np.flatnonzero(~holds)):  # There the rare numbers are asked for.
        named = {*given.columns, *(j for tree in domain.later for j in Formula(tree, "").columns)}
        is_asked = [x.is_ordered and j in named for j, x in enumerate(domain.schema.columns)]
        masking = _Masking(domain, drawn[rows], is_given[rows] | is_asked, given)
        values[rows], is_valid[rows], holds[rows] = masking.run(rng)
    return values, is_valid & holds


class _Masking:
    """Rows whose rare cells are being replaced. Until then, such a cell counts as not observed.

    Rules that were added after the fit count as `given`, since they too may select rare values.
    """

    def __init__(
        self, domain: Domain, drawn: np.ndarray, is_given: np.ndarray, given: Formula
    ) -> None:
        self.domain = domain
        self.given = given
        self.drawn = (
            domain.extended(domain.schema.observed(drawn)).values if domain.masks else drawn
        )
        self.is_given = np.zeros(self.drawn.shape, np.bool_)
        self.is_given[:, : drawn.shape[1]] = is_given
        self.is_rare = np.zeros(self.drawn.shape, np.bool_)
        self.added = [Formula(tree, "") for tree in domain.later]
        self.asking = [atom for formula in [given, *self.added] for atom in formula.atoms]
        for mask in domain.masks:
            cells = self.drawn[:, mask.place]
            asked = named_values(self.asking, mask.place, domain.columns[mask.place])
            self.is_rare[:, mask.place] = mask.hides(cells) & ~np.isin(cells, asked)
        self.is_rare &= ~self.is_given
        self.values = np.where(self.is_rare, np.nan, self.drawn)
        self.is_valid = np.ones(len(drawn), np.bool_)
        self.atoms = [atom for tree in domain.conjuncts for atom in atoms_of(tree)]

    def run(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The masked rows, whether they obey the rules, and whether `given` holds in them."""
        domain = self.domain
        stands_in = self._standing_in()
        for mask in domain.masks:
            rows = np.flatnonzero(self.is_rare[:, mask.place] & ~stands_in[:, mask.place])
            if len(rows) and mask.bins:
                self._redraw(mask, rows, rng)
            elif len(rows):
                self._substitute(mask, rows)
        rows = np.flatnonzero(self.is_rare.any(axis=1))
        # Mending would move these to the very edge of an added rule.
        is_outside = violations(self.added, *self._observed(rows)).any(axis=1)
        self._mend_ties()
        self.is_valid[rows] &= ~violations(domain.rules, *self._observed(rows)).any(axis=1)
        # A stand-in leaves open what `given` says of its column, which held for the rare category.
        as_drawn = np.where(stands_in[rows], self.drawn[rows], self.values[rows])
        holds = np.ones(len(self.values), np.bool_)
        holds[rows] = (self.given.truth(as_drawn) == TRUE) & ~is_outside
        for place in np.flatnonzero(stands_in.any(axis=0)):
            self.values[stands_in[:, place], place] = domain.columns[place].limits[1]
        return domain.visible(self.values), self.is_valid, holds

    def _observed(self, rows: np.ndarray) -> Observed:
        return Observed(self.values[rows], self.is_rare[rows] & np.isnan(self.values[rows]))

    def _standing_in(self) -> np.ndarray:
        """A flag on the cells that get their column's stand-in."""
        columns = self.domain.columns[: self.drawn.shape[1]]
        has_one = [isinstance(x, Categories) and x.stand_in is not None for x in columns]
        flags = self.is_rare & has_one
        for atom in (x for x in [*self.atoms, *self.asking] if isinstance(x, Same)):
            # Two categories that a rule tells apart must not come out as one.
            first, second = atom.columns
            as_equal = [formula.assuming(atom) for formula in [*self.domain.rules, self.given]]
            flags[:, second] &= ~flags[:, first] | ~violations(as_equal, self.drawn).any(axis=1)
        return flags

    def _substitute(self, mask: Mask, rows: np.ndarray) -> None:
        """Give each cell the nearest common value that the rules allow. Ties are mended later."""
        place = mask.place
        formulas = [
            formula
            for formula in [*self.domain.rules, self.given]
            if place in formula.columns and not formula.has_ties
        ]
        rare, numbers = np.unique(self.drawn[rows, place], return_inverse=True)
        choices = np.argsort(np.abs(rare[:, None] - mask.substitutes), axis=1, kind="stable")
        for choice in choices.T[:_N_SUBSTITUTES]:
            self.values[rows, place] = mask.substitutes[choice[numbers]]
            is_broken = violations(formulas, *self._observed(rows)).any(axis=1)
            rows = rows[is_broken]
            numbers = numbers[is_broken]
            if not len(rows):
                break
        self.values[rows, place] = self.drawn[rows, place]
        self.is_valid[rows] = False

    def _redraw(self, mask: Mask, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Draw each number again near its old value, on its side of every threshold."""
        assert mask.bins
        bins = mask.bins
        cells = self.drawn[rows, mask.place]
        codes = bins.codes(np.clip(cells, *bins.span))
        low, high = self._piece(mask, cells, self.atoms)
        first, last = bins.clipped(codes, *self._piece(mask, cells, self.atoms + self.asking))
        values = np.clip(np.clip(cells, *bins.span), low, high)
        at = np.flatnonzero(first <= last)
        values[at] = bins.draw(codes[at], first[at], last[at], rng.random(len(at)))
        self.values[rows, mask.place] = values

    def _piece(self, mask: Mask, cells: np.ndarray, atoms: list) -> tuple[np.ndarray, np.ndarray]:
        """The interval around each cell in which no threshold among the `atoms` lies."""
        cuts = thresholds((atom for atom in atoms if isinstance(atom, Between)), mask.place)
        low, high = self.domain.bins[mask.place].pieces(cuts)
        piece = np.maximum(np.searchsorted(low, cells, "right") - 1, 0)
        return low[piece], high[piece]

    def _mend_ties(self) -> None:
        """Move the columns that are tied to a new value as little as the ties demand."""
        domain = self.domain
        for steps in domain.ties.steps if domain.masks else ():
            rows = np.flatnonzero(self.is_rare[:, steps.columns].any(axis=1))
            # Tied columns keep to their common ranges. Where those do not fit together they are
            # free, since the range of training would draw them to its very ends.
            for is_confined in (True, False):
                if not len(rows):
                    break
                targets = self.values[rows]
                codes = domain.codes(self.drawn[rows])
                codes[:, steps.columns] = domain.codes(targets)[:, steps.columns]
                box = self._room(rows, steps.columns, is_confined).box(np.arange(len(rows)))
                targets, fixed = np.nan_to_num(targets), np.zeros(targets.shape)
                found, is_valid = nearest(steps, codes, box, targets, fixed, is_confined)
                self.values[rows[is_valid, None], steps.columns] = found[is_valid][:, steps.columns]
                rows = rows[~is_valid]
            self.is_valid[rows] = False

    def _room(self, rows: np.ndarray, places: list[int], is_confined: bool) -> Regions:
        """Where the cells of tied columns may move."""
        regions = Regions.everything(self.domain, len(rows))
        for mask in self.domain.masks if is_confined else ():
            if mask.bins:
                cells = self.values[rows, mask.place]
                regions.low[:, mask.place] = np.fmin(cells, mask.bins.span[0])
                regions.high[:, mask.place] = np.fmax(cells, mask.bins.span[1])
        for place in places:
            cells = self.values[rows, place]
            at = np.flatnonzero(self.is_given[rows, place] & ~np.isnan(cells))
            regions.pin(at, place, cells[at])
        return regions


def warn_of_masks(domain: Domain, share_redrawn: float) -> None:
    visible = [mask for mask in domain.masks if mask.place < len(domain.schema.columns)]
    if masks := [mask for mask in visible if mask.share > _MUCH_MASKED]:
        shares = abridge(f"{m.share:.0%} of {domain.columns[m.place].name!r}" for m in masks)
        warn(
            f"A sample shows no value that too few people have, and so masks {shares}. {_CURE}",
            DataWarning,
        )
    if share_redrawn > _MANY_REDRAWN:
        warn(
            f"In {share_redrawn:.0%} of the rows the rules leave a cell no value but a rare one. "
            f"Those rows are drawn again, which bends the other columns. {_CURE}",
            DataWarning,
        )
