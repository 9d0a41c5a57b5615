import re
from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest

from skpsdd import Constraint, RankingEncoder
from skpsdd.datasets import load_preflib

from oracle import SHARED, needs_shared

VOTE = """# TITLE: Drinks
# NUMBER ALTERNATIVES: 3
# NUMBER VOTERS: 60
# ALTERNATIVE NAME 1: tea: green
# ALTERNATIVE NAME 2: café
# ALTERNATIVE NAME 3: milk
30: 3,1,2
20: 2
10: {1,2},3
"""


@pytest.fixture
def load(tmp_path):
    def load(content=VOTE, **options):
        (tmp_path / "a.toi").write_bytes(content.encode("utf-8", "surrogateescape"))
        return load_preflib(tmp_path / "a.toi", **options)

    return load


def tally(rows):
    return Counter("".join("?" if np.isnan(x) else str(int(x)) for x in row) for row in rows)


@pytest.mark.parametrize(
    ("options", "expected", "constraint"),
    [
        ({}, {"010001100": 30, "0??1000??": 20, "??0??0001": 10}, "permutation(x0..x8)"),
        ({"partial": False}, {"010001100": 30}, "permutation(x0..x8)"),
        ({"top": 2}, {"101": 30, "?1?": 20, "110": 10}, "exactly(2, x0..x2)"),
        ({"top": 1, "partial": False}, {"001": 30}, "exactly(1, x0..x2)"),
    ],
)
def test_rows(load, options, expected, constraint):
    vote = load(**options)
    assert tally(vote.data) == expected and vote.constraint == constraint
    assert vote.encoder.items_.tolist() == ["tea: green", "café", "milk"]


def test_rows_are_shuffled_reproducibly(load):
    assert len(tally(load().data[:20])) == 3
    np.testing.assert_array_equal(load().data, load().data)
    assert not np.array_equal(load().data, load(random_state=1).data, equal_nan=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", " \r\n\r\n"),
        ("# T", "\ufeff# T"),
        (",", " , "),
        (" ", "\xa0"),
        ("20: 2", "20:{2}\n0: 1,2,3"),
    ],
)
def test_dialects(load, old, new):
    vote, plain = load(VOTE.replace(old, new)), load()
    assert tally(vote.data) == tally(plain.data)
    assert list(vote.encoder.items_) == list(plain.encoder.items_)


def test_alternatives_with_no_name_the_same_name_or_the_number_0(load):
    header = "# NUMBER ALTERNATIVES: 3\n# ALTERNATIVE NAME 0: a\n# ALTERNATIVE NAME 1: a\n"
    vote = load(header + "1: 2,0,1")
    assert vote.encoder.inverse_transform(vote.data).tolist() == [[2, "a (0)", "a (1)"]]


@pytest.mark.parametrize("seed", range(20))
def test_random_files(load, seed):
    rng = np.random.default_rng(seed)
    m = rng.integers(1, 7)
    lines, ballots = [f"# NUMBER ALTERNATIVES: {m}"], []
    for count in rng.integers(1, 4, 6):
        ranked = rng.permutation(m)[: rng.integers(1, m + 1)] + 1
        order = [set(part.tolist()) for part in np.array_split(ranked, rng.integers(1, m + 1))]
        places = [str(tied if len(tied) > 1 else min(tied)) for tied in order if tied]
        lines.append(f"{count}: {','.join(places)}")
        ballots += [order] * count
    expected = RankingEncoder(items=range(1, m + 1)).fit_transform(ballots)
    assert tally(load("\n".join(lines)).data) == tally(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (VOTE, "3\n1,tea", "line 1: Expected a PrefLib header.*before 2022"),
        (VOTE, "", "has no ballot"),
        ("ES: 3", "ES: 2", "line 7: .*names alternative 3, but declares 2"),
        ("ES: 3", "ES: 99999999999", "line 7: .*from 1 to 20,000 alternatives"),
        ("café", "caf\udce9", "(?s)line 5: .*not UTF-8"),
        ("20: 2", "20, 2", "line 8: Expected a count"),
        ("20: 2", "-20: 2", "line 8: Expected a count"),
        ("20: 2", "20: 4", "line 8: Alternative 4 is not among the 3"),
        ("20: 2", "20: 2,2", "line 8: .*ranked twice"),
        ("20: 2", "20000000000: 2", "past the limit"),
        ("{1,2}", "{1,2", "line 9: The braces"),
        ("{1,2}", "1,2}", "line 9: The braces"),
        ("{1,2}", "{1,{2}}", "line 9: The braces"),
    ],
)
def test_errors(load, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(VOTE.replace(old, new))


def test_a_file_cut_short_warns(load):
    with pytest.warns(UserWarning, match="declares 60 voters, but has 50"):
        load(VOTE.partition("10:")[0])


def test_places(load):
    vote = load(places=2)
    assert tally(vote.data) == {"010010": 30, "0?100?": 20, "????00": 10}
    rule = Constraint.from_formula(vote.constraint, 6)
    assert rule.count() == 6 and rule.check(vote.data).all()
    assert tally(load(places=1, partial=False).data) == {"001": 30, "010": 20}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"top": 1}, {"top": 3}, {"places": 2}])
@pytest.mark.parametrize("ballot", ["4,2", "1,{3,5},2", "5,4,3,2,1", "3"])
def test_unranked_items_may_stand_anywhere(load, ballot, options):
    content = f"# NUMBER ALTERNATIVES: 5\n1: {ballot}"
    vote = load(content, unranked="unknown", **options)
    ties = [re.findall(r"\d", tied) for tied in re.findall(r"{.*}|\d", ballot)]
    pairs = [(int(a), int(b)) for above, below in pairwise(ties) for a in above for b in below]
    orders = [
        o for o in permutations(range(1, 6)) if all(o.index(a) < o.index(b) for a, b in pairs)
    ]
    bits = vote.encoder.transform(orders)
    np.testing.assert_array_equal(vote.data[0], np.where(np.ptp(bits, axis=0), np.nan, bits[0]))


@pytest.mark.filterwarnings("error")
def test_ballots_of_one_short_length_warn(load):
    content = "# NUMBER ALTERNATIVES: 5\n1: 4,2\n1: 1,3"
    with pytest.warns(UserWarning, match="ranks 2 of the 5 items.*unranked='unknown'"):
        assert tally(load(content, top=2).data) == {"01010": 1, "10100": 1}
    assert tally(load(content, top=2, unranked="below").data) == {"01010": 1, "10100": 1}
    with pytest.raises(ValueError, match="unranked must be"):
        load(unranked="last")


@needs_shared
def test_dublin_west():
    path = SHARED / "data/preflib/00001-00000002.soi"
    west = load_preflib(path)
    assert west.data.shape == (29_988, 81)
    assert Constraint.from_formula(west.constraint, 81).check(west.data).all()
    assert load_preflib(path, top=4, partial=False).data.sum() == 4 * 3800
