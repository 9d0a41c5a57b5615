"""Filling in missing cells, and repairing rows that break the rules, from a density estimator."""

import warnings
import zlib
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.columns import feature_names
from skpsdd.data.typed.schema import check_typed, find_column
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.table_density import TableDensity, model_of
from skpsdd.estimators.wrapping import WRAPPER, ignored_rows, ignoring, is_for_tables, new_density
from skpsdd.logic.constraint import rules_of
from skpsdd.logic.rules import RuleSet
from skpsdd.tables.imputing import impute
from skpsdd.tables.queries import Model
from skpsdd.tables.repairing import flips, repair
from skpsdd.tables.surprises import warn_of_surprises
from skpsdd.tables.training import broken_rows, describe_broken


@public
class CircuitImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill in missing cells, and repair wrong ones, so that rows obey the estimator's constraint.

    Parameters
    ----------
    estimator : density estimator of this package, default=None
        It is cloned and fitted, and carries the constraint. None stands for
        ``SamplePSDDEnsemble()`` if `X` is sparse or binary, and else for ``TableDensity()``.
    strategy : {"most_probable", "mean", "sample", "marginal"}, default="most_probable"
        What a row is filled with:

        - "most_probable": its likeliest completion. A number with many values gets its
          median, given the rest of that completion.
        - "mean": each cell's likeliest category or bit, and the numbers nearest to their
          conditional means, as far as the rules allow.
        - "sample": a completion drawn from the model, for multiple imputation.
        - "marginal": each cell's probability of being 1. It is for bits only.

        All but the last give valid rows wherever the estimator keeps its constraint exactly.
    repair : bool or dict, default=False
        Whether to make a row that breaks a rule valid, by changing the cheapest set of cells,
        and among equally cheap sets the likeliest. A dict gives the cost of changing a column,
        which is 1 otherwise. An infinite cost protects it. `fit` then learns from the valid rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and, unless it is None, the estimator. With an int, the same table gets
        the same draws each time.

    Attributes
    ----------
    estimator_ : density estimator
        The fitted clone.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from numpy import nan
    >>> from skpsdd import CircuitImputer, SamplePSDDEnsemble
    >>> density = SamplePSDDEnsemble(constraint="exactly(1, x0, x1, x2)")
    >>> imputer = CircuitImputer(density, random_state=0).fit([[1, 0, 0], [0, 1, 0], [0, 1, 0]])
    >>> imputer.transform([[0, 0, nan], [nan, nan, 0]])
    array([[0., 0., 1.],
           [0., 1., 0.]])
    >>> imputer.set_params(repair=True).transform([[1, 1, 0]])
    array([[0., 1., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **WRAPPER,
        "strategy": [StrOptions({"most_probable", "mean", "sample", "marginal"})],
        "repair": ["boolean", dict],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        strategy: str = "most_probable",
        repair: Any = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.repair = repair
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, which may have missing cells themselves.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        for_tables = is_for_tables(self.estimator, X)
        if for_tables:
            check_typed(X, self, reset=True)
            self._check_strategy_for_tables()
        else:
            check_table(X, self, reset=True)
        density = new_density(self.estimator, self.random_state, for_tables)
        if self._costs(X) is not None and hasattr(density, "on_violation"):
            self.estimator_ = _fit_on_valid_rows(density, X, sample_weight)
        else:
            self.estimator_ = density.fit(X, sample_weight=sample_weight)
        if (
            getattr(density, "binarize", None) not in (None, "warn")
            and not 0 <= density.binarize < 1
        ):
            warnings.warn(
                "Missing cells are filled with 0 and 1 while the others keep their values, so the "
                f"result cannot be read with binarize={density.binarize}. Binarize X first.",
                stacklevel=3,
            )
        return self

    def transform(self, X: Any) -> Any:
        """Fill in the missing cells. The observed ones come back unchanged, unless repaired.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Without `repair`, a row whose observed cells break the constraint has no completion,
            and is an error. If the estimator has ``on_violation="drop"``, it is filled as if
            nothing had been observed, with a warning.

        Returns
        -------
        {DataFrame, ndarray, sparse matrix} of shape (n_samples, n_features)
            With a TableDensity, a frame keeps its dtypes and its index, and cells that do not
            apply stay empty. Bits, and arrays of numbers, come back as floats.
        """
        check_is_fitted(self, "estimator_")
        self._validate_params()
        if isinstance(self.estimator_, TableDensity):
            return self._transform_table(check_typed(X, self))
        return self._transform_bits(check_table(X, self), self._costs(X))

    def _transform_table(self, table: Any) -> Any:
        self._check_strategy_for_tables()
        model, costs = model_of(self.estimator_), self._costs(table)
        values = model.space.schema.read(table)
        # The other strategies draw too, in their search for valid values, but always alike.
        seed = self._seed() if self.strategy == "sample" else 0
        rng = np.random.default_rng([seed, zlib.crc32(np.nan_to_num(values).tobytes())])
        if costs is None:
            drops = self.estimator_.on_violation == "drop"
            filled = _impute_table(model, values, self.strategy, drops, rng)
            changed = np.zeros(values.shape, np.bool_)
        else:
            filled, changed = repair(model, values, costs, self.strategy, rng)
        written = model.space.unobserved(values) | changed
        warn_of_surprises(model.space, np.where(written, filled, values), written)
        return model.space.schema.overwrite(table, filled, written)

    def _transform_bits(self, table: Any, costs: np.ndarray | None) -> Any:
        density = self.estimator_
        query: Any = _BIT_QUERIES.get(self.strategy) or partial(_sample, self._seed())
        filled = table.astype(np.float64, copy=True)
        if costs is None or density.constraint_ is None:
            query = partial(ignoring, ignored_rows(density, table), query)
            rows, columns, bits = np.zeros((3, 0), np.int64)
        else:
            search = partial(_repairs, rules_of(density.constraint_), costs)
            rows, columns, bits = density._by_block(search, table).T
            query = partial(_after_repairs, rows, columns, query)
        if sparse.issparse(filled):
            filled.sum_duplicates()
        cells = filled.data if sparse.issparse(filled) else filled
        cells[np.isnan(cells)] = density._by_block(partial(_missing_only, query), table)
        if len(rows) and sparse.issparse(filled):
            filled = filled.tolil()
            filled[rows, columns] = bits
            return filled.tocsr()
        if len(rows):
            filled[rows, columns] = bits
        return filled

    def _seed(self) -> int:
        return int(new_generator(self.random_state).integers(2**63))

    def _check_strategy_for_tables(self) -> None:
        if self.strategy == "marginal":
            raise ValueError(
                'strategy="marginal" is for binary columns, with an estimator of bits. For a table '
                'of categories or numbers, use "mean".'
            )

    def _costs(self, X: Any) -> np.ndarray | None:
        """The cost of changing each column, or None without `repair`."""
        if not isinstance(self.repair, dict):
            return np.ones(self.n_features_in_) if self.repair else None
        costs, names = np.ones(self.n_features_in_), feature_names(self)
        for key, cost in self.repair.items():
            if not isinstance(cost, Real) or not float(cost) > 0:
                raise ValueError(f"A cost must be above 0, but repair has {cost!r} for {key!r}.")
            costs[find_column(key, list(getattr(X, "columns", names)), names, "repair")] = cost
        return costs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not isinstance(self.estimator, TableDensity)
        return tags


def _fit_on_valid_rows(density: Any, X: Any, sample_weight: Any) -> Any:
    """Rows that break the rules are what a repair is for, so they call for no error or warning."""
    on_violation = density.on_violation
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).* rows break the constraint.*They are dropped")
        density.set_params(on_violation="drop").fit(X, sample_weight=sample_weight)
    return density.set_params(on_violation=on_violation)


def _impute_table(
    model: Model, values: np.ndarray, strategy: str, drops: bool, rng: np.random.Generator
) -> np.ndarray:
    broken = broken_rows(model.space, values)
    if broken.any():
        message = describe_broken(model.space.rules, values, broken)
        if not drops:
            raise ValueError(
                f"{message}\nSuch a row has probability 0, so nothing can be conditioned on it. "
                "Correct its cells, or set repair=True."
            )
        warnings.warn(f"{message}\nNothing is inferred from their cells.", stacklevel=4)
    # Such a row is filled in every cell that can be, of which only its holes are kept.
    ignored = broken[:, None] & np.ones(values.shape, np.bool_)
    filled, done = impute(model, values, ignored, strategy, rng)
    if not done.all():
        raise ValueError(
            f"No values were found for the missing cells of row {done.argmin()} that obey the "
            "rules. Correct its other cells, or set repair=True."
        )
    return filled


def _likeliest_bits(mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """Each cell's likelier value, or the likeliest completion where those do not go together."""
    rounded = (marginals(mixture, cells, first_row) > 0.5).astype(np.int8)
    if len(rows := np.flatnonzero(log_likelihood(mixture, rounded) == -np.inf)):
        rounded[rows] = completion.most_probable(mixture, cells[rows])
    return rounded


_BIT_QUERIES = {
    "most_probable": completion.most_probable,
    "mean": _likeliest_bits,
    "marginal": marginals,
}


def _repairs(
    rules: RuleSet, costs: np.ndarray, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """The row, the column and the new value of each bit that a block must change."""
    rows, columns = np.nonzero(flips(rules, mixture, costs, cells, first_row))
    return np.c_[rows + first_row, columns, 1 - cells[rows, columns]]


def _after_repairs(
    rows: np.ndarray,
    columns: np.ndarray,
    query: Callable,
    mixture: Mixture,
    cells: np.ndarray,
    first_row: int,
) -> np.ndarray:
    """`query` on a block in which the cells at `rows` and `columns` of the table are flipped."""
    here, cells = slice(*np.searchsorted(rows, [first_row, first_row + len(cells)])), cells.copy()
    cells[rows[here] - first_row, columns[here]] ^= 1
    return query(mixture, cells, first_row)


def _sample(seed: int, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """Each block has its own stream, which depends on its cells and not on n_jobs."""
    rng = np.random.default_rng([seed, first_row, zlib.crc32(cells.data)])
    return completion.sample(mixture, cells, rng, first_row=first_row)


def _missing_only(query: Any, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """The answers for the missing cells of a block, row by row."""
    return query(mixture, cells, first_row)[cells < 0]
