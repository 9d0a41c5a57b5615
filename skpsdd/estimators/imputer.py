"""Filling in missing cells, and repairing rows that break the rules, from a density estimator."""

import zlib
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.data.columns import column_labels, feature_names
from skpsdd.data.typed.writing import in_library
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.bit_imputing import REPAIR_ADVICE, clean_bits
from skpsdd.estimators.table_density import TableDensity, model_of
from skpsdd.estimators.wrapping import WRAPPER, is_for_tables, new_density
from skpsdd.exceptions import DataWarning
from skpsdd.tables.columns.schema import find_column
from skpsdd.tables.queries.cleaning import Cleaner
from skpsdd.tables.queries.surprises import warn_of_surprises
from skpsdd.tables.rows.validity import (
    BY_RULES_ADVICE,
    broken_by_blanks,
    settle_blanks,
    warn_of_empty_rows,
)
from skpsdd.tables.rules.atoms import named_in_empty
from skpsdd.tables.space import Space

# A table with fewer distinct rows, and fewer rows, than these may come again by chance. Any other
# that comes again is taken to be the same table, and gets the same draws.
_FEW_DISTINCT, _FEW_ROWS = 10, 1000
_KEPT = "They could not be cleaned, and are left as they are."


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
        - "sample": a completion drawn from the model, for multiple imputation. `fit` then draws
          the model too, from those that the rows leave plausible.
        - "marginal": each cell's probability of being 1. It is for bits only.

        All but the last give valid rows wherever the estimator keeps its constraint exactly.
    repair : bool or dict, default=False
        Whether to make a row that breaks a rule valid, by changing the cheapest set of cells,
        and among equally cheap sets the likeliest. A dict gives the cost of changing a column,
        which is 1 otherwise. An infinite cost protects it. `fit` then learns from the valid rows.
    on_failure : {"raise", "keep"}, default="raise"
        What to do with a row that cannot be completed or repaired. "keep" leaves it as it is,
        holes and all, and warns. `fit` then learns from the valid rows.
    n_jobs : int, default=None
        The number of workers that clean batches of rows, and that fit the estimator. None leaves
        that to the estimator. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and, unless it is None, the estimator. With an int, the same table gets
        the same draws each time. A table of under 10 distinct rows, and under 1,000 in all, gets
        new draws at each call, in a sequence that starts again at `fit`.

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
        "on_failure": [StrOptions({"raise", "keep"})],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        strategy: str = "most_probable",
        repair: Any = False,
        on_failure: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.repair = repair
        self.on_failure = on_failure
        self.n_jobs = n_jobs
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
        check_table(X, self, reset=True, typed=for_tables)
        if for_tables:
            self._check_strategy_for_tables()
        density = new_density(self.estimator, self.random_state, for_tables)
        if self.n_jobs is not None and "n_jobs" in density.get_params(deep=False):
            density.set_params(n_jobs=self.n_jobs)
        self.estimator_ = self._fit_density(density, X, sample_weight)
        self._n_small_calls = 0
        if (
            getattr(density, "binarize", None) not in (None, "warn")
            and not 0 <= density.binarize < 1
        ):
            warn(
                "Missing cells are filled with 0 and 1 while the others keep their values, so the "
                f"result cannot be read with binarize={density.binarize}. Binarize X first.",
                DataWarning,
            )
        return self

    def _fit_density(self, density: Any, X: Any, sample_weight: Any) -> Any:
        """Fit it, without the rows that break its rules if `transform` can deal with those."""
        density._validate_params()
        repairs, on_violation = self._costs(X) is not None, getattr(density, "on_violation", None)
        if on_violation and (repairs or self.on_failure == "keep"):
            density.set_params(on_violation="drop")
        # A child stream, since the density is seeded alike.
        posterior = (
            new_generator(self.random_state).spawn(1)[0] if self.strategy == "sample" else None
        )
        # Broken rows are what a repair is for, so they call for no warning.
        density._fit(X, sample_weight, posterior, drops_quietly=repairs)
        return density.set_params(on_violation=on_violation) if on_violation else density

    def transform(self, X: Any) -> Any:
        """Fill in the missing cells. The observed ones come back unchanged, unless repaired.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Without `repair`, a row whose observed cells break the constraint has no completion,
            and `on_failure` applies. If that is "raise" and the estimator has
            ``on_violation="drop"``, it is filled as if nothing had been observed, with a warning.

        Returns
        -------
        {DataFrame, ndarray, sparse matrix} of shape (n_samples, n_features)
            With a TableDensity, a frame keeps its dtypes and its index, and cells that do not
            apply stay empty. Bits, and arrays of numbers, come back as floats.
        """
        check_is_fitted(self, "estimator_")
        self._validate_params()
        if isinstance(self.estimator_, TableDensity):
            table = self._transform_table(check_table(X, self, typed=True))
            # set_output would make one matrix, of one dtype, out of another library's frame.
            return in_library(table, _get_output_config("transform", self)["dense"])
        return self._transform_bits(check_table(X, self), self._costs(X))

    def _transform_table(self, table: Any) -> Any:
        self._check_strategy_for_tables()
        model, costs = model_of(self.estimator_), self._costs(table)
        space, keeps_failures = model.space, self.on_failure == "keep"
        values = settle_blanks(space, space.schema.read(table))
        if costs is None and not keeps_failures:
            broken = self.estimator_._ignored(values, REPAIR_ADVICE)
        else:
            broken = self.estimator_._broken(values)
        cells = np.nan_to_num(values, nan=np.inf)
        seed = [
            *self._seed(cells, bool(broken.any() or space.unobserved(values).any())),
            zlib.crc32(cells.tobytes()),
        ]
        cleaner = Cleaner(model, self.strategy, costs, keeps_failures, seed)
        filled, written, failed = cleaner.clean(values, broken, self._n_jobs())
        self.estimator_._warn_of(values, failed, _KEPT)
        if (
            costs is not None
            and isinstance(self.estimator_.empty, str)
            and self.estimator_.empty == "unknown"
        ):
            _warn_of_unanswered(space, values[broken], written[broken], costs)
        warn_of_empty_rows(space.schema, values, written, "Their cells are made up.")
        warn_of_surprises(space, np.where(written, filled, values), written)
        return space.schema.overwrite(table, filled, written)

    def _transform_bits(self, table: Any, costs: np.ndarray | None) -> Any:
        density, keeps_failures = self.estimator_, self.on_failure == "keep"
        seed = []
        if self.strategy == "sample":
            cells = next(density._blocks(table))
            seed = self._seed(cells, cells.min() < 0)
        filled, failed = clean_bits(
            density, table, self.strategy, costs, keeps_failures, seed, self._n_jobs()
        )
        density._warn_of(table, failed, _KEPT)
        return filled

    def _seed(self, cells: np.ndarray, needs_draws: bool) -> list[int]:
        """What seeds the draws, besides the `cells`: those of the table, or of its first block."""
        if self.strategy != "sample":
            # The other strategies draw too, in search of valid values, but always alike.
            return [0]
        seed = int(new_generator(self.random_state).integers(2**63))
        if (
            not needs_draws
            or len(cells) >= _FEW_ROWS
            or len(np.unique(cells, axis=0)) >= _FEW_DISTINCT
        ):
            return [seed, 0]
        self._n_small_calls += 1
        return [seed, self._n_small_calls]

    def _n_jobs(self) -> int | None:
        return getattr(self.estimator_, "n_jobs", None) if self.n_jobs is None else self.n_jobs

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
            costs[find_column(key, column_labels(X) or names, names, "repair")] = cost
        return costs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not isinstance(self.estimator, TableDensity)
        return tags


def _warn_of_unanswered(
    space: Space, values: np.ndarray, written: np.ndarray, costs: np.ndarray
) -> None:
    """Warn where a repair rewrote an answer to suit a blank, which may only be unanswered."""
    places = [place for place in named_in_empty(space.rules) if costs[place] < np.inf]
    stays_blank = (np.isnan(values) & ~written)[:, places].any(axis=1)
    rewritten = (written & ~np.isnan(values)).any(axis=1)
    if n_rows := np.sum(broken_by_blanks(space.rules, values) & stays_blank & rewritten):
        warn(
            f"In {counted(n_rows, 'row')}, an empty cell was taken to mean 'does not apply', and "
            f"other cells were changed to agree. {BY_RULES_ADVICE} If it never does, list its "
            "column in empty.",
            DataWarning,
        )
