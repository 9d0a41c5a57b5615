"""A network's outputs as a distribution over the rows of bits that obey rules."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.distributions import Distribution, constraints

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.queries.independent import IndependentBits
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.cells import MISSING
from skpsdd.data.columns import column_names
from skpsdd.logic.arguments import rules_of, satisfiable
from skpsdd.logic.constraint import Constraint
from skpsdd.torch.bridge import to_array, to_tensor, with_slopes, without_slopes

_SINGLE = 80  # Up to here, float32 holds the odds of a logit. It halves the memory of a pass.
_SUPPORTS: WeakKeyDictionary[Constraint, WeightedGraph] = WeakKeyDictionary()


class ConstrainedBernoulli(Distribution):
    """Independent bits, given that they obey a constraint.

    `log_prob`, `mean`, `entropy` and `mode` are exact. Only `log_prob` has a derivative, and only a
    first one; asking for another raises NotImplementedError.

    Parameters
    ----------
    constraint : Constraint
        The rules. Its circuit is built at the first use, and kept.
    logits : Tensor of shape (..., n_features)
        The log-odds of each bit before the rules, in the order of ``constraint.features``.
    given : {Tensor, array-like} of shape (..., n_features), default=None
        Cells that are known to be 0 or 1, and NaN for the free ones. It broadcasts with `logits`.
        A row that has no valid completion is a ValueError.

    Examples
    --------
    >>> import torch
    >>> from skpsdd import Constraint
    >>> from skpsdd.torch import ConstrainedBernoulli
    >>> rules = Constraint.from_formula("x1 -> x0", 2)
    >>> labels = ConstrainedBernoulli(rules, torch.tensor([-1.0, 2.0]))
    >>> labels.mode, labels.log_prob([0, 1])
    (tensor([1., 1.]), tensor(-inf))
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"logits": constraints.real_vector}
    support = constraints.independent(constraints.boolean, 1)

    def __init__(self, constraint: Constraint, logits: torch.Tensor, given: Any = None) -> None:
        self.constraint = constraint
        self.logits, self._bits, cells = _conditioned(constraint, logits, given, as_shifts=False)
        self._cells = np.full(self._bits.logits.shape, MISSING, np.int8) if cells is None else cells
        # A copy, which a later step of an optimiser does not change.
        self._bits.logits = self._bits.logits.astype(np.float64)
        super().__init__(self.logits.shape[:-1], self.logits.shape[-1:], validate_args=False)
        if (is_lost := self._bits.log_mass == -np.inf).any():
            raise ValueError(
                f"The infinite logits of {_place(is_lost, self.logits)} leave no valid row."
            )

    def log_prob(self, value: Any) -> torch.Tensor:
        """Compute the log-probability of labels.

        Parameters
        ----------
        value : {Tensor, array-like} of shape (..., n_features)
            0 and 1, and NaN for a cell that is summed out. It broadcasts with `logits`.

        Returns
        -------
        Tensor of shape (...)
            ``-inf``, with a gradient of 0, for a row that breaks the rules or differs from `given`.
        """
        logits, labels = _broadcast(self.logits, _as_cells(value, self.constraint, "A label"))
        bits = self._bits
        rows = np.arange(len(self._cells)).reshape(self.batch_shape)
        rows = np.broadcast_to(rows, logits.shape[:-1]).ravel()
        given = self._cells[rows]
        own = bits.logits[
            rows
        ]  # Infinite in the given cells, which makes another value impossible.
        is_known = labels != MISSING
        scores = np.where(is_known, _log_sigmoid(np.where(labels == 1, own, -own)), 0).sum(axis=1)
        cells = np.where(is_known, labels, given)
        means = cells.astype(np.float64)
        scores[~rules_of(self.constraint).allows(cells)] = -np.inf
        if len(some := np.flatnonzero((cells == MISSING).any(axis=1))):
            rest = _bits(self.constraint, own[some], cells[some], as_shifts=False)
            scores[some] += rest.log_mass
            means[some] = rest.means
        slopes = (means - bits.means[rows]) * (scores > -np.inf)[:, None]
        scores = np.minimum(scores - bits.log_mass[rows], 0)
        return with_slopes(scores.reshape(logits.shape[:-1]), slopes.reshape(logits.shape), logits)

    @property
    def mean(self) -> torch.Tensor:
        """The probability that each bit is 1."""
        return self._derived(self._bits.means.reshape(self.logits.shape), "mean")

    @property
    def mode(self) -> torch.Tensor:
        """The likeliest valid row."""
        return to_tensor(self._bits.completions().reshape(self.logits.shape), self.logits)

    def entropy(self) -> torch.Tensor:
        """Compute the entropy of the rows.

        Returns
        -------
        Tensor of shape (...)
            In nats.
        """
        bits = self._bits
        logits = np.where(np.isinf(bits.logits), 0, bits.logits)
        logs = bits.means * _log_sigmoid(logits) + (1 - bits.means) * _log_sigmoid(-logits)
        entropy = bits.log_mass - (logs * np.isfinite(bits.logits)).sum(axis=1)
        return self._derived(np.maximum(entropy, 0).reshape(self.batch_shape), "entropy")

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        """Draw valid rows, by torch's own seed.

        Parameters
        ----------
        sample_shape : tuple of int, default=()
            How many for each row of `logits`.

        Returns
        -------
        Tensor
            Of the shape ``sample_shape + logits.shape``.
        """
        seeds = torch.randint(2**62, (len(self._cells), math.prod(sample_shape)), device="cpu")
        drawn = self._bits.completions(seeds.numpy()).swapaxes(0, 1)
        return to_tensor(drawn.reshape(*sample_shape, *self.logits.shape), self.logits)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "ConstrainedBernoulli":
        """Repeat the distribution along new batch axes.

        Parameters
        ----------
        batch_shape : tuple of int
            The shape to broadcast to.

        Returns
        -------
        ConstrainedBernoulli
        """
        given = np.where(self._cells == MISSING, np.nan, self._cells).reshape(self.logits.shape)
        return type(self)(self.constraint, self.logits.expand(*batch_shape, -1), given)

    def _derived(self, values: np.ndarray, name: str) -> torch.Tensor:
        return without_slopes(to_tensor(values, self.logits), self.logits, name)


