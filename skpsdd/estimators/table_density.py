"""The density estimator for tables of categories, numbers and dates."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from skpsdd.base.arguments import COUNT
from skpsdd.base.fitting import new_generator
from skpsdd.base.jit import announce_compiling
from skpsdd.base.saving import public
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.packing import packed, unpacked
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.columns import column_labels, feature_names
from skpsdd.data.repeats import bayesian_bootstrap
from skpsdd.data.typed.cells import DATE
from skpsdd.data.validation import check_table, check_weights
from skpsdd.data.weights import Observations
from skpsdd.estimators.density import CONSTRAINED, Density
from skpsdd.structure.network.teams import (
    BinnedRows,
    complete_rows,
    learn_team,
    learn_teams,
    team_sizes,
)
from skpsdd.tables.columns.base import is_unanswered
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.columns.typing import Keys, Typing
from skpsdd.tables.queries import events
from skpsdd.tables.queries.completing import completed
from skpsdd.tables.queries.conditional import ANYTHING, Conditional
from skpsdd.tables.queries.masking import released
from skpsdd.tables.queries.model import Model, valid_share
from skpsdd.tables.rows.validity import broken_rows, describe_broken, settle_blanks
from skpsdd.tables.rules.atoms import Formula
from skpsdd.tables.rules.reading import Reader
from skpsdd.tables.saving import from_state, to_state
from skpsdd.tables.space import violations
from skpsdd.tables.training import Reading, Training, observed, prepare, read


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
        ``"net + tax == gross"``.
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
    on_violation : {"raise", "drop"}, default="raise"
        What to do with rows that break a rule, in `fit`. With "drop", `score` leaves them out too.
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
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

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
        with announce_compiling(bool(self.verbose)):
            training = _prepare(self, X, sample_weight, drops_quietly)
            return self._learn(training, training.seen, posterior)

    def _learn(
        self, training: Training, seen: Observations, posterior: np.random.Generator | None = None
    ) -> Self:
        problem, rng = training.problem, new_generator(self.random_state)
        rows = BinnedRows(training.codes, seen.weights, seen.weights, seen.repeats).merged()
        if posterior:
            rows = rows._replace(counts=bayesian_bootstrap(rows.weights, posterior))
        completed = complete_rows(problem, rows, rng)
        if posterior:
            completed = [complete.emphasised() for complete in completed]
        n_members = None if isinstance(self.n_estimators, str) else self.n_estimators
        sizes = team_sizes(n_members, problem.layout, completed[0], rng)
        with training.space.naming_rules():
            mixture = learn_teams(problem, completed, sizes, self.k, rng, self._run)
        self.circuits_ = [Circuit(member) for member in mixture.members]
        self.weights_ = mixture.weights
        self._table = to_state(training.space)
        self._valid_share = valid_share(training.space, self._mixture())
        self._cached_model = Model(training.space, self._mixture(), self._valid_share)
        return self

    def _to_state(self) -> dict[str, Any]:
        state = super()._to_state()
        if "circuits_" in state:
            state["_members"] = [packed(weighted_of(circuit)) for circuit in state.pop("circuits_")]
        return state

    def _from_state(self, state: dict[str, Any]) -> None:
        if "_members" in state:  # Format 2 has the circuits themselves.
            state["circuits_"] = [Circuit(unpacked(member)) for member in state.pop("_members")]
        super()._from_state(state)

    def _run(self, teams: list[tuple]) -> list[Mixture]:
        shown = tqdm(teams, "teams", disable=not self.verbose)
        return Parallel(self.n_jobs)(delayed(learn_team)(*arguments) for arguments in shown)

    def _check_rows(self, X: Any) -> np.ndarray:
        """The values of a table, with what its empty cells mean."""
        space = model_of(self).space
        if isinstance(X, Mapping):
            values = space.schema.read_row(X)
            return np.where(is_unanswered(values), values, settle_blanks(space, values))
        return settle_blanks(space, space.schema.read(check_table(X, self, typed=True)))

    def _scores(self, values: np.ndarray) -> np.ndarray:
        scores, is_valid = np.full(len(values), -np.inf), ~self._broken(values)
        scores[is_valid] = model_of(self).scores(values[is_valid], np.flatnonzero(is_valid))
        return scores

    def _broken(self, values: np.ndarray) -> np.ndarray:
        return broken_rows(model_of(self).space, values)

    def _violations(self, values: np.ndarray) -> tuple[np.ndarray, list[str]]:
        rules = model_of(self).space.rules
        return violations(rules, values), [rule.text for rule in rules]

    def _describe_violations(self, values: np.ndarray, broken: np.ndarray) -> str:
        return describe_broken(model_of(self).space.rules, values, broken)

    def _sample(self, n_samples: int, rng: np.random.Generator, given: Any) -> Any:
        model = model_of(self)
        schema = model.space.schema
        if _is_column(given, schema):
            given = given.to_frame()
        if column_labels(given):
            if n_samples not in (1, given.shape[0]):
                raise ValueError(
                    f"A frame in given gets a row for each of its {given.shape[0]:,}. Leave out "
                    "n_samples, or repeat the frame's rows."
                )
            return completed(model, given, rng, self.n_jobs)
        formula = self._given(given)
        conditional = Conditional(model, formula, reluctant=True)
        is_given = np.zeros((n_samples, len(schema.columns)), np.bool_)

        def draw(rows: np.ndarray) -> np.ndarray:
            return conditional.sample(len(rows), rng)

        return schema.write(released(model.space, draw, is_given, formula, rng))

    def _probability(self, formula: Any, given: Any) -> tuple[float, float]:
        model = model_of(self)
        event = Reader(model.space.schema).formula(formula)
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
        model = model_of(self)
        schema = model.space.schema
        if (tree := Reader(schema).expression(expression)) is None:
            return self.probability(expression, given, return_std)
        mean, std = events.expectation(model, tree, self._given(given))
        if tree.op == "column" and schema.columns[tree.value].kind == DATE:
            mean = schema.columns[tree.value].write(np.array([mean]))[0]
        return (mean, std) if return_std else mean

    def _given(self, given: Any) -> Formula:
        return ANYTHING if given is None else Reader(model_of(self).space.schema).formula(given)


def _is_column(given: Any, schema: Schema) -> bool:
    """Whether `given` is a Series that holds one of the columns, and not a row."""
    if not hasattr(given, "to_frame") or given.name not in schema.labels:
        return False
    # Where the columns are numbered, a row and a column both have a number for a name.
    return not hasattr(given, "index") or not given.index.isin(schema.labels).all()


def model_of(density: TableDensity) -> Model:
    """The data behind the public face."""
    check_is_fitted(density, "circuits_")
    if not hasattr(density, "_cached_model"):
        space, mixture = from_state(density._table), density._mixture()
        # Format 2 has none, and a migration sees no circuits.
        share = density._valid_share or valid_share(space, mixture)
        density._cached_model = Model(space, mixture, share)
    return density._cached_model


def fit_parts(
    density: TableDensity, X: Any, parts: Sequence[np.ndarray]
) -> tuple[list[TableDensity], np.ndarray]:
    """A fitted clone for each of `parts`, a weight for each row; and the weight that each kept.

    All have the bins and categories of the whole table, so their scores can be compared. A part
    of which no row obeys the rules has the weight 0 and a model of the whole table.
    """
    density._validate_params()
    clones = [clone(density) for _ in parts]
    training = _prepare(clones[0], X, np.sum(parts, axis=0))
    kept = [part * (training.seen.weights > 0) for part in parts]
    for twin, weights in zip(clones, kept, strict=True):
        check_table(X, twin, reset=True, typed=True)
        schema, values = training.space.schema, training.values
        twin._learn(training, observed(schema, values, weights) if weights.any() else training.seen)
    return clones, np.sum(kept, axis=1)


def fit_folds(
    density: TableDensity,
    X: Any,
    fold_weights: Callable[[np.ndarray], list[np.ndarray]],
    keys: Keys,
) -> tuple[list[TableDensity], list[tuple]]:
    """A fitted clone for each of the weights that the values get; and its `Tally`, as a tuple.

    They share their categories, and nothing else. Rows that break a rule are dropped quietly.
    """
    reading, fitted, tallies = _read(clone(density), X, None, keys)[0], [], []
    if keys == Keys.PASSED_OVER:
        pairs = zip(reading.schema.labels, reading.schema.columns, strict=True)
        density.identifiers = [x for x, column in pairs if isinstance(column, Identifiers)] or None
    for weights in fold_weights(reading.values):
        twin, training = clone(density), prepare(reading, weights, lambda *_: None)
        check_table(X, twin, reset=True, typed=True)
        fitted.append(twin._learn(training, training.seen))
        tallies.append(tuple(training.tally))
    return fitted, tallies


def _read(
    density: TableDensity, X: Any, sample_weight: Any, keys: Keys = Keys.REFUSED
) -> tuple[Reading, np.ndarray]:
    table = check_table(X, density, reset=True, typed=True)
    names, weights = feature_names(density), check_weights(sample_weight, table.shape[0])
    typing = Typing(density.categorical, density.identifiers, keys)
    min_count = None if isinstance(density.min_count, str) else density.min_count
    return read(
        table, names, weights, density.constraint, typing, density.empty, min_count
    ), weights


def _prepare(
    density: TableDensity, X: Any, sample_weight: Any, drops_quietly: bool = False
) -> Training:
    report = partial(density._drop_or_refuse, drops_quietly)
    return prepare(*_read(density, X, sample_weight), report)
