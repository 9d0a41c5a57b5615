"""The public queries, written once for a circuit and for every density estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.parallel import Parallel, delayed

from skpsdd.base.fitting import n_threads, new_generator
from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.conditioning import conjoin
from skpsdd.circuit.queries.events import log_mass
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING, block_size, cell_blocks
from skpsdd.data.validation import select_columns
from skpsdd.logic.constraint import compile_event, is_formula
from skpsdd.logic.language.names import unknown_name


class Queries:
    """Subclasses supply `_mixture`, `_features` and `_check_table`."""

    def _mixture(self) -> Mixture:
        raise NotImplementedError

    def _check_table(self, X: Any) -> Any:
        raise NotImplementedError

    def _check_evidence(self, table: Any) -> Any:
        """The checked `table`, whose rows are about to be conditioned on."""
        return table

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
        mixture, size = self._mixture(), block_size(table.shape[1])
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
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows. NaN marks a cell that was not observed, and is summed out.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats; ``-inf`` for a row that is ruled out.
        """
        return self._scores(self._check_table(X))

    def _scores(self, table: Any) -> np.ndarray:
        return self._by_block(_score_block, table)

    def marginals(self, X: Any) -> np.ndarray:
        """Compute the probability that each cell is 1, given the observed cells of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows with NaN. A row of probability 0 is an error.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._by_block(marginals, self._check_evidence(self._check_table(X)))

    def most_probable(self, X: Any) -> np.ndarray:
        """Complete each row with its most probable values.

        This is exact for one deterministic circuit. For a mixture or a sum-product network
        the problem is NP-hard, and the result is the best of several candidates; it always
        has a positive probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows with NaN. A row of probability 0 is an error.

        Returns
        -------
        ndarray of int, of shape (n_samples, n_features)
        """
        table = self._check_evidence(self._check_table(X))
        return self._by_block(completion.most_probable, table).astype(np.int64)

    def sample(self, n_samples: int = 1, random_state: Any = None, given: Any = None) -> Any:
        """Draw rows.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState instance or None, default=None
            Pass an int for the same rows every time.
        given : str, array-like of shape (n_features,) or dict, default=None
            A condition: a formula, a row with NaN, or bits by column name.

        Returns
        -------
        ndarray or DataFrame of int, of shape (n_samples, n_features)
            A DataFrame from an estimator that was fitted on one.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        mixture, row = self._given(given)
        drawn = completion.sample(mixture, row, new_generator(random_state), n_samples)
        return self._as_table(drawn.astype(np.int64))

    def probability(self, formula: Any, given: Any = None) -> float:
        """Compute the exact probability of a logical event.

        An event that is too complex for the circuit is refused with a ValueError.

        Parameters
        ----------
        formula : str, list of str, dd function or Constraint
            The event, in the language of constraints.
        given : str, array-like of shape (n_features,) or dict, default=None
            A condition: a formula, a row with NaN, or bits by column name.

        Returns
        -------
        float
        """
        mixture, row = self._given(given)
        both = log_mass(mixture, compile_event(formula, self._features()), row)
        return min(float(np.exp(both - _log_mass(mixture, row))), 1.0)

    def _given(self, given: Any) -> tuple[Mixture, np.ndarray]:
        """A condition as a mixture and one row of cells."""
        mixture, features = self._mixture(), self._features()
        row = np.full((1, len(features)), MISSING, np.int8)
        if is_formula(given):
            mixture = conjoin(mixture, compile_event(given, features))
        elif given is not None:
            table = self._check_row(given, features)
            if table.shape[0] != 1:
                raise ValueError(f"given must be one row or a formula, not {table.shape[0]} rows.")
            are_bits = isinstance(given, Mapping)  # Only a row of the table is binarized.
            row = next(cell_blocks(table, features) if are_bits else self._blocks(table))
        if given is not None and _log_mass(mixture, row) == -np.inf:
            kind = "formula" if is_formula(given) else "row (row 0)"
            raise ValueError(
                f"The given {kind} has probability 0 under the model, so nothing can be "
                "conditioned on it."
            )
        return mixture, row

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