def semantic_loss(constraint: Constraint, logits: torch.Tensor, given: Any = None) -> torch.Tensor:
    """Compute minus the log-probability that independent bits obey a constraint.

    This is the loss of Xu and others (2018). It needs no labels.

    Parameters
    ----------
    constraint : Constraint
        The rules.
    logits : Tensor of shape (..., n_features)
        The log-odds of each bit, in the order of ``constraint.features``.
    given : {Tensor, array-like} of shape (..., n_features), default=None
        Cells that are known to be 0 or 1, whose logits are ignored, and NaN for the others.

    Returns
    -------
    Tensor of shape (...)
        One for each row, with an exact first derivative.
    """
    logits, bits, _ = _conditioned(constraint, logits, given, as_shifts=True)
    losses = np.maximum(-bits.log_mass, 0).reshape(logits.shape[:-1])
    return with_slopes(losses, bits.means.reshape(logits.shape), logits)


def _conditioned(
    constraint: Constraint, logits: torch.Tensor, given: Any, as_shifts: bool
) -> tuple[torch.Tensor, IndependentBits, np.ndarray | None]:
    """The logits with all batch axes; and the pass and any given cells, in flat rows."""
    _support(constraint)
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        raise TypeError("logits must be a tensor of floats.")
    _check_width(logits.shape, constraint, "logits")
    cells = None
    if given is not None:
        logits, cells = _broadcast(logits, _as_cells(given, constraint, "given"))
    is_single = logits.dtype == torch.float32
    values = logits.detach().cpu().numpy() if is_single else to_array(logits)
    bits = _bits(constraint, values.reshape(-1, logits.shape[-1]), cells, as_shifts)
    if len(bits.tiny):
        rules = rules_of(constraint)
        if (is_nan := np.isnan(bits.logits).any(axis=1)).any():
            raise ValueError(f"The logits of {_place(is_nan, logits)} have NaN.")
        if cells is not None and (broken := ~rules.allows(cells)).any():
            raise ValueError(
                f"Nothing completes {_place(broken, logits)} of given: it breaks "
                f"{rules.broken_rule(cells[broken.argmax()])}"
            )
    return logits, bits, cells


