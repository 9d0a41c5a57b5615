"""The density estimator for long tables, which have several rows for each person or order."""

import math
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin, clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.data.columns import column_labels, feature_names
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.table_density import TableDensity
from skpsdd.estimators.wrapping import new_density
from skpsdd.exceptions import RuleViolationWarning
from skpsdd.tables.discover.domain import discover
from skpsdd.tables.domain.groups import Groups
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Formula, violations
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import rule_texts
from skpsdd.tables.domain.validity import describe_broken, with_blanks_open
from skpsdd.tables.groups.design import Design
from skpsdd.tables.groups.model import GroupModel
from skpsdd.tables.groups.reading import groups_in, read_long
from skpsdd.tables.inference.conditional import ANYTHING
from skpsdd.tables.learn.counts import counted_bins

_CHANGES = 0.1  # Pseudo-rows that change a fixed column.


@public
class GroupedTableDensity(DensityMixin, Estimator):
    """A distribution over groups of rows, such as a person's years or an invoice's lines.

    One density learns a group's fixed columns, its size and its first row. Another learns each
    later row, given those and the rows before it.

    Parameters
    ----------
    estimator : TableDensity, default=None
        What both densities are like. Its `categorical`, `empty`, `identifiers`, `min_count` and
        `on_violation` apply to the long table. A row that is dropped takes its group with it.
    by : column label or position, default=None
        The key of each row's group. None makes each row a group of its own.
    order : column label or position, default=None
        What orders the rows of a group: numbers, dates, or ordered categories. With None, their
        order in the table means nothing, unless a rule has ``previous``.
    constraint : str or list of str, default=None
        Rules as for TableDensity, which may also have ``previous(column)`` and
        ``total(expression)``. A condition counts as 1 or 0, and ``total(1)`` is the size.
    random_state : int, RandomState instance or None, default=None
        Seeds the learning, in place of the estimator's.

    Attributes
    ----------
    fixed_ : list
        The labels of the columns that no group changed in, apart from `by`.
    exceptions_ : dict
        For the text of each soft rule, about the model's share of rows that break it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import GroupedTableDensity
    >>> X = np.array([[key, key % 2, year] for key in range(40) for year in (2020, 2021, 2022)])
    >>> model = GroupedTableDensity(by=0, order=2, constraint="x2 == previous(x2) + 1").fit(X)
    >>> model.sample(1, given="x1 == 1")[:, 1:]
    array([[   1, 2020],
           [   1, 2021],
           [   1, 2022]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [TableDensity, None],
        "by": "no_validation",
        "order": "no_validation",
        "constraint": "no_validation",
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        by: Any = None,
        order: Any = None,
        constraint: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.order = order
        self.constraint = constraint
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the distribution of the groups.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            One long table, with its rows in any order. Only `by` and `order` need every cell.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        density = new_density(self, default=TableDensity)
        table = check_table(X, self, reset=True, typed=True)
        rules = rule_texts([density.constraint, self.constraint])
        arguments = density._arguments()._replace(constraint=rules)
        report = partial(density._drop_or_refuse, False)
        design, parts = read_long(
            table, feature_names(self), self.by, self.order, arguments, report
        )
        self._densities = []
        for reading, weights in parts:
            found = discover(reading, weights, report)
            fitted = clone(density).set_params(constraint=None)
            self._densities.append(
                fitted._learn(counted_bins(*found), found.seen, given=reading.given)
            )
        n_rows = np.array([part.weights.sum() for part in parts])
        self._design = design.to_state()
        self._log_change = math.log(_CHANGES / (n_rows[1:].sum() + 1))
        self._cached_design = design
        self.fixed_ = [design.wide.schema.labels[j] for j in design.fixed if j != design.by]
        self.exceptions_ = {}
        for rule in (rule for rule in design.rules if rule.is_soft):
            rates = [fitted.exceptions_.get(rule.text, 0.0) for fitted in self._densities]
            rate = rates[0] if design.is_of_groups(rule) else np.average(rates, weights=n_rows)
            self.exceptions_[rule.text] = float(rate)
        return self

    def sample(self, n_groups: int = 1, random_state: Any = None, given: Any = None) -> Any:
        """Draw groups, each of which obeys every hard rule.

        Parameters
        ----------
        n_groups : int, default=1
            The number of groups.
        random_state : int, RandomState instance or None, default=None
            Pass an int for the same rows every time.
        given : str, dict or list, default=None
            What holds in every group: a formula or a dict, about `fixed_` columns, ``total(1)``,
            and the totals that rules have.

        Returns
        -------
        {DataFrame, ndarray} of shape (n_samples, n_features)
            A long table like that of training, with new keys, sorted by group and by `order`.
            Values that fewer than `min_count` groups have are masked.
        """
        check_scalar(n_groups, "n_groups", Integral, min_val=1)
        model = self._model()
        wide = model.design.wide
        values = model.sample(int(n_groups), self._given(given), new_generator(random_state))
        return wide.schema.part(range(wide.n_own)).write(values)

    def _given(self, given: Any) -> Formula:
        design = self._model().design
        if column_labels(given):
            raise ValueError("given takes a formula or a dict here, and not a frame.")
        formula = ANYTHING if given is None else Reader(design.wide.schema).formula(given)
        if not design.is_of_groups(formula):
            raise ValueError(
                f"given can speak only of what a whole group has: its totals, and the fixed "
                f"columns, which are {listed(self.fixed_) or 'none'}."
            )
        return formula

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute the log-probability of each row, given the earlier rows of its group.

        A group's rows add up to its own. Its first row also carries its fixed columns, its size and
        its totals. In floats and dates it is a density, as for TableDensity.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            Whole groups, with their rows in any order. Without `order`, earlier means higher up.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats, in the order of `X`. A row that breaks a hard rule warns, and gets ``-inf``.
        """
        return self._scores(X, "Each scores -inf, which spoils a mean or a grid search.")[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean of `score_samples`.

        Unless the estimator's `on_violation` is "raise", it leaves out groups that break a rule.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            Whole groups. In a search, split them with ``GroupKFold``.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        if self.estimator is None or self.estimator.on_violation == "raise":
            return float(self.score_samples(X).mean())
        scores, groups = self._scores(X, "Their groups are left out of the score.")
        if (is_left_out := groups.spread(scores == -np.inf)).all():
            raise ValueError("Every group breaks the constraint, so none is left to score.")
        return float(scores[~is_left_out].mean())

    def violations(self, X: Any) -> Any:
        """Tell which rules each row breaks.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            Whole groups. Every row of a group breaks a rule about its totals.

        Returns
        -------
        {DataFrame, ndarray} of bool, of shape (n_samples, n_rules)
            For a frame, a frame with its index. Each rule's text names its column.
        """
        rules = self._model().design.rules
        broken = violations([rule.hard for rule in rules], *self._judged(self._read(X)[0]))
        return library_of(X).about_rows(broken, [rule.text for rule in rules], X)

    def _scores(self, X: Any, outcome: str) -> tuple[np.ndarray, Groups]:
        model = self._model()
        rows, groups = self._read(X)
        judged = self._judged(rows)
        broken = np.asarray(violations(model.design.rules, *judged).any(axis=1))
        scores = model.scores(rows, groups, ~broken)
        if (broken := scores == -np.inf).any():
            message = describe_broken(model.design.rules, judged, broken)
            warn(f"{message}\n{outcome}", RuleViolationWarning)
        return scores, groups

    def _read(self, X: Any) -> tuple[Observed, Groups]:
        design = self._model().design
        schema = design.wide.schema.part(range(design.wide.n_own))
        table = check_table(X, self, typed=True)
        groups = groups_in(table, schema.names, design.by, design.order)
        return design.observed(schema.read(table), groups), groups

    def _judged(self, rows: Observed) -> Observed:
        model = self._model()
        return (
            with_blanks_open(model.design.rules, rows)
            if model.first.domain.empty_by_rules
            else rows
        )

    def _model(self) -> GroupModel:
        check_is_fitted(self, "fixed_")
        if not hasattr(self, "_cached_design"):
            self._cached_design = Design.from_state(self._design)
        first, *later = (density._model() for density in self._densities)
        return GroupModel(self._cached_design, first, later[0] if later else None, self._log_change)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
