"""What the density estimators for bits share: validation, and fitting around a hook."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.interface import Queries
from skpsdd.circuit.queries.conditioning import conjoin, normalised
from skpsdd.circuit.queries.events import log_mass
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.broken import describe_violations, warn_of_doubtful_rules
from skpsdd.data.cells import MISSING, cell_blocks
from skpsdd.data.columns import (
    column_labels,
    column_names,
    default_names,
    feature_names,
    frame_library,
)
from skpsdd.data.repeats import bayesian_bootstrap
from skpsdd.data.rows import Rows
from skpsdd.data.typed.writing import LIBRARIES
from skpsdd.data.validation import check_table, check_weights
from skpsdd.data.weights import Variety, observations
from skpsdd.estimators.bit_imputing import clean_bits
from skpsdd.estimators.bit_judges import BitJudges
from skpsdd.estimators.density import KEPT, Cleaning, Density
from skpsdd.logic.arguments import (
    as_rules,
    checked_names,
    compile_formula,
    rules_of,
    stated,
    unsatisfiable,
)
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.diagram import FALSE
from skpsdd.logic.language.soft import SOFT
from skpsdd.logic.queries import count
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.em import Fit
from skpsdd.parameters.flags import learnt_rates, with_flags, without_flags
from skpsdd.parameters.smoothing import column_sums
from skpsdd.structure.missing import Learner, learn_with_missing, refit

_ROUNDING = 1e-12  # Of a probability of 1.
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
        weights = check_weights(sample_weight, table.shape[0])
        rules, softened = self._rules_for(table, weights, features)
        self.constraint_ = None if given is None else Constraint(rules)
        rng = new_generator(getattr(self, "random_state", 0))
        rows = self._training_rows(table, weights, features, drops_quietly)
        if rules.soft and self._keeps_constraint():
            rows = with_flags(rows, rules)
            rules = stated(given, features).softened(softened).flagged()
        mixture, rates = self._learnt(rows, rules, rng, posterior)
        self._keep(mixture, features, rates)
        library = frame_library(X)
        self._frame = [library, column_labels(X)] if library else None
        return self

    def _rules_for(
        self, table: Any, weights: np.ndarray, features: list[str]
    ) -> tuple[RuleSet, set[int]]:
        """The constraint, and the numbers of the rules that `on_violation` has made soft in it."""
        given = getattr(self, "constraint", None)
        if given is None or not self._softens():
            return as_rules(given, features), set()
        rules = compile_formula(given, checked_names(features))
        binarize = None if self.binarize == "warn" else self.binarize
        softened: set[int] = set()
        while broken := _broken_rules(rules, cell_blocks(table[weights > 0], features, binarize)):
            softened |= broken
            rules = stated(given, features).softened(softened).compiled()
        return rules, softened

    def _learnt(
        self,
        rows: Rows,
        rules: RuleSet,
        rng: np.random.Generator,
        posterior: np.random.Generator | None,
    ) -> tuple[Mixture, np.ndarray | None]:
        """The mixture, and the rates of any flags that it had."""
        counted = rows
        if posterior:
            counted = rows.reweighted(bayesian_bootstrap(rows.weights, posterior))
        if rows.is_complete:
            fit = refit(self._learn(rows, rules, rng), counted, 1 if posterior else 0)
        else:
            self._check_size(rules)
            fit = learn_with_missing(*self._learners(rows, rules), rows, counted, rules, rng)
        if not rules.n_flags:
            return fit.mixture, None
        return without_flags(fit.mixture, learnt_rates(fit.mixture, counted, rules.n_flags))

    def _keep(self, mixture: Mixture, features: list[str], rates: Any = None) -> None:
        """Set the fitted attributes. The `rates` of exceptions are computed unless given."""
        self.circuits_ = [Circuit(member, features) for member in mixture.members]
        self.weights_ = mixture.weights
        soft = [] if self.constraint_ is None else list(rules_of(self.constraint_).soft.values())
        if rates is None:
            nothing = np.full((1, len(features)), MISSING, np.int8)
            logs = np.array([log_mass(mixture, rule, nothing) for rule in soft])
            rates = np.where(logs < -_ROUNDING, -np.expm1(logs), 0)
        self.exceptions_ = {x.texts[0]: float(rate) for x, rate in zip(soft, rates, strict=True)}

    def _condition(self, rules: Any) -> None:
        features = self._features()
        old = [] if self.constraint_ is None else [self.constraint_]
        whole = stated(rules, features)
        new = whole.beyond(rules_of(*old)) if old else whole
        pairs = list(zip(new.trees, new.texts, strict=True))
        self._refuse_soft([text for tree, text in pairs if tree.op == SOFT])
        both = stated(old, features)
        both = both._replace(trees=both.trees + new.trees, texts=both.texts + new.texts)
        if (compiled := both.compiled()).diagram.root == FALSE:
            raise ValueError(f"The rules have probability 0. {unsatisfiable(compiled)}")
        if not self._keeps_constraint():  # Relaxed circuits are to keep the old rules too.
            new = whole._replace(trees=[x for x in whole.trees if x.op != SOFT], texts=[])
        event = new._replace(texts=["the new rules"] * len(new.trees)).compiled(branch=False)
        self.constraint_ = Constraint(compiled)
        self._keep(normalised(conjoin(self._mixture(), event)), features)

    def _sharing_rules(self, table: Any, weights: np.ndarray, features: list[str]) -> Self:
        """A clone for some of the rows, in which the rules are soft that any of them break."""
        twin = clone(self)
        if self._softens():
            rules, softened = self._rules_for(table, weights, features)
            if softened:
                twin.set_params(constraint=Constraint(rules))
        return twin

    def _fit_parts(self, X: Any, parts: list[np.ndarray]) -> tuple[list[Self], np.ndarray]:
        """A fitted clone for each of the weights in `parts` that keeps a row; and their totals."""
        weights = np.sum(parts, axis=0)
        twin = self._sharing_rules(X, weights, default_names(X.shape[1]))
        constraint = getattr(twin, "constraint", None)
        broken = np.zeros(len(weights), np.bool_) if constraint is None else ~constraint.check(X)
        totals = np.array(parts) @ ~broken
        if not totals.any():
            self.fit(X, sample_weight=weights)  # It says which rules are broken.
        # Other parts get weight 0, so that an error gives a row the number it has in X.
        kept = [part * ~broken for part in compress(parts, totals)]
        kept[0] += weights * broken  # The first density reports them all, and keeps none.
        return [clone(twin).fit(X, sample_weight=part) for part in kept], totals

    def _fit_folds(self, X: Any, weigh: Callable, passes_over: bool) -> tuple[list[Self], Any]:
        table = check_table(X)
        binarize = 0.0 if self.binarize in (None, "warn") else self.binarize
        cells = np.concatenate(list(cell_blocks(table, default_names(table.shape[1]), binarize)))
        names = column_names(X) or default_names(table.shape[1])
        twin = self._sharing_rules(table, np.ones(len(cells)), names)
        return [clone(twin)._fit(X, weights, drops_quietly=True) for weights in weigh(cells)], None

    @staticmethod
    def _judges(folds: list, tallies: Any, table: Any) -> BitJudges:
        return BitJudges(folds, table)

    def _cleaned(self, table: Any, how: Cleaning) -> Any:
        if how.costs is not None:
            some = table[:: 1 + table.shape[0] // _N_FOR_DOUBT]
            broken, texts = self._violations(some)
            warn_of_doubtful_rules(broken & ~np.isin(texts, [*self.exceptions_]), texts)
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

        return describe_violations(
            broken, rules.texts, map(rules.hard_violations, blocks), together
        )

    def _kept_rules(self) -> RuleSet | None:
        is_kept = self.constraint_ is not None and self._keeps_constraint()
        return rules_of(self.constraint_) if is_kept else None

    def _why_impossible(self, cells: np.ndarray) -> str:
        if self.constraint_ is None or (rules := rules_of(self.constraint_)).allows(cells[None])[0]:
            return ""
        return f" It breaks {rules.broken_rule(cells)}"

    def _variety(self, rows: Rows) -> Variety:
        """The rows that the rules allow, or that independent columns would give, if fewer."""
        ones = np.clip(column_sums(rows)[0] / rows.total, 0, 1)
        by_rules = math.inf
        if self.constraint_ is not None:
            nothing = np.full(rows.n_features, MISSING, np.int8)
            by_rules = math.log(count(rules_of(self.constraint_).diagram, nothing))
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


def _broken_rules(rules: RuleSet, blocks: Iterable[np.ndarray]) -> set[int]:
    """The hard rules that any row breaks; or else those that some row's holes cannot all obey."""
    broken: set[int] = set()
    clashing = []
    for cells in blocks:
        cells = cells[~rules.allows(cells)]
        broken.update(np.flatnonzero(rules.hard_violations(cells).any(axis=0)).tolist())
        clashing += list(cells[:1])
    if broken or not clashing:
        return broken
    return set(rules.clashing(clashing[0]) or set(range(len(rules.texts))) - set(rules.soft))
