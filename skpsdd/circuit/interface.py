"""The public queries, written once for a circuit and for every density estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.parallel import Parallel, delayed

from skpsdd.base.fitting import n_threads, new_generator
from skpsdd.circuit.queries import completion, ranking
from skpsdd.circuit.queries.conditioning import conjoin
from skpsdd.circuit.queries.events import log_mass
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING, block_size, cell_blocks
from skpsdd.data.validation import select_columns
from skpsdd.logic.arguments import as_formulas, compile_event, is_formula
from skpsdd.logic.language.names import quote, unknown_name
from skpsdd.logic.rules import RuleSet

_MOST_RANKED = 100_000


class Distribution:
    """The queries of every distribution over rows, whether of bits or of a table."""

    def _sample(self, n_samples: int, rng: np.random.Generator, given: Any) -> Any:
        raise NotImplementedError

    def _probability(self, formula: Any, given: Any) -> tuple[float, float]:
        """With its standard error."""
        raise NotImplementedError

    def sample(self, n_samples: int = 1, random_state: Any = None, given: Any = None) -> Any:
        """Draw rows.

        Those of a table keep to the categories and ranges of training, and mask the values that
        are rarer than its `min_count`, unless `given` asks for them.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState instance or None, default=None
            Pass an int for the same rows every time.
        given : str, dict, list, Series or DataFrame, default=None
            What holds in every row: a formula, a dict from columns to values, a row as a Series,
            or a list of these. On bits, it may also be an array with NaN. In a table, a value may
            be a list of values, and a column or a frame with some of the columns has each of its
            rows completed, in place of `n_samples` new ones.

        Returns
        -------
        {DataFrame, ndarray} of shape (n_samples, n_features)
            In the library of the training rows. Bits are ints, and a table has its dtypes and
            decimals.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        return self._sample(int(n_samples), new_generator(random_state), given)

    def probability(self, formula: Any, given: Any = None, return_std: bool = False) -> Any:
        """Compute the probability of an event.

        On bits it is exact, and an event that is too complex is refused with a ValueError. In a
        table it is exact unless the formula or `given` compares columns of numbers, or names a
        column that a rule or a gap ties to another. Then it is estimated from a fixed set of draws.

        Parameters
        ----------
        formula : str, list of str or dict
            The event: a formula, or a dict from columns to values. On bits it may also be a dd
            function or a Constraint. A comparison with an empty cell is not true, and nor is its
            opposite.
        given : str, list of str or dict, default=None
            What is known to hold, as in `sample`.
        return_std : bool, default=False
            Whether to return the standard error too.

        Returns
        -------
        probability : float
            From 0 to 1.
        std : float
            With `return_std`: the error that comes from the draws. It is 0 for an exact answer,
            and leaves out that of the model itself.
        """
        value, std = self._probability(formula, given)
        return (value, std) if return_std else value


