import functools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from skpsdd import Circuit, FullyFactorized, LearnSPN, SamplePSDDEnsemble
from skpsdd.circuit.queries import completion, conditioning, events
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.parameters.counts import estimate

from oracle import agrees, all_rows, as_weighted, compiled, hide, joint, random_formula, random_task

N = 7
ROWS = all_rows(N)
KINDS = ["exact", "relaxed", "mixture", "spn"]
cases = pytest.mark.parametrize(("kind", "seed"), [(k, seed) for k in KINDS for seed in range(6)])


@functools.cache
def case(kind, seed):
    """A model or a circuit with random weights, its joint table, and rows with NaN."""
    rng = np.random.default_rng(seed)
    formula, _, X = random_task(N, 400, rng)
    model = LearnSPN(random_state=seed)
    if kind != "spn":
        options = {"constraint": formula, "exact": kind != "relaxed", "random_state": seed}
        model = SamplePSDDEnsemble(4, 6 if kind == "mixture" else 1, None, **options)
    model.fit(X)
    graphs = [as_weighted(circuit).graph for circuit in model.circuits_]
    model.circuits_ = [Circuit(estimate(g, rng.gamma(1, size=len(g.prime)))) for g in graphs]
    model = model if kind == "mixture" else model.circuits_[0]
    return model, joint(model), hide(X[:40], 0.6, rng)


@cases
@pytest.mark.filterwarnings("ignore:.*break the constraint")
def test_scores(kind, seed):
    model, p, partial = case(kind, seed)
    # More than one block of the bit kernel, and a ragged last one.
    assert np.exp(model.score_samples(np.tile(ROWS, (9, 1))[:-5])) == pytest.approx(
        np.tile(p, 9)[:-5], rel=1e-9, abs=0
    )
    mixed = np.vstack([partial, ROWS[:5], np.full((1, N), np.nan)])
    expected = [p[agrees(ROWS, row)].sum() for row in mixed]
    assert np.exp(model.score_samples(mixed)) == pytest.approx(expected, rel=1e-9, abs=0)


@cases
def test_marginals(kind, seed):
    model, p, partial = case(kind, seed)
    expected = [np.average(ROWS, axis=0, weights=p * agrees(ROWS, row)) for row in partial]
    assert model.marginals(partial) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("kind", KINDS)
def test_most_probable(kind):
    ratios = []
    for seed in range(6):
        model, p, partial = case(kind, seed)
        for row, best in zip(partial, model.most_probable(partial), strict=True):
            assert agrees(best[None], row)[0]
            ratios.append(p[agrees(ROWS, best)][0] / p[agrees(ROWS, row)].max())
    assert min(ratios) > (1 - 1e-9 if kind in ("exact", "relaxed") else 0)
    assert np.mean(ratios) > 0.97


@cases
def test_probability(kind, seed):
    model, p, partial = case(kind, seed)
    rng = np.random.default_rng(seed)
    for row in partial[:5]:
        (event, a), (condition, b) = random_formula(N, rng), random_formula(N, rng)
        assert model.probability(event) == pytest.approx(p[a].sum())
        seen = agrees(ROWS, row)
        assert model.probability(event, row) == pytest.approx(p[a & seen].sum() / p[seen].sum())
        if p[b].any():
            assert model.probability(event, condition) == pytest.approx(p[a & b].sum() / p[b].sum())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", ["nothing", "row", "formula"])
def test_samples_fit_the_distribution(kind, given):
    model, p, partial = case(kind, 1)
    row = max(partial[~np.isnan(partial).all(axis=1)], key=lambda row: np.isnan(row).sum())
    given, allowed = {
        "nothing": (None, True),
        "row": (row, agrees(ROWS, row)),
        "formula": ("x0 ^ x3 | x5", (ROWS[:, 0] ^ ROWS[:, 3] | ROWS[:, 5]) == 1),
    }[given]
    drawn = model.sample(50_000, random_state=0, given=given)
    counts = np.bincount(drawn @ 2 ** np.arange(N)[::-1], minlength=len(p))
    expected = 50_000 * p * allowed / (p * allowed).sum()
    assert not counts[expected == 0].any()
    common = expected > 5
    assert common.sum() > 2
    statistic = np.sum((counts - expected)[common] ** 2 / expected[common])
    assert chi2.sf(statistic, common.sum() - 1) > 1e-3
    assert (drawn == model.sample(50_000, random_state=0, given=given)).all()


def test_nothing_underflows_at_2000_columns():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20, 2000))
    model = FullyFactorized().fit(X)
    p = (X.sum(axis=0) + 0.5) / 21
    partial = hide(X[:3], 0.1, rng)
    terms = np.log(np.where(X[:3], p, 1 - p))
    assert model.score_samples(X[:3]) == pytest.approx(terms.sum(axis=1))
    assert model.score_samples(partial) == pytest.approx((terms * (partial == partial)).sum(axis=1))
    assert model.marginals(partial) == pytest.approx(np.where(np.isnan(partial), p, partial))
    hidden = np.flatnonzero(np.isnan(partial[0]))
    assert (model.most_probable(partial)[0, hidden] == (p[hidden] > 0.5))[p[hidden] != 0.5].all()
    assert model.probability(f"x{hidden[0]}", partial[0]) == pytest.approx(p[hidden[0]])
    assert agrees(model.sample(3, 0, given=partial[0]), partial[0]).all()


