"""Cleaning tables in which some rows cannot be cleaned, and on several workers."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import sparse

from skpsdd import CircuitImputer, SamplePSDDEnsemble, TableDensity

pytestmark = pytest.mark.filterwarnings("error")
RULES = ["net + tax == gross", "tax >= 0"]


def bills(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["a", "b"], n), "net": rng.integers(20, 900, n) * 1.0})
    return X.assign(tax=X.net // 5).eval("gross = net + tax")


def imputer(**options):
    return CircuitImputer(TableDensity(n_estimators=2, constraint=RULES), random_state=0, **options)


@pytest.mark.parametrize("repair", [False, {"tax": np.inf}])
def test_a_row_that_cannot_be_cleaned_is_kept_as_it_is(repair):
    clean = bills(300)
    X = clean.assign(gross=clean.gross.mask(clean.index < 20))
    X.loc[7, "tax"] = -1
    with pytest.raises(ValueError, match="(?si)row 7 .*on_failure='keep'"):
        imputer(repair=repair).fit(clean).transform(X)
    with pytest.warns(UserWarning, match="(?s)1 of 300.*row 7 breaks tax >= 0.*left as they are"):
        result = imputer(repair=repair, on_failure="keep").fit(clean).transform(X)
    assert result.loc[[7]].equals(X.loc[[7]]) and result.drop(7).equals(clean.drop(7))


def test_a_fit_that_keeps_failures_learns_from_the_valid_rows():
    X = bills(300)
    X.loc[7, "tax"] = -1
    with pytest.warns(UserWarning, match="(?s)row 7 breaks.*dropped"):
        model = imputer(on_failure="keep").fit(X)
    assert model.estimator_.on_violation == "raise"


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("repair", [False, {0: np.inf, 1: np.inf}])
def test_bits_that_cannot_be_cleaned_are_kept(kind, repair):
    density = SamplePSDDEnsemble(n_estimators=2, constraint="exactly(1, x0, x1, x2)")
    model = CircuitImputer(density, repair=repair, on_failure="keep").fit(np.eye(3))
    X = np.array([[1, 0, np.nan], [1, 1, np.nan], [1, 0, 1]])
    with pytest.warns(UserWarning, match="(?s)row 1 breaks exactly.*left as they are"):
        result = sparse.csr_array(model.transform(kind(X))).toarray()
    np.testing.assert_equal(result, [[1, 0, 0], X[1], [1, 0, 0] if repair else X[2]])


@pytest.mark.parametrize("back_end", ["threading", "loky"])
def test_any_number_of_workers_gives_the_same_rows_and_errors(back_end):
    X = bills(6000)
    X["net"] = X.net.mask(X.index >= 600)
    X.loc[:299, "gross"] += 3
    X.loc[300:, "kind"] = X.kind.mask(X.index % 2 == 0)
    model = imputer(strategy="sample", repair={"tax": np.inf}).fit(X)
    alone = model.transform(X)
    assert not model.estimator_.violations(alone).any(axis=None) and alone.notna().all(axis=None)
    with parallel_config(back_end):
        assert model.set_params(n_jobs=2).transform(X).equals(alone)
        X.loc[5000, "tax"] = -1
        with pytest.raises(ValueError, match="Row 5000 cannot be repaired"):
            model.transform(X)


def test_dropped_rows_are_counted_by_rule_and_a_lost_class_is_named():
    X = bills(300)
    X.loc[:2, ["tax", "gross"]] = np.c_[[-1] * 3, X.net[:3] - 1]
    X.loc[100:161, ["kind", "gross"]] = "c", 0.004
    with pytest.warns(UserWarning, match="65 of 300 rows") as caught:
        TableDensity(n_estimators=1, constraint=RULES, on_violation="drop").fit(X)
    message = str(caught[0].message)
    assert "62 rows: net + tax == gross\n  3 rows: tax >= 0" in message
    assert "No row is left that has 'c' in 'kind', as 62 rows did." in message


def test_dropped_bits_are_counted_by_rule():
    X = np.array([[0, 0, 0]] * 5 + [[1, 0, 0]] * 2 + [[1, 1, 1]] * 9)
    model = SamplePSDDEnsemble(2, 2, constraint=["x0 -> x1", "!x2"], on_violation="drop")
    with pytest.warns(UserWarning, match="9 rows: !x2\n  2 rows: x0 -> x1"):
        model.fit(X)
