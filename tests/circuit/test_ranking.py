"""top, against enumeration."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import ChowLiuTree, Constraint, FullyFactorized, LearnSPN, SamplePSDDEnsemble, Strudel

from oracle import all_rows

RULE = "exactly(2, x0..x4) & (x5 -> x6)"
MODELS = [
    FullyFactorized(),
    ChowLiuTree(),
    Strudel(random_state=0),
    LearnSPN(min_rows=30, random_state=0),
    SamplePSDDEnsemble(n_estimators=1, constraint=RULE, random_state=0),
    SamplePSDDEnsemble(n_estimators=12, constraint=RULE, random_state=0),
]


def rows(seed):
    rng, valid = np.random.default_rng(seed), all_rows(10)
    valid = valid[Constraint.from_formula(RULE, 10).check(valid)]
    return valid[rng.choice(len(valid), 300, p=rng.dirichlet(np.full(len(valid), 0.1)))]


@pytest.mark.parametrize("given", [None, {"x0": 1, "x9": 0}, "3*x1 + 2*x5 + x7 + x8 <= 2"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
@pytest.mark.filterwarnings("ignore::skpsdd.exceptions.RuleViolationWarning")
def test_the_best_rows_come_first(model, seed, given):
    model, world = model.fit(rows(seed)), all_rows(10)
    event = Constraint.from_formula("x0 & ~x9" if isinstance(given, dict) else given or "true", 10)
    scores = np.sort(model.score_samples(world[event.check(world)]))[::-1]
    for n in (1, 7, 2000):
        found = model.top(n, given)
        assert event.check(found).all() and len(np.unique(found, axis=0)) == len(found)
        assert model.score_samples(found) == pytest.approx(scores[scores > -np.inf][:n])


def test_a_frame_comes_back_and_n_is_checked():
    model = FullyFactorized().fit(pd.DataFrame({"a": [1, 1, 0], "b": [0, 0, 0]}))
    assert model.top(2).to_dict("list") == {"a": [1, 0], "b": [0, 0]}
    assert model.circuits_[0].top(1).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="n == 0"):
        model.top(0)
