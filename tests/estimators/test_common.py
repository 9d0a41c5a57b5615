"""What every density estimator promises."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError

from skpsdd import ChowLiuTree, FullyFactorized, LearnPSDD, LearnSPN, SamplePSDDEnsemble, Strudel

from conformance import assert_passes_checks
from oracle import all_rows, hide, joint, random_task

ESTIMATORS = [
    FullyFactorized(),
    ChowLiuTree(),
    LearnSPN(random_state=0),
    Strudel(random_state=0),
    Strudel(2, random_state=0),
    LearnPSDD(random_state=0),
    SamplePSDDEnsemble(n_estimators=4, random_state=0),
]
PUBLISHED = [
    SamplePSDDEnsemble(3, 3, None, combiner, exact=False, prior="laplace", random_state=0)
    for combiner in ("uniform", "likelihood", "em", "stacking", "bmc")
]
X = random_task(6, 200, np.random.default_rng(3))[2]
each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def scores(estimator, X, **fit):
    return clone(estimator).fit(X, **fit).score_samples(all_rows(6))


@pytest.mark.parametrize("estimator", ESTIMATORS + PUBLISHED, ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(estimator):
    assert_passes_checks(estimator, at_least=45)


@pytest.mark.parametrize("estimator", ESTIMATORS + PUBLISHED, ids=repr)
def test_pickling_refitting_and_weights_keep_the_scores(estimator):
    model = clone(estimator).fit(X)
    expected = model.score_samples(all_rows(6))
    assert np.exp(expected) == pytest.approx(joint(model))
    assert np.exp(expected).sum() == pytest.approx(1)
    assert (pickle.loads(pickle.dumps(model)).score_samples(all_rows(6)) == expected).all()
    assert (model.fit(1 - X[:9, :4]).fit(X).score_samples(all_rows(6)) == expected).all()
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    weighted = scores(estimator, np.r_[distinct[::-1], [[1] * 6]], sample_weight=[*counts[::-1], 0])
    assert weighted == pytest.approx(expected)


NAMES = ["a b", "crème", "x&y", "not", "1", "`"]
FORMS = {
    "bool": lambda X: X.astype(bool),
    "float32": lambda X: np.asfortranarray(X, np.float32),
    "list": lambda X: X.tolist(),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int8").astype({"1": "boolean"}),
    "category": lambda X: pd.DataFrame(X, columns=NAMES).astype("category"),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row").cast({"1": pl.Boolean}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_same_model(form):
    model = clone(ESTIMATORS[-1]).fit(FORMS[form](X))
    assert (model.score_samples(FORMS[form](all_rows(6))) == scores(ESTIMATORS[-1], X)).all()
    drawn = model.sample(2)
    assert list(getattr(drawn, "columns", NAMES)) == NAMES
    assert hasattr(drawn, "columns") == hasattr(FORMS[form](X), "columns")


def test_every_kind_of_missing_value_is_the_same():
    partial = hide(X, 0.2, np.random.default_rng(0))
    expected = FullyFactorized().fit(partial).score_samples(partial)
    nones = np.where(np.isnan(partial), None, X)
    frame = pd.DataFrame(partial, columns=NAMES)
    tables = [nones.tolist(), frame.astype("boolean"), frame.astype("Int64").astype(object)]
    tables += [pl.DataFrame(nones.tolist(), schema=NAMES, orient="row"), sparse.csr_array(partial)]
    for table in tables:
        assert (FullyFactorized().fit(table).score_samples(table) == expected).all()


def test_other_values_follow_binarize():
    counts = np.array([[0, 3], [1, 0.5]])
    with pytest.warns(DataConversionWarning, match="'x1' has 3 in row 0"):
        warned = FullyFactorized().fit(counts)
    assert warned.probability("x1") == pytest.approx(2.5 / 3)
    with warnings.catch_warnings(action="error"):
        assert FullyFactorized(binarize=0.7).fit(counts).probability("x1") == pytest.approx(0.5)
    for strict in (FullyFactorized(binarize=None), SamplePSDDEnsemble(constraint="x0 | x1")):
        with pytest.raises(ValueError, match="non-binary values: 'x1' has 3"):
            strict.fit(counts)


def test_text_is_refused_with_its_column():
    table = {"paid": [0, 1], "plan": ["Pro", "Free"]}
    for frame in (pd.DataFrame(table), pl.DataFrame(table)):
        with pytest.raises(ValueError, match="(?s)text in 'plan'.*One-hot encode"):
            FullyFactorized().fit(frame)


@each
def test_weights_up_to_the_limit(estimator):
    log_p = scores(estimator, X, sample_weight=np.full(len(X), 1e50))
    assert np.isfinite(log_p).all()
    assert np.exp(log_p).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="weight is past the limit"):
        scores(estimator, X, sample_weight=np.full(len(X), 1e51))


@pytest.mark.parametrize("kind", [ChowLiuTree, LearnSPN, Strudel, LearnPSDD])
def test_too_many_columns_to_pair(kind):
    with pytest.raises(ValueError, match="at most 10,000"):
        kind().fit(np.random.default_rng(0).integers(2, size=(300, 10_001)))


@each
def test_a_failed_fit_leaves_the_earlier_model(estimator):
    model = clone(estimator)
    with pytest.raises(ValueError, match="infinity"):
        model.fit([[np.inf, 0]])
    with pytest.raises(NotFittedError):
        model.sample()
    expected = model.fit(X).score_samples(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(pd.DataFrame({"a": [np.inf]}))
    assert (model.score_samples(X) == expected).all()


@each
@pytest.mark.parametrize("X", [[[1]], [[0, 1]], [[np.nan, np.nan]], [[1, np.nan], [0, np.nan]]])
def test_the_least_data_leave_no_row_impossible(estimator, X):
    p = joint(clone(estimator).fit(X))
    assert p.min() > 0
    assert p.sum() == pytest.approx(1)