def test_an_event_with_countless_paths_is_answered():
    model = FullyFactorized().fit(np.eye(200)[:3])
    p = (np.eye(200)[:3].sum(axis=0) + 0.5) / 4
    parity = " ^ ".join(f"x{j}" for j in range(200))
    assert model.probability(parity) == pytest.approx((1 - np.prod(1 - 2 * p)) / 2)


def test_an_intractable_event_is_refused(monkeypatch):
    monkeypatch.setattr(conditioning, "MAX_ELEMENTS", 2**12)
    model = FullyFactorized().fit(np.eye(60))
    with pytest.raises(ValueError, match="too complex to answer exactly"):
        model.probability(" | ".join(f"x{j} & x{j + 30}" for j in range(30)))


def test_impossible_evidence_names_the_row():
    model = SamplePSDDEnsemble(n_estimators=2, constraint="x0 ^ x1").fit([[0, 1, 1]])
    X = [[0, 1, np.nan], [1, 1, np.nan]]
    for query in (model.marginals, model.most_probable):
        with pytest.raises(ValueError, match=r"(?s)row 1 breaks x0 \^ x1.*probability 0"):
            query(X)
    for query in (model.circuits_[0].marginals, model.circuits_[0].most_probable):
        with pytest.raises(ValueError, match="Row 1 has probability 0"):
            query(X)
    for given in (X[1], "x0 & x1"):
        with pytest.raises(ValueError, match="probability 0"):
            model.sample(given=given)
        with pytest.raises(ValueError, match="probability 0"):
            model.probability("x2", given)


def test_a_condition_can_name_its_columns():
    frame = pd.DataFrame({"a b": [1, 1, 0], "c": [1, 1, 0]})
    model = SamplePSDDEnsemble(n_estimators=2, constraint="`a b` -> c").fit(frame)
    for given in ({"a b": 1}, pd.Series({"c": pd.NA, "a b": 1}), "`a b`", [1, None]):
        assert model.probability("c", given) == pytest.approx(1)
    with pytest.raises(ValueError, match="Unknown name d"):
        model.probability("c", {"d": 1})


def test_a_condition_can_use_labels_that_are_not_strings():
    model = FullyFactorized().fit(pd.DataFrame(all_rows(3), columns=[1, 2, 3]))
    for given in ({3: 1}, pd.Series({3: 1, 2: np.nan, 1: np.nan})):
        assert [model.probability(f"x{j}", given) for j in range(3)] == pytest.approx([0.5, 0.5, 1])


def test_only_a_row_as_a_condition_is_binarized():
    model = FullyFactorized(binarize=50).fit(all_rows(2) * 100 + 20)
    for given in ({"x0": 1}, [120, np.nan]):
        assert model.probability("x0", given) == pytest.approx(1)


@cases
@pytest.mark.parametrize("scale", [1, 1e-50])  # The second underflows, and so goes to log space.
def test_a_weight_on_each_literal(kind, seed, scale):
    model, p, _ = case(kind, seed)
    mixture, rng = model._mixture(), np.random.default_rng(seed)
    evidence = rng.random((20, N, 2))
    evidence[:, 0] = np.eye(2)[ROWS[p.argmax(), 0]]
    weighted = p * evidence[:, np.arange(N), ROWS].prod(axis=2)
    posterior = weighted / weighted.sum(axis=1, keepdims=True)
    evidence *= scale
    expected = np.log(weighted.sum(axis=1)) + N * np.log(scale)
    assert log_likelihood(mixture, evidence) == pytest.approx(expected)
    assert marginals(mixture, evidence) == pytest.approx(posterior @ ROWS)

    places = 2 ** np.arange(N)[::-1]
    found = posterior[np.arange(20), completion.most_probable(mixture, evidence) @ places]
    slack = 1e-9 if kind in ("exact", "relaxed") else 0.5
    assert (found >= (1 - slack) * posterior.max(axis=1)).all()
    drawn = np.bincount(completion.sample(mixture, evidence[:1], rng, 20_000) @ places, None, 2**N)
    assert not drawn[posterior[0] == 0].any()
    assert drawn / 20_000 == pytest.approx(posterior[0], abs=0.015)


@cases
def test_a_forced_cell_has_a_marginal_of_exactly_0_or_1(kind, seed):
    model, p, partial = case(kind, seed)
    for row, found in zip(partial, model.marginals(partial), strict=True):
        possible = ROWS[agrees(ROWS, row) & (p > 0)]
        forced = possible.min(axis=0) == possible.max(axis=0)
        assert (found[forced] == possible[0, forced]).all()


@cases
@pytest.mark.parametrize("max_cases", [0, 256])
def test_an_event_has_one_probability_by_its_paths_and_by_a_product(
    kind, seed, max_cases, monkeypatch
):
    monkeypatch.setattr(events, "_MAX_CASES", max_cases)
    monkeypatch.setattr(conditioning, "_FEW_NODES", 0)  # So that it follows each member's order.
    model, p, partial = case(kind, seed)
    for row in partial[:3]:
        formula, truth = random_formula(N, np.random.default_rng([seed, np.isnan(row).sum()]))
        cells = np.nan_to_num(row, nan=-1).astype(np.int8)[None]
        found = events.log_mass(model._mixture(), compiled(formula, N), cells)
        assert np.exp(found) == pytest.approx(p[truth & agrees(ROWS, row)].sum())
