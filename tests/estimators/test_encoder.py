import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from skpsdd import RankingEncoder, SamplePSDDEnsemble

from oracle import agrees


def test_column_is_item_times_m_plus_place():
    orders = np.array(list(itertools.permutations(range(4))))
    expected = np.zeros((24, 16))
    np.put_along_axis(expected, orders * 4 + np.arange(4), 1, axis=1)
    encoder = RankingEncoder()
    np.testing.assert_array_equal(encoder.fit_transform(orders), expected)
    np.testing.assert_array_equal(encoder.inverse_transform(expected), orders, strict=True)
    assert encoder.constraint_.count() == 24 and encoder.constraint_.check(expected).all()
    assert encoder.get_feature_names_out()[[0, 7]].tolist() == ["item0_1", "item1_4"]


def test_top():
    encoder = RankingEncoder(2).fit([list("dcba")])
    bits = encoder.transform([list("dbca"), {"a", "c"}, ["c"]])
    np.testing.assert_array_equal(bits, [[0, 1, 0, 1], [1, 0, 1, 0], [np.nan, np.nan, 1, np.nan]])
    assert encoder.inverse_transform(bits).tolist() == [["b", "d"], ["a", "c"], ["c", None]]
    assert encoder.constraint_.count() == 6 and encoder.constraint_.features == list("abcd")


@pytest.mark.parametrize("top", [None, 1, 2, 4, 5])
def test_a_partial_ballot_agrees_with_just_the_rankings_that_extend_it(top):
    rng, orders = np.random.default_rng(0), np.array(list(itertools.permutations(range(5))))
    encoder = RankingEncoder(top)
    complete = encoder.fit_transform(orders)
    for order in rng.choice(orders, 50):
        ballot, extends = [], np.ones(len(orders), bool)
        for places in np.split(np.arange(5), np.flatnonzero(rng.random(4) < 0.6) + 1):
            if rng.random() < 0.3:
                ballot += [None] * len(places)
            else:
                ballot.append(set(order[places]))
                extends &= np.isin(orders[:, places], order[places]).all(axis=1)
        (row,) = encoder.transform([ballot])
        expected = {bits.tobytes() for bits in complete[extends]}
        allowed = {bits.tobytes() for bits in complete[agrees(complete, row)]}
        # Top bits cannot say how an unknown place and a tie across the cut share the rest.
        assert allowed >= expected if top and None in ballot[:top] else allowed == expected
        assert (np.isnan(row) == (np.ptp(complete[extends], axis=0) > 0)).all()


@pytest.mark.parametrize("items", [(3, 1, 2), ("c", "a", "b")])
def test_every_kind_of_table_gives_the_same_bits(items):
    padded = [list(items), [items[1], None, None]]
    frame = pd.DataFrame(padded, columns=["first", "second", "third"])
    expected = RankingEncoder().fit(padded)
    for X in [
        [items, items[1:2]],
        [items, [items[1], "", np.nan, None]],
        pd.Series([items, items[1:2]], index=[5, 6]),
        frame,
        frame.convert_dtypes(),
        frame.astype("category"),
        frame.to_numpy(),
        pl.DataFrame(padded, orient="row"),
    ]:
        encoder = RankingEncoder()
        np.testing.assert_array_equal(encoder.fit_transform(X), expected.transform(padded))
        assert list(encoder.get_feature_names_out()) == list(expected.get_feature_names_out())


