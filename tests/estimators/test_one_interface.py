"""What densities for bits and for tables, and the three languages, have in common."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest

from skpsdd import (
    CircuitClassifier,
    CircuitImputer,
    Constraint,
    SamplePSDDEnsemble,
    TableDensity,
    WeightedModel,
    exceptions,
)

from oracle import all_rows

RULES = ["a -> b", "atmost(1, b, c)"]
EVERY = pd.DataFrame(all_rows(3).astype(int), columns=list("abc"), index=range(10, 18))
BROKEN = pd.DataFrame({RULES[0]: EVERY.a > EVERY.b, RULES[1]: EVERY.b + EVERY.c > 1})
X = EVERY[~BROKEN.any(axis=1)].sample(200, replace=True, random_state=0)


@pytest.fixture(scope="module", params=[SamplePSDDEnsemble, TableDensity])
def model(request):
    return request.param(n_estimators=2, constraint=RULES, random_state=0).fit(X)


def test_violations_name_each_rule(model):
    assert model.violations(EVERY).equals(BROKEN)
    assert model.violations({"a": 1, "b": 0}).tolist() == [[True, False]]
    assert type(model)(n_estimators=1).fit(X.to_numpy()).violations([[0, 1, 1]]).shape == (1, 0)


def test_a_dict_is_a_row(model):
    row = pd.DataFrame({"a": [np.nan], "b": 1, "c": np.nan})
    assert model.score_samples({"b": 1, "a": None}) == pytest.approx(model.score_samples(row))
    with pytest.raises(ValueError, match="'?d'?"):
        model.score_samples({"d": 1})


def test_a_dict_is_an_event(model):
    expected = model.probability("a == 1 & b == 1", given="c == 0")
    assert model.probability({"a": 1, "b": 1}, given={"c": 0}) == pytest.approx(expected)
    assert model.probability({"a": [0, 1]}) == pytest.approx(1, abs=0.01)
    assert model.probability({}) == pytest.approx(1)


def test_a_dict_leaves_a_cell_that_may_not_apply_unobserved():
    table = pd.DataFrame({"kind": list("xy") * 50, "n": [np.nan, 3] * 50})
    fitted = TableDensity(n_estimators=1, empty="value").fit(table)
    left_out, empty = (fitted.score_samples({"kind": "y"} | n)[0] for n in ({}, {"n": None}))
    assert np.exp(left_out) == pytest.approx(fitted.probability({"kind": "y"}))
    assert empty < left_out - 2


def test_no_language_has_a_backward_arrow(model):
    coins = WeightedModel({"a": "bernoulli(0.5)", "b": "bernoulli(0.5)", "t": "normal(0, 1)"})
    for ask in (
        model.probability,
        coins.probability,
        lambda f: Constraint.from_formula(f, X.columns),
    ):
        with pytest.raises(ValueError, match="no arrow <-"):
            ask("a <- b")
        with pytest.raises(ValueError, match="Unknown function exacly. Did you mean exactly"):
            ask("exacly(1, a, b) + a > 0")
    with pytest.warns(exceptions.FormulaWarning, match="t <- t compares numbers"):
        assert coins.probability("t <- t") == pytest.approx(0.5, abs=0.01)


def test_warnings_have_classes_and_point_at_the_caller(model):
    dropping = type(model)(n_estimators=1, constraint=RULES, on_violation="drop")
    with pytest.warns(exceptions.RuleViolationWarning) as caught:
        dropping.fit(EVERY).score(EVERY)
    assert [warning.filename for warning in caught] == [__file__] * 2
    with pytest.warns(exceptions.WeightWarning):
        dropping.fit(X, sample_weight=np.r_[0.999, np.full(199, 1e-6)])
    assert all(
        issubclass(c, UserWarning) for _, c in inspect.getmembers(exceptions, inspect.isclass)
    )


@pytest.mark.parametrize("wrapper", [CircuitImputer, CircuitClassifier])
def test_a_stray_cell_that_changes_the_model_is_pointed_out(wrapper):
    stray = X.reset_index(drop=True)
    stray.loc[3, "a"] = 2
    with pytest.warns(exceptions.ModelChoiceWarning, match="binary but for 1 cell"):
        wrapper().fit(stray, X.c)
    with warnings.catch_warnings(action="error"):
        wrapper(TableDensity(n_estimators=1)).fit(stray, X.c)
        wrapper().fit(X.assign(a=np.arange(200) // 2), X.c)