class Queries(Distribution):
    """The queries on bits. Subclasses supply `_mixture`, `_features` and `_check_table`."""

    def _mixture(self) -> Mixture:
        raise NotImplementedError

    def _check_table(self, X: Any) -> Any:
        raise NotImplementedError

    def _check_evidence(self, table: Any) -> Any:
        """The checked `table`, whose rows are about to be conditioned on."""
        return table

    def _kept_rules(self) -> RuleSet | None:
        """Rules that every row of positive probability obeys."""
        return None

    def _why_impossible(self, cells: np.ndarray) -> str:
        """A sentence about the rules that a row of cells breaks, if there are any."""
        return ""

    def _features(self) -> list[str]:
        raise NotImplementedError

    def _blocks(self, table: Any) -> Iterator[np.ndarray]:
        return cell_blocks(table, self._features())

    def _labels(self) -> Sequence:
        """What the columns were called in the training table; not always strings."""
        return range(len(self._features()))

    def _as_table(self, samples: np.ndarray) -> Any:
        return samples

    def _by_block(self, query: Callable, table: Any, n_jobs: int | None = None) -> np.ndarray:
        """``query(mixture, cells, first_row)`` over the blocks of a checked table."""
        mixture = self._mixture()
        size = block_size(table.shape[1])
        n_jobs = n_jobs or getattr(self, "n_jobs", 1)
        calls = ((mixture, cells, i * size) for i, cells in enumerate(self._blocks(table)))
        if table.shape[0] <= size or n_threads(n_jobs) == 1:
            results = [query(*call) for call in calls]
        else:  # On threads, unless the user has chosen a back end such as Dask's.
            results = Parallel(n_jobs, prefer="threads")(delayed(query)(*call) for call in calls)
        return results[0] if len(results) == 1 else np.concatenate(results)

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute the log-probability of the observed cells of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            Binary rows. NaN marks a cell that was not observed, and is summed out.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats; ``-inf`` for a row that is ruled out.
        """
        return self._scores(self._check_rows(X))

    def _scores(self, table: Any) -> np.ndarray:
        return self._by_block(_score_block, table)

    def marginals(self, X: Any) -> np.ndarray:
        """Compute the probability that each cell is 1, given the observed cells of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            Binary rows with NaN. A row of probability 0 is an error.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._by_block(marginals, self._check_evidence(self._check_rows(X)))

    def most_probable(self, X: Any) -> np.ndarray:
        """Complete each row with its most probable values.

        This is exact for one deterministic circuit. For a mixture or a sum-product network
        the problem is NP-hard, and the result is the best of several candidates; it always
        has a positive probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            Binary rows with NaN. A row of probability 0 is an error.

        Returns
        -------
        ndarray of int, of shape (n_samples, n_features)
        """
        table = self._check_evidence(self._check_rows(X))
        return self._by_block(completion.most_probable, table).astype(np.int64)

    def top(self, n: int, given: Any = None) -> Any:
        """List the most probable distinct rows, best first.

        This is exact for one deterministic circuit. For a mixture or a sum-product network, the
        rows are the best of those that its members rank highest.

        Parameters
        ----------
        n : int
            The number of rows. Fewer come back if fewer are possible.
        given : str, list of str, dict or array-like, default=None
            What holds in every row: a formula, bits by column name, or a row with NaN.

        Returns
        -------
        {DataFrame, ndarray} of int, of shape (n, n_features)
            As from `sample`. `score_samples` gives their log-probabilities.
        """
        check_scalar(n, "n", Integral, min_val=1, max_val=_MOST_RANKED)
        return self._as_table(ranking.top(*self._given(given), int(n)).astype(np.int64))

    def _sample(self, n_samples: int, rng: np.random.Generator, given: Any) -> Any:
        mixture, row = self._given(given)
        known = mixture.weights[:, None] if given is None else None
        drawn = completion.sample(mixture, row, rng, n_samples, responsibilities=known)
        return self._as_table(drawn.astype(np.int64))

    def _probability(self, formula: Any, given: Any) -> tuple[float, float]:
        mixture, row = self._given(given)
        event = as_formulas(formula, self._as_formula) or formula
        both = log_mass(mixture, compile_event(event, self._features(), self._kept_rules()), row)
        return min(float(np.exp(both - _log_mass(mixture, row))), 1.0), 0.0

    def _given(self, given: Any) -> tuple[Mixture, np.ndarray]:
        """A condition as a mixture and one row of cells."""
        mixture = self._mixture()
        features = self._features()
        row = np.full((1, len(features)), MISSING, np.int8)
        if isinstance(given, list | tuple):
            given = as_formulas(given, self._as_formula) or given
        if is_formula(given):
            mixture = conjoin(mixture, compile_event(given, features, self._kept_rules()))
        elif given is not None:
            table = self._check_row(given, features)
            if table.shape[0] != 1:
                raise ValueError(f"given must be one row or a formula, not {table.shape[0]} rows.")
            row = self._cells_of(given) if isinstance(given, Mapping) else next(self._blocks(table))
        if given is not None and _log_mass(mixture, row) == -np.inf:
            kind = "formula" if is_formula(given) else "row (row 0)"
            raise ValueError(
                f"The given {kind} has probability 0 under the model, so nothing can be "
                f"conditioned on it.{self._why_impossible(row[0])}"
            )
        return mixture, row

    def _as_formula(self, bits: Mapping) -> list[str]:
        """A dict of bits as formulas. A list stands for any of its values."""
        features = self._features()
        formulas = ["true"]
        for key, value in bits.items():
            choices = [self._cells_of({key: bit})[0] for bit in np.ravel(value).tolist()]
            cases = [
                " & ".join(f"{quote(features[j])} == {row[j]}" for j in np.flatnonzero(row >= 0))
                for row in choices
            ]
            formulas.append(" | ".join(case or "true" for case in cases) or "false")
        return formulas

    def _cells_of(self, bits: Mapping) -> np.ndarray:
        """A dict as one row of cells. Unlike a row of the table, it is not binarized."""
        return next(cell_blocks(self._check_row(bits, self._features()), self._features()))

    def _check_rows(self, X: Any) -> Any:
        """A checked table, of which a dict is one row."""
        is_row = isinstance(X, Mapping)
        return self._check_row(X, self._features()) if is_row else self._check_table(X)

    def _check_row(self, given: Any, features: list[str]) -> Any:
        if hasattr(given, "columns"):
            return self._check_table(given)
        if hasattr(given, "keys"):
            names = dict(zip(self._labels(), features, strict=True))
            values = {names.get(key, key): value for key, value in given.items()}
            for name in sorted(map(str, values.keys() - set(features))):
                raise ValueError(unknown_name(name, features))
            given = [values.get(name) for name in features]
        if np.ndim(given) == 1:
            given = [given if np.ma.isMaskedArray(given) else list(given)]
        return select_columns(given, features)


def _log_mass(mixture: Mixture, row: np.ndarray) -> float:
    return log_likelihood(mixture, row)[0] if mixture.members else -np.inf


def _score_block(mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    return log_likelihood(mixture, cells)
