"""What the density estimators for bits share: validation, and fitting around a hook."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import entr
from sklearn.base import clone
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import new_generator
from skpsdd.base.jit import announce_compiling
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.interface import Queries
from skpsdd.data.broken import describe_violations, warn_of_doubtful_rules
from skpsdd.data.cells import cell_blocks
from skpsdd.data.columns import column_labels, default_names, feature_names, frame_library
from skpsdd.data.repeats import bayesian_bootstrap
from skpsdd.data.rows import Rows
from skpsdd.data.typed.writing import LIBRARIES
from skpsdd.data.validation import check_table, check_weights
from skpsdd.data.weights import Variety, observations
from skpsdd.estimators.bit_imputing import clean_bits
from skpsdd.estimators.bit_judges import BitJudges
from skpsdd.estimators.density import KEPT, Cleaning, Density
from skpsdd.logic.arguments import as_rules, rules_of
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.em import Fit
from skpsdd.parameters.smoothing import column_sums
from skpsdd.structure.missing import Learner, learn_with_missing, refit

_N_FOR_DOUBT = 1_000  # Rows of a repair, which are held against each of what may be many rules.


class CircuitDensity(Density, Queries):
    """Base of the density estimators for bits. A subclass supplies `_learn`.

    `constraint`, `on_violation`, `n_jobs` and `random_state` take effect where it has them.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "binarize": [StrOptions({"warn"}), Interval(Real, None, None, closed="neither"), None]
    }
    binarize: str | float | None
    _is_typed = False
    _check_rows = Queries._check_rows
    _scores = Queries._scores

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        """Learn from complete, distinct rows that obey `rules`, of which there may be none."""
        raise NotImplementedError

    def _learners(self, rows: Rows, rules: RuleSet) -> tuple[Learner, list[Learner]]:
        """For rows with missing cells: the learner of a draft, and those of the model's parts."""
        return self._learn, [self._learn]

    def _check_size(self, rules: RuleSet) -> object:
        """Refuse a constraint that `_learn` would, before any long work on missing cells."""
        return None

    def _fit(
        self,
        X: Any,
        sample_weight: Any,
        posterior: np.random.Generator | None = None,
        drops_quietly: bool = False,
    ) -> Self:
        table = check_table(X, self, reset=True)
        features = feature_names(self)
        given = getattr(self, "constraint", None)
        rules = as_rules(given, features)
        self.constraint_ = None if given is None else Constraint(rules)
        weights = check_weights(sample_weight, table.shape[0])
        rng = new_generator(getattr(self, "random_state", 0))
        with announce_compiling(getattr(self, "verbose", False)):
            rows = self._training_rows(table, weights, features, drops_quietly)
            counted = (
                rows.reweighted(bayesian_bootstrap(rows.weights, posterior)) if posterior else rows
            )
            if rows.is_complete:
                fit = refit(self._learn(rows, rules, rng), counted, 1 if posterior else 0)
            else:
                self._check_size(rules)
                fit = learn_with_missing(*self._learners(rows, rules), rows, counted, rules, rng)
        self.circuits_ = [Circuit(member, features) for member in fit.members]
        self.weights_ = fit.weights
        library = frame_library(X)
        self._frame = [library, column_labels(X)] if library else None
        return self

    def _fit_parts(self, X: Any, parts: list[np.ndarray]) -> tuple[list[Self], np.ndarray]:
        """A fitted clone for each of the weights in `parts` that keeps a row; and their totals."""
        constraint = getattr(self, "constraint", None)
        weights = np.sum(parts, axis=0)
        broken = np.zeros(len(weights), np.bool_) if constraint is None else ~constraint.check(X)
        totals = np.array(parts) @ ~broken
        if not totals.any():
            self.fit(X, sample_weight=weights)  # It says which rules are broken.
        # Other parts get weight 0, so that an error gives a row the number it has in X.
        kept = [part * ~broken for part in compress(parts, totals)]
        kept[0] += weights * broken  # The first density reports them all, and keeps none.
        return [clone(self).fit(X, sample_weight=part) for part in kept], totals

    def _fit_folds(self, X: Any, weigh: Callable, passes_over: bool) -> tuple[list[Self], Any]:
        table = check_table(X)
        binarize = 0.0 if self.binarize in (None, "warn") else self.binarize
        cells = np.concatenate(list(cell_blocks(table, default_names(table.shape[1]), binarize)))
        return [clone(self)._fit(X, weights, drops_quietly=True) for weights in weigh(cells)], None

    @staticmethod
    def _judges(folds: list, tallies: Any, table: Any) -> BitJudges:
        return BitJudges(folds, table)

    def _cleaned(self, table: Any, how: Cleaning) -> Any:
        if how.costs is not None:
            some = table[:: 1 + table.shape[0] // _N_FOR_DOUBT]
            warn_of_doubtful_rules(*self._violations(some))
        filled, failed = clean_bits(self, table, how)
        self._warn_of(table, failed, KEPT)
        return filled

    def _name_columns(self, features: list[str]) -> None:
        """Set the names by which queries know the columns."""
        self.circuits_ = [Circuit(weighted_of(circuit), features) for circuit in self.circuits_]
        if self.constraint_ is not None:
            self.constraint_ = Constraint(rules_of(self.constraint_).renamed(features))

    def _training_rows(
        self, table: Any, weights: np.ndarray, features: list[str], drops_quietly: bool
    ) -> Rows:
        parts = []
        broken = np.zeros(len(weights), np.bool_)
        first = 0
        for cells in cell_blocks(table, features, self._binarize()):
            block = slice(first, first + len(cells))
            first = block.stop
            if self.constraint_ is not None:
                broken[block] = ~rules_of(self.constraint_).allows(cells) & (weights[block] > 0)
            parts.append(Rows.from_cells(cells, weights[block] * ~broken[block]))
        rows = Rows.concatenate(parts)
        if broken.any():
            message = self._describe_violations(table, broken)
            if self._drops() and not rows.total:
                raise ValueError(f"{message}\nNo row is left.")
            self._drop_or_refuse(drops_quietly, message)
        return self._observed(rows.reweighted(rows.weights))

    def _observed(self, rows: Rows) -> Rows:
        """The distinct rows, with weights that say how much evidence they are."""
        distinct = rows.distinct()
        seen = observations(rows.weights, distinct, lambda: self._variety(rows))
        merged = replace(rows, weights=seen.weights).merged(distinct)
        grains = merged.weights / distinct.totals(seen.repeats)
        return replace(merged, grains=np.maximum(grains, 1)) if grains.max() > 1 else merged

    def _describe_violations(self, table: Any, broken: np.ndarray) -> str:
        assert self.constraint_ is not None
        rules = rules_of(self.constraint_)
        blocks = cell_blocks(table[np.flatnonzero(broken)], rules.features, self._binarize())

        def together(row: int) -> str:
            return rules.broken_rule(next(self._blocks(table[[row]]))[0])

        return describe_violations(broken, rules.texts, map(rules.violations, blocks), together)

    def _why_impossible(self, cells: np.ndarray) -> str:
        if self.constraint_ is None or (rules := rules_of(self.constraint_)).allows(cells[None])[0]:
            return ""
        return f" It breaks {rules.broken_rule(cells)}"

    def _variety(self, rows: Rows) -> Variety:
        """The rows that the rules allow, or that independent columns would give, if fewer."""
        ones = np.clip(column_sums(rows)[0] / rows.total, 0, 1)
        by_rules = math.inf if self.constraint_ is None else math.log(self.constraint_.count())
        return Variety(min(np.sum(entr(ones) + entr(1 - ones)), by_rules))

    def _violations(self, table: Any) -> tuple[np.ndarray, list[str]]:
        if self.constraint_ is None:
            return np.zeros((table.shape[0], 0), np.bool_), []
        rules = rules_of(self.constraint_)
        return np.concatenate([*map(rules.violations, self._blocks(table))]), list(rules.texts)

    def _broken(self, table: Any) -> np.ndarray:
        if self.constraint_ is None:
            return np.zeros(table.shape[0], np.bool_)
        return ~np.concatenate([*map(rules_of(self.constraint_).allows, self._blocks(table))])

    def _check_evidence(self, table: Any) -> Any:
        if self._keeps_constraint() and (broken := self._broken(table)).any():
            raise self._impossible(table, broken, "keep only the rows that pass Constraint.check")
        return table

    def _binarize(self) -> str | float | None:
        """A rule about bits makes no sense of other values, so a constraint refuses them."""
        return None if self.binarize == "warn" and self.constraint_ is not None else self.binarize

    def _features(self) -> list[str]:
        check_is_fitted(self, "circuits_")
        return self.circuits_[0].features

    def _check_table(self, X: Any) -> Any:
        check_is_fitted(self, "circuits_")
        return check_table(X, self)

    def _blocks(self, table: Any) -> Iterator[np.ndarray]:
        return cell_blocks(table, self._features(), self._binarize())

    def _labels(self) -> Sequence:
        return self._frame[1] if self._frame else super()._labels()

    def _as_table(self, samples: np.ndarray) -> Any:
        if self._frame is None:
            return samples
        library, columns = self._frame
        return LIBRARIES[str(library)].table(list(samples.T), columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
