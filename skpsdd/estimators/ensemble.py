"""SamplePSDDEnsemble: a mixture of sampled PSDDs."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from skpsdd.base.arguments import COUNT, NON_NEGATIVE, POSITIVE_OR_AUTO, unless_auto
from skpsdd.base.fitting import n_threads
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.estimators.density import CONSTRAINED
from skpsdd.exceptions import ModelChoiceWarning
from skpsdd.logic.arguments import as_rules
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.combiners import COMBINERS, combine
from skpsdd.parameters.counts import Counted, laplace
from skpsdd.parameters.em import Fit
from skpsdd.parameters.flags import seen_rates
from skpsdd.parameters.joint import JointEM, Member
from skpsdd.parameters.maxent import MaxEnt
from skpsdd.parameters.smoothing import HeldOut, best_strength, column_sums, shrink
from skpsdd.parameters.teams import Team, start_team, team_sizes
from skpsdd.structure.exact import ExactRules, exact_member
from skpsdd.structure.missing import Learner
from skpsdd.structure.relaxed import sample_psdd
from skpsdd.structure.vtrees import random_vtree

_N_FOLDS = 10  # Each team holds out one. Fewer would judge the strengths better, from less data.
_FEWEST_MEMBERS, _USUAL_MEMBERS, _MOST_MEMBERS = 4, 48, 168
_ROWS_PER_MEMBER = 64  # With fewer, more members gain next to nothing.
# For all members together: the cells that they read, and the nodes of their rules, up to which
# there are more than usual; and the nodes that take about 1 GB.
_MOST_CELLS, _CHEAP_NODES, _MOST_NODES = 400_000_000, 200_000, 4_000_000
_USUAL_BIAS = 0.9  # Ten parents, enough for one-hot groups. Fewer lose much on such columns.
_USUAL_ELEMENTS = 200_000  # Bounds the time and memory that dependence may cost a member.
_MOST_ELEMENTS = 1_000_000  # Rules of this size take about 80 MB in each member.
_DRAFT = 1 / 6  # Of the teams. More complete missing cells a little better, in proportion slower.
_N_PARTS = 4  # Each learns from completions of its own. More would leave fewer teams to a thread.
_Folds = list[tuple[Rows, Rows]]


@public
class SamplePSDDEnsemble(CircuitDensity):
    """A mixture of sampled PSDDs, for binary rows that obey a logical constraint.

    By default every member keeps the constraint exactly, and learns dependence from the rows.
    ``exact=False, prior="laplace"`` with one of the five other combiners is SamplePSDD as Geh
    and Mauá (2021) published it, which relaxes the constraint to keep circuits small.

    Parameters
    ----------
    k : int, default=32
        How finely a member may tell rows apart: larger values learn more dependence between
        columns. It is the most contexts that an exact member keeps for a state of the
        constraint, and the most elements in a partition of a relaxed member.
    n_estimators : int or "auto", default="auto"
        The number of members. "auto" takes 48, or up to 168 where they are cheap and there are
        many rows, or as few as 4 where the rules are huge.
    vtree_bias : float in [0, 1], None or "auto", default="auto"
        An exact member runs from the most branching vtree, at 0, to a chain, at 1. It keeps a
        column under up to ``1 / (1 - vtree_bias)`` others that predict it, and branches as its
        rules do where a chain would be too large. For a relaxed member it is the chance that a
        column goes to the right child of a vtree node. None is random. "auto" is 0.9 with
        ``exact=True``, and None otherwise.
    combiner : {"joint", "uniform", "likelihood", "em", "stacking", "bmc"}, default="joint"
        "joint" runs EM over the weights and the members' parameters. The others fit each
        member to all rows, and then choose the weights alone.
    constraint : str, list of str, dd function, Constraint or None, default=None
        The rule that every row obeys. A list means all of its rules. One that is written
        ``mostly(rule)`` may have exceptions, whose rate is learnt.
    exact : bool, default=True
        Whether members keep the constraint. Relaxed members give some probability to rows that
        break it, and sample such rows.
    prior : {"maxent", "laplace"}, default="maxent"
        What a node's counts are shrunk toward: the distribution of most entropy that has the
        smoothed column means, or equal weights.
    alpha : float or "auto", default="auto"
        Pseudo-counts for each node. "auto" chooses them by holding out training rows.
    prior_alpha : float or "auto", default="auto"
        Pseudo-rows that draw the column means toward those of all valid rows.
    max_elements : int or "auto", default="auto"
        The most elements in a member. "auto" is 200,000, or a tenth more than an exact member's
        rules need; it refuses rules that need over 1,000,000.
    max_iter : int, default=100
        The most steps of EM.
    tol : float, default=1e-3
        EM stops when it can gain less than this for a row, in nats. For "joint" and "stacking"
        that is a held-out row.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning (an error if
        there is a constraint), as ``x > binarize``, or (None) as an error.
    on_violation : {"raise", "drop", "soften"}, default="raise"
        What `fit` does with rows that break the constraint. "drop" warns, and also leaves such
        rows out of `score`. "soften" reads each rule that they break as ``mostly(rule)``.
    n_jobs : int or None, default=None
        The number of joblib workers, threads by default. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same model every time.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    circuits_ : list of Circuit
        The members.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1.
    constraint_ : Constraint or None
        The compiled constraint.
    exceptions_ : dict
        For the text of each soft rule, the model's share of rows that break it.
    alpha_, prior_alpha_ : float
        The strengths that were used.
    n_iter_ : int
        The steps of EM that were run; 1 for a combiner that has none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from skpsdd import SamplePSDDEnsemble
    >>> X = [[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, 1]]
    >>> model = SamplePSDDEnsemble(constraint="exactly(2, x0..x3)", random_state=0).fit(X)
    >>> model.sample(3, random_state=0).sum(axis=1)
    array([2, 2, 2])
    >>> model.probability("x0 & x1 & x2")
    0.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CircuitDensity._parameter_constraints,
        **CONSTRAINED,
        "k": COUNT,
        "n_estimators": [*COUNT, StrOptions({"auto"})],
        "vtree_bias": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"}), None],
        "combiner": [StrOptions({"joint", *COMBINERS})],
        "exact": ["boolean"],
        "prior": [StrOptions({"maxent", "laplace"})],
        "alpha": POSITIVE_OR_AUTO,
        "prior_alpha": POSITIVE_OR_AUTO,
        "max_elements": [*COUNT, StrOptions({"auto"})],
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        k: int = 32,
        n_estimators: int | str = "auto",
        vtree_bias: Any = "auto",
        combiner: str = "joint",
        *,
        constraint: Any = None,
        exact: bool = True,
        prior: str = "maxent",
        alpha: float | str = "auto",
        prior_alpha: float | str = "auto",
        max_elements: int | str = "auto",
        max_iter: int = 100,
        tol: float = 1e-3,
        binarize: str | float | None = "warn",
        on_violation: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.k = k
        self.n_estimators = n_estimators
        self.vtree_bias = vtree_bias
        self.combiner = combiner
        self.constraint = constraint
        self.exact = exact
        self.prior = prior
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.max_elements = max_elements
        self.max_iter = max_iter
        self.tol = tol
        self.binarize = binarize
        self.on_violation = on_violation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _learners(self, rows: Rows, rules: RuleSet) -> tuple[Learner, list[Learner]]:
        sizes = self._team_sizes(rows, rules)
        draft = partial(self._learn, sizes=sizes[: max(round(_DRAFT * len(sizes)), 1)])
        # The other combiners must weigh all members together.
        n_parts = min(_N_PARTS, len(sizes)) if self.combiner == "joint" else 1
        return draft, [partial(self._learn, sizes=sizes[i::n_parts]) for i in range(n_parts)]

    def _team_sizes(self, rows: Rows, rules: RuleSet) -> list[int]:
        n = (
            self._n_members(rows, rules)
            if isinstance(self.n_estimators, str)
            else self.n_estimators
        )
        return team_sizes(n, rows.total if self.combiner == "joint" else 0)

    def _n_members(self, rows: Rows, rules: RuleSet) -> int:
        """By counts of work. More than usual pay only where EM divides the rows among them."""
        if not self.exact:
            return _USUAL_MEMBERS
        n = _USUAL_MEMBERS
        if self.combiner == "joint" and rows.is_complete:
            by_rows = min(rows.total, 8 * len(rows)) / _ROWS_PER_MEMBER
            by_cells = _MOST_CELLS / (len(rows) * len(rules.features))
            n = max(
                n, int(min(by_rows, by_cells, _MOST_MEMBERS, _CHEAP_NODES / (rules.n_nodes + 1)))
            )
        return max(min(n, _MOST_NODES // (rules.n_nodes + 1)), _FEWEST_MEMBERS)

    def _learn(
        self, rows: Rows, rules: RuleSet, rng: np.random.Generator, sizes: list[int] | None = None
    ) -> Fit:
        """The ensemble, or only teams of these `sizes`."""
        sizes = sizes or self._team_sizes(rows, rules)
        folds = rows.folds(_N_FOLDS, rng) or [(rows, rows.take(slice(0)))]
        if not self.exact and self.prior == "laplace" and self.combiner != "joint":
            fit = self._learn_as_published(rules, folds, len(sizes), rng)
        else:
            fit = self._learn_in_teams(rows, rules, folds, sizes, rng)
        if self.combiner == "joint":
            return fit
        weights, self.n_iter_ = combine(self.combiner, fit, rows, self.max_iter, self.tol, rng)
        return fit._replace(weights=weights)

    def _learn_as_published(
        self, rules: RuleSet, folds: _Folds, n: int, rng: np.random.Generator
    ) -> Fit:
        """Sample each member by Algorithm 2, and give it the smoothed counts of all rows."""
        members = map(WeightedGraph.uniform, self._relaxed_members(rules, n, rng))
        pairs = zip(members, cycle(folds))
        counted = self._on_threads(lambda pair: Counted.of(pair[0], *pair[1]), pairs)
        self.alpha_ = unless_auto(self.alpha) or best_strength(
            member.held_out() for member in counted
        )
        self.prior_alpha_ = unless_auto(self.prior_alpha) or 0.0
        fitted = self._on_threads(lambda member: member.estimate(self.alpha_), counted)
        pseudo_counts = [self.alpha_ * member.prior for member in counted]
        return Fit(fitted, np.full(n, 1 / n), pseudo_counts, np.arange(n))

    def _learn_in_teams(
        self, rows: Rows, rules: RuleSet, folds: _Folds, sizes: list[int], rng: np.random.Generator
    ) -> Fit:
        """Cluster the rows, build a member for each cluster, and fit them all by EM."""
        compiled = self._check_size(rules)
        model = MaxEnt(compiled.graph, rules.n_flags)
        teams, centre = self._start_teams(rows, folds, sizes, model, rng)
        places = [(t, i) for t, team in enumerate(teams) for i in range(team.size)]
        if self.exact:
            own_rows = (teams[t].sample_of(i, rng) for t, i in places)
            graphs = self._exact_members(compiled, own_rows, len(places), rng)
        else:
            graphs = self._relaxed_members(rules, len(places), rng)
        members = []
        for (t, i), graph in zip(places, graphs, strict=True):
            if self.prior == "laplace":
                prior: Any = laplace(graph)
            else:  # Exact members have one support, so the smallest circuit fits all their priors.
                prior = model if self.exact else MaxEnt(graph)
            members.append(Member(t, i, WeightedGraph.uniform(graph), prior, teams[t].thetas[i]))
        joint = JointEM(unless_auto(self.alpha), each=self._on_threads)
        with self._progress(range(self.max_iter), "EM steps", np.inf) as steps:
            fit, self.alpha_, self.n_iter_ = joint.fit(teams, members, centre, steps, self.tol)
        return fit

    def _check_size(self, rules: RuleSet) -> ExactRules:
        """The rules as members start from them; for relaxed ones, none if they are too large."""
        n = len(rules.features)
        limit = self._max_elements(max(_MOST_ELEMENTS if self.exact else _USUAL_ELEMENTS, n), n)
        automaton = rules.automaton(limit + n)
        compiled = automaton and ExactRules.of(automaton)
        if compiled and compiled.graph.n_elements <= limit:
            return compiled
        if self.exact:
            raise ValueError(
                f"The constraint's diagram has {rules.n_nodes:,} nodes, and a member that keeps "
                f"it needs more than max_elements={limit:,}. Raise max_elements, "
                "simplify the constraint, or relax it with "
                "exact=False."
            )
        return self._check_size(as_rules(None, rules.features))

    def _max_elements(self, auto: int, n_features: int = 0) -> int:
        limit = auto if isinstance(self.max_elements, str) else self.max_elements
        if limit < n_features:
            raise ValueError(
                f"max_elements must be at least the number of columns, {n_features:,}."
            )
        return limit

    def _start_teams(
        self, rows: Rows, folds: _Folds, sizes: list[int], model: MaxEnt, rng: np.random.Generator
    ) -> tuple[list[Team], np.ndarray]:
        """Choose `prior_alpha_`; return the teams and the smoothed means of all rows."""
        sums = self._on_threads(lambda fold: [column_sums(part) for part in fold], folds)
        uniform = model.uniform_means(seen_rates(rows, len(model.flags)))
        self.prior_alpha_ = unless_auto(self.prior_alpha) or best_strength(
            HeldOut.of_columns(seen, held, uniform) for seen, held in sums
        )
        centre = shrink(column_sums(rows), uniform, self.prior_alpha_)[0]
        theta = model.fit(centre)
        seeds = rng.spawn(len(sizes))

        def start(t: int) -> Team:
            fold = folds[t % len(folds)]
            own_sums = sums[t % len(folds)][0]
            own_centre = shrink(own_sums, uniform, self.prior_alpha_)[0]
            return start_team(model, fold, own_centre, theta, sizes[t], self.max_iter, seeds[t])

        return self._on_threads(start, range(len(sizes))), centre

    def _exact_members(
        self, rules: ExactRules, own_rows: Iterable[Rows], n: int, rng: np.random.Generator
    ) -> list[Graph]:
        bias = _USUAL_BIAS if self.vtree_bias == "auto" else self.vtree_bias
        limit = self._max_elements(max(_USUAL_ELEMENTS, rules.graph.n_elements * 11 // 10))
        fixed = rules, self.k, bias, limit
        pairs = zip(own_rows, rng.spawn(n), strict=True)
        return self._build((delayed(exact_member)(*fixed, *pair) for pair in pairs), n)

    def _relaxed_members(self, rules: RuleSet, n: int, rng: np.random.Generator) -> list[Graph]:
        limit = self._max_elements(max(_USUAL_ELEMENTS, len(rules.features)), len(rules.features))
        bias = None if self.vtree_bias == "auto" else self.vtree_bias
        fixed = rules, self.k, bias, limit
        seeds = rng.spawn(n)
        built = self._build((delayed(_relaxed_member)(*fixed, seed) for seed in seeds), n)
        if n_cut := sum(cut_short for _, cut_short in built):
            warn(
                f"{n_cut} of {len(built)} members spent the budget that max_elements="
                f"{limit:,} gives, and relaxed the rest of the constraint to true. "
                "Lower k or vtree_bias, raise max_elements, or use exact=True.",
                ModelChoiceWarning,
            )
        return [graph for graph, _ in built]

    def _build(self, calls: Iterable, n: int) -> list:
        """Members are built wherever joblib is told to, which may be other machines."""
        return Parallel(self.n_jobs, prefer="threads")(self._progress(calls, "members", n))

    def _on_threads(self, function: Callable, items: Iterable) -> list:
        """A local map. joblib polls for results, which is too slow for these short steps."""
        if (n := n_threads(self.n_jobs)) == 1:
            return list(map(function, items))
        with ThreadPoolExecutor(n) as threads:
            return list(threads.map(function, items))

    def _progress(self, items: Iterable, name: str, total: float) -> tqdm:
        return tqdm(items, name, total, disable=not self.verbose)

    def _keeps_constraint(self) -> bool:
        return self.exact


def _relaxed_member(
    rules: RuleSet, k: int, bias: float | None, max_elements: int, rng: np.random.Generator
) -> tuple[Graph, bool]:
    return sample_psdd(rules, random_vtree(len(rules.features), bias, rng), k, max_elements, rng)