def test_frames_keep_their_index_and_are_matched_by_name():
    X = pd.DataFrame({"first": ["a b", "é"], "second": ["é", "a b"]}, index=[7, 3])
    encoder = RankingEncoder().set_output(transform="pandas")
    bits = encoder.fit_transform(X)
    assert list(bits.index) == [7, 3] and list(bits) == ["a b_1", "a b_2", "é_1", "é_2"]
    assert (encoder.inverse_transform(bits.iloc[:, ::-1]) == X.to_numpy()).all()
    assert encoder.transform(X.iloc[:1]).shape == (1, 4)
    with pytest.raises(ValueError, match="same order"):
        encoder.transform(X.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, [], "at least one ranking"),
        ({}, "abc", "at least one ranking"),
        ({}, ["tea", "milk"], "Row 0 must be a list"),
        ({}, [[None]], "at least one item"),
        ({}, [[1, 2], [2, 2]], "Row 1 ranks 2 twice"),
        ({}, [[1, None, 2]], "Row 0 has 2 at place 3"),
        ({}, [[1], [{}]], "Row 1: An item must be"),
        ({}, [range(501)], "limit of 500"),
        ({"items": [1, 2]}, [[1], [3]], "Row 1 has the unknown item 3"),
        ({"items": [1, 1]}, [[1]], "these repeat"),
        ({"top": 3}, [[1, 2]], "more than the 2 items"),
        ({"places": 3}, [[1, 2]], "more than the 2 items"),
        ({"top": 1, "places": 1}, [[1, 2]], "not both"),
        ({}, [{"a": 1.5, "b": 1.5, "c": 2}], "neither a place nor the mean"),
    ],
)
def test_a_refused_fit_keeps_the_earlier_one(options, X, message):
    encoder = RankingEncoder().fit([["x", "y"]]).set_params(**options)
    with pytest.raises(ValueError, match=message):
        encoder.fit(X)
    assert encoder.items_.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("top", "row"), [(None, [1, 1, 0, 0]), (None, [0, 0, 0, 1]), (1, [1, 1]), (1, [0, 0])]
)
def test_bits_that_are_no_ranking_are_refused(top, row):
    with pytest.raises(ValueError, match="Row 0 is not a ranking"):
        RankingEncoder(top).fit([[1, 2]]).inverse_transform([row])


def test_constraint_follows_a_refit_and_saving():
    encoder = RankingEncoder()
    with pytest.raises(NotFittedError):
        _ = encoder.constraint_
    assert encoder.fit([[1, 2]]).constraint_.count() == 2
    assert encoder.fit([list("abc")]).constraint_.count() == 6
    for copy in [
        pickle.loads(pickle.dumps(encoder)),
        skops.io.loads(skops.io.dumps(encoder), trusted=["skpsdd.RankingEncoder"]),
    ]:
        assert copy.constraint_.count() == 6
        assert copy.inverse_transform(copy.transform([["c", "a"]])).tolist() == [list("cab")]


def test_ranks_by_item_equal_the_lists():
    ranks = pd.DataFrame(
        [[2, 3, 1], [None, 1, None], [1, 1, 3], [1, 1, 2], [3, None, 1]], columns=list("abc")
    )
    lists = [list("cab"), ["b"], [{"a", "b"}, "c"], [{"a", "b"}, "c"], ["c", None, "a"]]
    encoder = RankingEncoder().fit(lists)
    np.testing.assert_array_equal(
        encoder.transform(ranks.to_dict("records")), encoder.transform(lists)
    )
    for rank in (0, 1.5, "first"):
        with pytest.raises(ValueError, match="Row 0 gives 'a' the rank"):
            encoder.transform([{"a": rank}])


@pytest.mark.filterwarnings("error")
def test_stray_spaces_make_no_items_and_a_list_may_follow_a_frame():
    encoder = RankingEncoder().fit(pd.DataFrame({"1st": ["tea ", "milk"], "2nd": [" ", "tea"]}))
    assert encoder.items_.tolist() == ["milk", "tea"]
    assert encoder.transform([["tea"]]).tolist() == [[0, 1, 1, 0]]


def test_before_holds_for_just_those_rankings():
    orders = list(itertools.permutations(["a b", "é", "`", 7]))
    encoder = RankingEncoder().fit(orders)
    holds = encoder.before("é", 7).check(encoder.transform(orders))
    assert holds.tolist() == [order.index("é") < order.index(7) for order in orders]
    with pytest.raises(ValueError, match="'z' is not one of the items"):
        encoder.before("z", 7)
    with pytest.raises(ValueError, match="With top"):
        RankingEncoder(2).fit(orders).before("é", 7)


def test_too_many_items_are_listed_and_do_not_stop_a_notebook():
    encoder = RankingEncoder().fit([range(16)])
    assert "RankingEncoder" in encoder._repr_html_()
    with pytest.raises(ValueError, match="16x16 permutation.*The items are 0, 1, 2"):
        _ = encoder.constraint_


