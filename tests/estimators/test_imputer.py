import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.utils import estimator_checks

from skpsdd import ChowLiuTree, CircuitImputer, FullyFactorized, SamplePSDDEnsemble, TableDensity

from oracle import agrees, all_rows, hide, joint, random_task

STRATEGIES = ["most_probable", "sample", "marginal"]
RULE = "exactly(1, x0, x1, x2)"
ONE_HOT = np.eye(3)[[0, 1, 1, 2, 2, 2]]


def small(constraint=None, **options):
    return SamplePSDDEnsemble(**{"n_estimators": 3, "constraint": constraint, **options})


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [
        CircuitImputer(small()),
        *(CircuitImputer(FullyFactorized(), strategy=s) for s in STRATEGIES[1:]),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_scikit_learn_checks_of_names(check):
    check("CircuitImputer", CircuitImputer(FullyFactorized()))


@pytest.mark.parametrize("seed", range(6))
def test_strategies_against_enumeration(seed):
    rng, rows = np.random.default_rng(seed), all_rows(6)
    formula, truth, X = random_task(6, 200, rng)
    hidden = hide(X, 0.4, rng)
    imputer = CircuitImputer(small(formula, n_estimators=1), random_state=0).fit(hidden)
    p = joint(imputer.estimator_)
    filled = {s: imputer.set_params(strategy=s).transform(hidden) for s in STRATEGIES}
    for row, best, drawn, mean in zip(hidden, *filled.values(), strict=True):
        given = p * agrees(rows, row)
        assert given[agrees(rows, best)] == pytest.approx([given.max()])
        assert (truth & agrees(rows, row))[agrees(rows, drawn)].tolist() == [True]
        assert mean == pytest.approx(given @ rows / given.sum())


def test_draws_follow_the_model_at_any_n_jobs():
    X = np.tile([0, np.nan, np.nan], (2 * 16_384, 1))
    imputer = CircuitImputer(small(RULE), strategy="sample", random_state=0).fit(ONE_HOT)
    drawn = imputer.transform(X)
    assert drawn.mean(axis=0) == pytest.approx(imputer.estimator_.marginals(X[:1])[0], abs=0.01)
    assert not np.array_equal(*np.split(drawn, 2))
    imputer.estimator_.set_params(n_jobs=2)
    assert (imputer.transform(X) == drawn).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.filterwarnings("ignore:.*cannot be read with binarize")
def test_observed_cells_come_back_unchanged(strategy, kind):
    X = hide(np.random.default_rng(0).integers(0, 9, (30, 4)), 0.3, np.random.default_rng(1))
    imputer = CircuitImputer(ChowLiuTree(binarize=4), strategy=strategy, random_state=0)
    expected, given = imputer.fit_transform(X), kind(X)
    filled = imputer.transform(given)
    assert sparse.issparse(filled) == sparse.issparse(given) and np.isnan(given.sum())
    assert (sparse.csr_array(filled).toarray() == expected).all()
    assert (expected == X)[~np.isnan(X)].all() and (expected[np.isnan(X)] <= 1).all()


def test_frames():
    X = pd.DataFrame({"a b": [True, False, None], "é": [False, None, True]}, [4, 2, 9])
    X = X.astype("boolean")
    imputer = CircuitImputer(small("`a b` ^ é"), random_state=0).set_output(transform="pandas")
    expected = pd.DataFrame([[1.0, 0], [0, 1], [0, 1]], X.index, X.columns, float)
    pd.testing.assert_frame_equal(imputer.fit_transform(X), expected)
    polars = pl.DataFrame({"a b": [1, 0, None], "é": [0, None, 1]})
    if not hasattr(SimpleImputer().fit(polars), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the names from this polars")
    assert (imputer.fit_transform(polars).to_numpy() == expected.to_numpy()).all()


def test_weights_decide():
    imputer, row = CircuitImputer(small(RULE), random_state=0), [[np.nan] * 3]
    assert imputer.fit(np.eye(3), sample_weight=[50, 1, 1]).transform(row).tolist() == [[1, 0, 0]]
    assert imputer.fit(np.eye(3), sample_weight=[1, 1, 50]).transform(row).tolist() == [[0, 0, 1]]


def test_errors_name_the_row_and_keep_the_model():
    imputer = CircuitImputer(small(RULE), random_state=0).fit(ONE_HOT)
    with pytest.raises(ValueError, match="(?s)row 1 breaks exactly.*probability 0"):
        imputer.transform([[1, 0, np.nan], [1, 1, np.nan]])
    with pytest.raises(ValueError, match="row 0 breaks"):
        imputer.fit([[1, 1, 0, 0]])
    assert imputer.transform([[0, 0, np.nan]]).tolist() == [[0, 0, 1]]


def test_with_drop_a_row_that_breaks_the_constraint_is_filled_from_the_prior():
    imputer = CircuitImputer(small(RULE, on_violation="drop"), strategy="marginal").fit(ONE_HOT)
    with pytest.warns(UserWarning, match="(?s)row 1 breaks.*Nothing is inferred"):
        filled = imputer.transform([[1, 0, np.nan], [1, 1, np.nan]])
    assert filled.ravel() == pytest.approx([1, 0, 0, 1, 1, imputer.estimator_.probability("x2")])


def test_rows_imputed_one_at_a_time_get_their_own_draws():
    imputer = CircuitImputer(FullyFactorized(), strategy="sample", random_state=0).fit(all_rows(7))
    drawn = [imputer.transform([[*row, np.nan]])[0, -1] for row in all_rows(6)]
    assert 0.25 < np.mean(drawn) < 0.75


@pytest.mark.parametrize("density", [FullyFactorized(), TableDensity(1, 1)])
def test_transform_changes_nothing_and_repeats_unless_it_has_a_stream(density):
    imputer = CircuitImputer(density, strategy="sample", random_state=0).fit(all_rows(7))
    before, row = pickle.dumps(imputer), np.full((1, 7), np.nan)
    assert len({imputer.transform(row).tobytes() for _ in range(5)}) == 1
    assert pickle.dumps(imputer) == before
    imputer.set_params(random_state=np.random.RandomState(0))
    assert len({imputer.transform(row).tobytes() for _ in range(5)}) > 1


def test_a_threshold_that_would_misread_the_filled_cells_is_named():
    with pytest.warns(UserWarning, match="cannot be read with binarize=50"):
        CircuitImputer(FullyFactorized(binarize=50)).fit([[20, 120]])


def test_saving():
    imputer = CircuitImputer(small(RULE), strategy="marginal", random_state=0).fit(ONE_HOT)
    saved, row = skops.io.dumps(imputer), [[0, np.nan, np.nan]]
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(name.count(".") == 1 for name in trusted)
    for copy in (pickle.loads(pickle.dumps(imputer)), skops.io.loads(saved, trusted=trusted)):
        assert (copy.transform(row) == imputer.transform(row)).all()
