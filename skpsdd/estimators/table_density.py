"""The density estimator for tables of categories, numbers and dates."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import Options, StrOptions
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.arguments import COUNT
from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import public
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.packing import packed, unpacked
from skpsdd.data.broken import warn_of_doubtful_rules
from skpsdd.data.columns import column_labels, feature_names
from skpsdd.data.typed.cells import DATE
from skpsdd.data.validation import check_table, check_weights
from skpsdd.data.weights import Observations
from skpsdd.estimators.density import CONSTRAINED, KEPT, REPAIR_ADVICE, Cleaning, Density
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.soft import inside_mostly
from skpsdd.tables.cleaning.batches import Cleaner
from skpsdd.tables.cleaning.completing import completed
from skpsdd.tables.cleaning.judges import Judges
from skpsdd.tables.cleaning.surprises import warn_of_surprises, warn_of_unanswered
from skpsdd.tables.cleaning.tallies import Tally
from skpsdd.tables.discover.domain import discover
from skpsdd.tables.discover.reading import Arguments, Reading, read
from skpsdd.tables.discover.typing import Keys, Typing
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.reweighting import Reweighting
from skpsdd.tables.domain.rules.atoms import Formula, violations
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import rule_texts
from skpsdd.tables.domain.saving import from_state, to_state
from skpsdd.tables.domain.validity import (
    broken_rows,
    describe_broken,
    settle_blanks,
    warn_of_empty_rows,
)
from skpsdd.tables.inference import events
from skpsdd.tables.inference.conditional import ANYTHING
from skpsdd.tables.inference.conditioning import conditioned
from skpsdd.tables.inference.masking import drawn_rows
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.scores import log_densities, valid_share
from skpsdd.tables.learn.counts import Counted, counted_bins
from skpsdd.tables.learn.members import Learner


@public
class TableDensity(Density):
    """A distribution over rows of categories, numbers and dates, which obeys rules about them.

    Each column is divided into bins. A mixture of circuits models the bins, and each bin has a
    distribution of the values inside it. Types come from the table's dtypes.

    Parameters
    ----------
    k : int, default=1024
        The most contexts that a member keeps for a column: the cases into which it divides the
        columns above. 1 makes a member's columns independent but for the rules. More hold more
        dependence, in a larger circuit.
    n_estimators : int or "auto", default="auto"
        The number of members. They form teams, each of which divides the rows among its members.
        A larger table gets larger teams, and "auto" makes three of them. One more member learns
        from all the rows.
    constraint : str or list of str, default=None
        Rules that every row obeys, such as ``'status == "open" <-> empty(closed)'`` or
        ``"net + tax == gross"``. One that is written ``mostly(rule)`` may have exceptions.
    categorical : list, default=None
        Columns of numbers or dates that are to be read as categories, by name or position.
    empty : {"unknown", "value", "by_rules"} or list, default="unknown"
        What an empty cell means: that it was not observed, or that it does not apply. A list
        has the columns in which it does not apply. So have the rules, in ``empty(...)``. With
        "by_rules", an empty cell of such a column does not apply where the rules allow that, and
        was not observed elsewhere, as in a questionnaire.
    identifiers : list, default=None
        Columns of keys or free text, which stay outside the model. Scores ignore them, an imputer
        leaves them as they are, and a sample has new values that differ from row to row.
    min_count : int or "auto", default="auto"
        How many people must have a value for a sample to show it. A rarer category comes out as a
        stand-in, such as ``"other"``, and a rarer number is drawn again nearby. "auto" is 5, and
        leaves the model itself whole. With a number, rarer values are not saved either, and a row
        is one person whatever its weight. Rows that share a key in `identifiers` are one person.
        This is not differential privacy.
    reweight : "auto" or False, default="auto"
        Whether to correct the circuits by a weight on each row. They flatten an effect that has
        many causes, and the weight restores it. Queries are then estimates, and sampling is slower.
        "auto" takes a weight where it makes held-out rows likelier, unless `k` is 1.
    on_violation : {"raise", "drop", "soften"}, default="raise"
        What to do with rows that break a rule, in `fit`. With "drop", `score` leaves them out too.
        "soften" reads each rule that they break as ``mostly(rule)``.
    n_jobs : int, default=None
        The number of teams that are learnt at a time. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the learning.
    verbose : int, default=0
        Whether to show progress.

    Attributes
    ----------
    circuits_ : list of Circuit
        The members. They have a binary column for each bin.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1.
    exceptions_ : dict
        For the text of each soft rule, the model's share of rows that break it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import TableDensity
    >>> X = np.sort(np.random.default_rng(0).integers(100, size=(200, 2)), axis=1)
    >>> model = TableDensity(constraint="x0 <= x1", random_state=0).fit(X)
    >>> rows = model.sample(1000, random_state=0, given="x0 > 50")
    >>> bool((50 < rows[:, 0]).all() and (rows[:, 0] <= rows[:, 1]).all())
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CONSTRAINED,
        "k": COUNT,
        "n_estimators": [*COUNT, StrOptions({"auto"})],
        "categorical": ["array-like", None],
        "empty": [StrOptions({"unknown", "value", "by_rules"}), "array-like"],
        "identifiers": ["array-like", None],
        "min_count": [*COUNT, StrOptions({"auto"})],
        "reweight": [StrOptions({"auto"}), Options(bool, {False})],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    _is_typed = True

    def __init__(
        self,
        k: int = 1024,
        n_estimators: int | str = "auto",
        *,
        constraint: Any = None,
        categorical: Any = None,
        empty: Any = "unknown",
        identifiers: Any = None,
        min_count: int | str = "auto",
        reweight: bool | str = "auto",
        on_violation: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.k = k
        self.n_estimators = n_estimators
        self.constraint = constraint
        self.categorical = categorical
        self.empty = empty
        self.identifiers = identifiers
        self.min_count = min_count
        self.reweight = reweight
        self.on_violation = on_violation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(
        self,
        X: Any,
        sample_weight: Any,
        posterior: np.random.Generator | None = None,
        drops_quietly: bool = False,
    ) -> Self:
        self._fit_named(X, None, sample_weight, posterior, drops_quietly)
        return self

    def _fit_named(
        self,
        X: Any,
        names: list[str] | None,
        sample_weight: Any,
        posterior: np.random.Generator | None = None,
        drops_quietly: bool = False,
        classes: int | None = None,
    ) -> np.ndarray:
        """Fit on columns that rules may know by other `names`. Gives a flag on the rows kept.

        `classes` is the place of a column that a classifier is to predict.
        """
        reading, weights = self._read(X, names, sample_weight, Keys.REFUSED)
        found = discover(reading, weights, partial(self._drop_or_refuse, drops_quietly))
        self._learn(counted_bins(*found), found.seen, posterior, classes)
        return found.seen.weights > 0

    def _read(
        self, X: Any, names: list[str] | None, sample_weight: Any, keys: Keys
    ) -> tuple[Reading, np.ndarray]:
        table = check_table(X, self, reset=True, typed=True)
        weights = check_weights(sample_weight, table.shape[0])
        return read(table, names or feature_names(self), weights, self._arguments(keys)), weights

    def _arguments(self, keys: Keys = Keys.REFUSED) -> Arguments:
        typing = Typing(self.categorical, self.identifiers, keys)
        min_count = _unless_auto(self.min_count)
        return Arguments(self.constraint, typing, self.empty, min_count, self._softens())

    def _learn(
        self,
        counted: Counted,
        seen: Observations,
        posterior: np.random.Generator | None = None,
        classes: int | None = None,
        given: frozenset[int] = frozenset(),
    ) -> Self:
        n_estimators = _unless_auto(self.n_estimators)
        learner = Learner(
            self.k, n_estimators, self.n_jobs, self.verbose, bool(self.reweight), classes, given
        )
        rng = new_generator(self.random_state)
        mixture, reweighting = learner.learnt(counted, seen, rng, posterior)
        model = Model(counted.domain, mixture, reweighting, 1.0)
        self._keep(replace(model, valid_share=valid_share(model)))
        return self

    def _keep(self, model: Model) -> None:
        self.circuits_ = [Circuit(member) for member in model.mixture.members]
        self.weights_ = model.mixture.weights
        self.exceptions_ = events.exception_shares(model)
        self._table = to_state(model.domain)
        self._reweighting = model.reweighting and asdict(model.reweighting)
        self._valid_share = model.valid_share
        self._cached_model = model

    def _condition(self, rules: Any) -> None:
        model = self._model()
        known = {rule.text for rule in model.domain.rules if not rule.is_soft}
        known |= {text for text in self.exceptions_ if inside_mostly(parse(text))}
        texts = [text for text in rule_texts(rules) if text not in known]
        self._refuse_soft([text for text in texts if inside_mostly(parse(text))])
        if texts:
            self._keep(conditioned(model, list(map(Reader(model.domain.schema).formula, texts))))

    def _fit_folds(self, X: Any, weigh: Callable, passes_over: bool) -> tuple[list[Self], Any]:
        """They share their categories, and nothing else."""
        reading, _ = clone(self)._read(
            X, None, None, Keys.PASSED_OVER if passes_over else Keys.REFUSED
        )
        if passes_over:
            pairs = zip(reading.schema.labels, reading.schema.columns, strict=True)
            self.identifiers = [x for x, column in pairs if isinstance(column, Identifiers)] or None
        folds = []
        tallies = []
        for weights in weigh(reading.values):
            found = discover(reading, weights, lambda *_: None)
            counted = counted_bins(*found)
            folds.append(fold := clone(self))
            check_table(X, fold, reset=True, typed=True)
            fold._learn(counted, found.seen)
            domain, _, codes, counts, guessed = counted
            tally = Tally.of(domain, found.rows.values, codes, found.seen.weights, counts, guessed)
            tallies.append(tuple(tally))
        return folds, tallies

    @staticmethod
    def _judges(folds: list, tallies: Any, table: Any) -> Judges:
        return Judges([fold._model() for fold in folds], [Tally(*x) for x in tallies], table)

    def _model(self) -> Model:
        """The data behind the public face."""
        check_is_fitted(self, "circuits_")
        if not hasattr(self, "_cached_model"):
            domain = from_state(self._table)
            reweighting = Reweighting(**self._reweighting) if self._reweighting else None
            self._cached_model = Model(domain, self._mixture(), reweighting, self._valid_share)
        return self._cached_model

    def _to_state(self) -> dict[str, Any]:
        state = super()._to_state()
        if "circuits_" in state:
            state["_members"] = [packed(weighted_of(circuit)) for circuit in state.pop("circuits_")]
        return state

    def _from_state(self, state: dict[str, Any]) -> None:
        if "_members" in state:
            state["circuits_"] = [Circuit(unpacked(member)) for member in state.pop("_members")]
        super()._from_state(state)

    def _check_rows(self, X: Any) -> Observed:
        domain = self._model().domain
        if isinstance(X, Mapping):
            return settle_blanks(domain, domain.schema.read_row(X))
        return settle_blanks(domain, domain.schema.read(check_table(X, self, typed=True)))

    def _scores(self, rows: Observed) -> np.ndarray:
        valid = np.flatnonzero(~self._broken(rows))
        scores = np.full(len(rows.values), -np.inf)
        scores[valid] = log_densities(self._model(), rows.take(valid), valid)
        return scores

    def _broken(self, rows: Observed) -> np.ndarray:
        return broken_rows(self._model().domain, rows)

    def _violations(self, rows: Observed) -> tuple[np.ndarray, list[str]]:
        rules = {rule.text: rule.hard for rule in self._model().domain.rules}
        return violations(list(rules.values()), *rows), list(rules)

    def _describe_violations(self, rows: Observed, broken: np.ndarray) -> str:
        return describe_broken(self._model().domain.rules, rows, broken)

    def _cleaned(self, table: Any, how: Cleaning) -> Any:
        model = self._model()
        domain = model.domain
        rows = settle_blanks(domain, domain.schema.read(table))
        is_strict = how.costs is None and not how.keeps_failures
        broken = self._ignored(rows, REPAIR_ADVICE) if is_strict else self._broken(rows)
        if how.costs is not None:
            warn_of_doubtful_rules(violations(domain.rules, *rows), [x.text for x in domain.rules])
        seed = [how.seed, zlib.crc32(np.nan_to_num(rows.values, nan=np.inf).tobytes())]
        cleaner = Cleaner(model, how.strategy, how.costs, how.keeps_failures, seed)
        filled, written, failed = cleaner.clean(rows, broken, how.n_jobs)
        self._warn_of(rows, failed, KEPT)
        if how.costs is not None and isinstance(self.empty, str) and self.empty == "unknown":
            warn_of_unanswered(domain, rows.take(broken), written[broken], how.costs)
        warn_of_empty_rows(domain.schema, rows.values, written, "Their cells are made up.")
        warn_of_surprises(domain, np.where(written, filled, rows.values), written)
        return domain.schema.overwrite(table, filled, written)

    def _sample(self, n_samples: int, rng: np.random.Generator, given: Any) -> Any:
        model = self._model()
        schema = model.domain.schema
        if _is_column(given, schema):
            given = given.to_frame()
        if column_labels(given):
            if n_samples not in (1, given.shape[0]):
                raise ValueError(
                    f"A frame in given gets a row for each of its {given.shape[0]:,}. Leave out "
                    "n_samples, or repeat the frame's rows."
                )
            return completed(model, given, rng, self.n_jobs)
        return schema.write(drawn_rows(model, n_samples, self._given(given), rng))

    def _probability(self, formula: Any, given: Any) -> tuple[float, float]:
        model = self._model()
        event = Reader(model.domain.schema).formula(formula)
        return events.probability(model, event, self._given(given))

    def expectation(self, expression: str, given: Any = None, return_std: bool = False) -> Any:
        """Compute the mean of an expression, over the rows in which none of its cells is empty.

        It is exact for a linear expression wherever `probability` is, and else from draws. That of
        any other expression is over the rows that `sample` gives.

        Parameters
        ----------
        expression : str
            Arithmetic on columns, such as ``"gross - net"``. Durations are in days.
        given : str, list of str or dict, default=None
            What is known to hold.
        return_std : bool, default=False
            Whether to return the standard error too.

        Returns
        -------
        mean : float or numpy.datetime64
            A date, in UTC if it has a time zone, where the expression is a column of dates.
        std : float
            With `return_std`: the error that comes from the draws, in days for a date. It is 0
            for an exact answer, and leaves out that of the model itself.
        """
        model = self._model()
        schema = model.domain.schema
        if (tree := Reader(schema).expression(expression)) is None:
            return self.probability(expression, given, return_std)
        mean, std = events.expectation(model, tree, self._given(given))
        if tree.op == "column" and schema.columns[tree.value].kind == DATE:
            mean = schema.columns[tree.value].write(np.array([mean]))[0]
        return (mean, std) if return_std else mean

    def _given(self, given: Any) -> Formula:
        return ANYTHING if given is None else Reader(self._model().domain.schema).formula(given)


def _is_column(given: Any, schema: Schema) -> bool:
    """Whether `given` is a Series that holds one of the columns, and not a row."""
    if not hasattr(given, "to_frame") or given.name not in schema.labels:
        return False
    # Where the columns are numbered, a row and a column both have a number for a name.
    return not hasattr(given, "index") or not given.index.isin(schema.labels).all()


def _unless_auto(argument: int | str) -> int | None:
    return None if isinstance(argument, str) else argument