@pytest.mark.parametrize("method", ["min", "dense", "average", "max"])
def test_tied_ranks_in_each_of_pandas_ways(method):
    scores = pd.DataFrame(list(itertools.product(range(3), repeat=5)), columns=list("abcde"))
    lists = [[set(row.index[row == value]) for value in range(3)] for _, row in scores.iterrows()]
    ranks = scores.rank(axis=1, method=method).to_dict("records")
    expected = RankingEncoder().fit_transform(lists)
    np.testing.assert_array_equal(RankingEncoder().fit_transform(ranks), expected)


def test_mean_ranks_of_a_partial_ballot_and_high_ranks():
    encoder = RankingEncoder(items=list("abcde")).fit([[]])
    np.testing.assert_array_equal(
        encoder.transform([dict.fromkeys("abc", 2), {"a": 1.5, "b": 1.5, "e": 4}]),
        encoder.transform([[set("abc")], [set("ab"), None, "e"]]),
    )
    bits = RankingEncoder(3).fit_transform([{item: 600 - item for item in range(600)}])
    assert np.flatnonzero(bits).tolist() == [597, 598, 599]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("lists", [[list("cab"), ["b"], None], [list("cab"), list("bca")]])
def test_a_lone_column_of_lists_holds_rankings(library, lists):
    encoder = RankingEncoder()
    expected = encoder.fit_transform([ranking or [] for ranking in lists])
    assert encoder.n_features_in_ == 3
    np.testing.assert_array_equal(encoder.fit_transform(library.DataFrame({"v": lists})), expected)
    assert encoder.n_features_in_ == 1 and encoder.feature_names_in_.tolist() == ["v"]


@pytest.mark.parametrize("places", [1, 3, 5])
def test_places_are_the_first_columns_of_each_item(places):
    orders = np.array(list(itertools.permutations(range(5))))
    ballots = [*orders, [2], [2, None, 4], [0, {1, 3, 4}], [{0, 1, 2, 3}], []]
    encoder = RankingEncoder(places=places)
    bits = encoder.fit_transform(ballots)
    full = RankingEncoder().fit_transform(ballots).reshape(-1, 5, 5)
    np.testing.assert_array_equal(bits, full[:, :, :places].reshape(len(bits), -1))
    assert encoder.constraint_.check(bits).all()
    assert encoder.constraint_.count() == len(np.unique(orders[:, :places], axis=0))
    assert (encoder.inverse_transform(bits[:120]) == orders[:, :places]).all()
    assert encoder.get_feature_names_out()[places] == "item1_1"
    wins = [1 in o[:places] and o.index(1) < o.index(3) for o in orders.tolist()]
    assert encoder.before(1, 3).check(bits[:120]).tolist() == wins


def test_places_take_hundreds_of_items():
    encoder = RankingEncoder(places=2, items=range(600)).fit([[]])
    assert encoder.constraint_.count() == 600 * 599 and encoder.constraint_.n_nodes < 10 * 600
    model = SamplePSDDEnsemble(n_estimators=2, constraint=encoder.constraint_, random_state=0)
    model.fit(encoder.transform([[599, 7, 3]] * 30 + [[5, 6]] * 10))
    assert encoder.inverse_transform(model.most_probable(encoder.transform([[]]))).tolist() == [
        [599, 7]
    ]
    with pytest.raises(ValueError, match="Row 0 is not a ranking"):
        encoder.inverse_transform([np.arange(1200) < 2])


class TakesAnyMatrix(RankingEncoder):
    """The checks pass matrices of any numbers. They are read as scores of the columns."""

    def fit(self, X, y=None):
        return super().fit(self._as_rankings(X), y)

    def transform(self, X):
        return super().transform(self._as_rankings(X))

    def _as_rankings(self, X):
        if sparse.issparse(X):
            return X
        table = np.asarray(X)
        if table.ndim != 2 or table.dtype.kind not in "iuf" or not table.size:
            return X
        return np.argsort(table, axis=1, kind="stable")

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks([TakesAnyMatrix(), TakesAnyMatrix(places=1)])
def test_scikit_learn_checks(estimator, check):
    if check.func is not estimator_checks.check_transformer_general:
        check(estimator)
        return
    # Ballots differ in length, so the last of this check's demands does not apply.
    with pytest.raises(AssertionError, match="when the number of features in transform"):
        check(estimator)