@np.errstate(invalid="ignore")  # A logit that is NaN gives no mass, and is then reported.
def _bits(
    constraint: Constraint, logits: np.ndarray, cells: np.ndarray | None, as_shifts: bool
) -> IndependentBits:
    """With infinite logits in the `cells` that are set."""
    if not -_SINGLE <= logits.min(initial=0) <= logits.max(initial=0) <= _SINGLE:
        logits = logits.astype(np.float64)
    if cells is not None:
        logits = np.where(cells == MISSING, logits, (cells - np.float32(0.5)) * np.inf)
    logits = np.ascontiguousarray(logits)
    odds = torch.from_numpy(logits).exp().numpy()  # Several times as fast as NumPy's.
    return IndependentBits(_support(constraint), logits, odds, as_shifts)


def _support(constraint: Constraint) -> WeightedGraph:
    if not isinstance(constraint, Constraint):
        raise TypeError(
            "constraint must be a Constraint, which is compiled once. Make one with "
            "Constraint.from_formula, outside the training loop."
        )
    if constraint not in _SUPPORTS:
        automaton = satisfiable(rules_of(constraint).firm()).automaton()
        assert automaton is not None
        graph = to_graph(automaton)
        _SUPPORTS[constraint] = WeightedGraph(graph, np.zeros(len(graph.prime)))
    return _SUPPORTS[constraint]


def _as_cells(values: Any, constraint: Constraint, what: str) -> np.ndarray:
    if getattr(values, "requires_grad", False):
        raise NotImplementedError(f"{what} holds bits, which have no derivative. Detach it.")
    if isinstance(values, Mapping) or column_names(values):  # These are matched by name.
        cells = np.concatenate(list(constraint._blocks(values)))
        return cells[0] if isinstance(values, Mapping) else cells
    array = to_array(values) if isinstance(values, torch.Tensor) else np.asarray(values, np.float64)
    _check_width(array.shape, constraint, what)
    is_open = np.isnan(array)
    if (is_other := (array != 0) & (array != 1) & ~is_open).any():
        raise ValueError(f"{what} may hold only 0, 1 and NaN, and has {array[is_other][0]:g}.")
    return np.where(is_open, MISSING, array).astype(np.int8)


def _check_width(shape: tuple, constraint: Constraint, what: str) -> None:
    if tuple(shape[-1:]) != (n_features := len(rules_of(constraint).features),):
        raise ValueError(
            f"{what} has the shape {tuple(shape)}, but its last axis must have the constraint's "
            f"{n_features} features."
        )


def _broadcast(logits: torch.Tensor, cells: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
    """Both with the axes of the other, and the cells in flat rows."""
    shape = np.broadcast_shapes(logits.shape, cells.shape)
    flat = np.empty((math.prod(shape[:-1]), shape[-1]), np.int8)
    flat.reshape(shape)[...] = cells
    return (logits if logits.shape == shape else logits.expand(shape)), flat


def _place(flags: np.ndarray, logits: torch.Tensor) -> str:
    """Words for the first flagged one of the flat rows."""
    index = tuple(map(int, np.unravel_index(flags.argmax(), logits.shape[:-1] or 1)))
    return f"row {index if len(index) > 1 else index[0]}"


def _log_sigmoid(logits: np.ndarray) -> np.ndarray:
    return torch.nn.functional.logsigmoid(torch.from_numpy(logits)).numpy()
