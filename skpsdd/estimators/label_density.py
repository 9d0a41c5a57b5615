"""The two densities over labels by which ConstrainedClassifier may multiply a classifier."""

import numpy as np
from scipy.special import logit

from skpsdd.circuit.circuit import weighted_of
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.cells import MISSING
from skpsdd.data.columns import default_names
from skpsdd.data.rows import Rows
from skpsdd.estimators.ensemble import SamplePSDDEnsemble
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.flags import seen_rates, with_flags, without_flags
from skpsdd.parameters.maxent import MaxEnt
from skpsdd.structure.empirical import empirical_member

_N_MEMBERS = 8  # More describe unseen sets of labels a little better, and slow every prediction.
_MAX_LISTED_BITS = 6000  # The same trade, for the labels that are set in the sets that are listed.


def frequencies(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of the rows that have each label, never quite 0 or 1."""
    return (weights @ labels + 0.5) / (weights.sum() + 1)


def independent(rules: RuleSet, model: MaxEnt, labels: np.ndarray, weights: np.ndarray) -> Mixture:
    """Independent labels at their frequencies, given the rules, whose `model` has any flags.

    Divided by the frequencies, as a classifier's probabilities will be, this is the rules alone.
    """
    theta = logit(frequencies(labels, weights))
    if not rules.soft:
        return Mixture.of(model.distribution(theta))
    rates = seen_rates(with_flags(Rows.from_cells(labels, weights), rules), len(rules.soft))
    theta = model.at_rates(np.r_[theta, np.zeros(len(rates))], rates)
    return without_flags(Mixture.of(model.distribution(theta)), rates)[0]


def dependent(rules: RuleSet, labels: np.ndarray, weights: np.ndarray, seed: int) -> Mixture:
    """The sets of labels that were seen, mixed with an ensemble that covers all valid sets.

    A few members cannot tell hundreds of rare sets apart, whereas a list can. Each listed set
    gives up part of one row to the ensemble, the more so the fewer sets repeat. That is absolute
    discounting, as in language models.
    """
    constraint = Constraint(rules.renamed(default_names(labels.shape[1])))
    ensemble = SamplePSDDEnsemble(n_estimators=_N_MEMBERS, constraint=constraint, random_state=seed)
    ensemble.fit(labels, sample_weight=weights)

    sets, inverse = np.unique(labels, axis=0, return_inverse=True)
    counts = np.bincount(inverse.ravel(), weights)
    by_count = np.argsort(-counts, kind="stable")
    n_listed = np.count_nonzero(np.cumsum(sets[by_count].sum(axis=1)) <= _MAX_LISTED_BITS)
    listed = by_count[: max(n_listed, 1)]
    once, twice = np.sum(counts < 1.5), np.sum((counts >= 1.5) & (counts < 2.5))
    kept = counts[listed] - np.minimum(counts[listed], 1) * (once + 1) / (once + 2 * twice + 2)
    known = kept.sum() / counts.sum()
    members = [*map(weighted_of, ensemble.circuits_), empirical_member(sets[listed], kept)]
    return Mixture(members, np.r_[(1 - known) * ensemble.weights_, known])


def size_rule(size: int, sizes: np.ndarray, n_labels: int) -> str:
    """A formula that excludes sets of `size` labels, and all sizes up to the next of `sizes`."""
    below, above, labels = sizes[sizes < size], sizes[sizes > size], f"x0..x{n_labels - 1}"
    cases = [f"atmost({n}, {labels})" for n in below[-1:]]
    return " | ".join(cases + [f"atleast({n}, {labels})" for n in above[:1]])


def without_rounding_errors(chances: np.ndarray, graph: Graph) -> np.ndarray:
    """The marginals of the labels, with the last digit as the rules in `graph` demand.

    A parent may be rounded to just below a child that is almost sure to go with it, and a label
    that the rules do not force may be rounded up to 1.
    """
    without = np.where(np.eye(graph.n_features, dtype=np.bool_), np.int8(0), np.int8(MISSING))
    flows = propagate(WeightedGraph.uniform(graph), without, marginals=True)
    # Row i tells which labels cannot occur without label i, itself included.
    chances = np.column_stack([chances[:, row == 0].max(axis=1) for row in flows.marginals])
    return np.minimum(chances, np.where(flows.scores == -np.inf, 1, np.nextafter(1, 0)))
