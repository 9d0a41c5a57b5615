import json
import pickle

import numpy as np
import pandas as pd
import pytest

from skpsdd import SamplePSDDEnsemble
from skpsdd.io import dimacs, read_dimacs

from oracle import SHARED, all_rows, needs_shared

CNF = "c a comment\np cnf 4 2\n1 -2 0\n2 3 0\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "a.cnf").write_bytes(content.encode())
        return read_dimacs(tmp_path / "a.cnf", **options)

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", " \r\n\r\n"),
        ("c a", "\ufeffcc a"),
        ("2 3 0\n", "cc inputs 1 2\n2 3 0\n"),
        ("3 0\n", "3 0\n%\n0\n"),
        ("3 0\n", "3 0\n0\n"),
        ("0\n2 3", "0 2\n3"),
        ("cnf 4 2", "cnf  4\t1"),
        ("1 -2", "1 1 -2"),
    ],
)
def test_dialects(read, old, new):
    a, b, c, _ = all_rows(4).T == 1
    assert (read(CNF.replace(old, new)).check(all_rows(4)) == (a | ~b) & (b | c)).all()


def test_no_clause_is_true_and_an_empty_one_false(read):
    assert read("p cnf 3 0").count() == 8
    assert read("p cnf 3 2\n1 0\n0").count() == 0


def test_a_broken_clause_is_named(read):
    assert read(CNF).rules == ["(x0 | ~x1)", "(x1 | x2)"]
    assert read(CNF).violations([[0, 0, 0, 0]]).tolist() == [[False, True]]


def test_a_file_cut_short_warns(read):
    with pytest.warns(UserWarning, match="declares 2 clauses, but has 1"):
        assert read(CNF.removesuffix("2 3 0\n")).count() == 12


@pytest.mark.parametrize("seed", range(30))
def test_random_formulas(read, seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 10), rng.integers(12)
    clauses = [rng.integers(1, n + 1, k) * rng.choice([-1, 1], k) for k in rng.integers(1, 5, m)]
    gaps = [" ", "\t", "\n", " \r\n", "\nc 1 0\n"]
    body = "".join(f"{number}{rng.choice(gaps)}" for clause in clauses for number in [*clause, 0])
    X = all_rows(n)
    truth = np.all([(X[:, abs(c) - 1] == (c > 0)).any(axis=1) for c in clauses], axis=0)
    assert (read(f"p cnf {n} {m}\n{body}").check(X) == truth).all()


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("p cnf 4 2\n", "", 2, "Expected the header 'p cnf"),
        ("p cnf 4 2", "p wcnf 4 2 9", 2, "Expected the header"),
        ("p cnf 4", "p cnf 4000000000", 2, "from 1 to 20,000 variables"),
        ("1 -2", "1 -5", 3, "Variable 5 is not among the 4 declared"),
        ("2 3", "2 x", 4, "whole number, not 'x'"),
    ],
)
def test_errors_have_the_line(read, old, new, line, message):
    with pytest.raises(ValueError, match=f"a.cnf, line {line}: .*{message}"):
        read(CNF.replace(old, new))


def test_limit(read, monkeypatch):
    monkeypatch.setattr(dimacs, "MAX_LITERALS", 3)
    with pytest.raises(ValueError, match="line 4: .*limit of 3 literals"):
        read(CNF)


@needs_shared
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("C17", 32),
        ("majority", 32),
        ("cm138a", 64),
        ("s27", 128),
        ("s298", 131_072),
        ("count", 2**36),
    ],
)
def test_known_counts(name, count):
    assert read_dimacs(SHARED / f"data/cnf/{name}.cnf").count() == count


def test_only_the_variables_in_clauses_count_toward_the_compilers_limit(read):
    assert read("p cnf 20000 1\n1 -20000 0").count() == 3 * 2**19_998
    with pytest.raises(ValueError, match="names 20,000 columns"):
        read("p cnf 20000 1\n" + " ".join(map(str, range(1, 20_001))) + " 0")


@pytest.mark.filterwarnings("error")
def test_no_cut_goes_unnoticed(read):
    whole = "p cnf 14 2\n1 -2 0\n-1 14 0"
    for end in range(len(whole)):
        with pytest.raises((ValueError, UserWarning)):
            read(whole[:end])
    with pytest.warns(UserWarning, match="does not end its last clause with 0"):
        assert read(whole[:-2]).count() == read(whole).count()


NAMED = "c 3 options\nc 1 Case\nc 2 Main board\r\nc 3$ Kühler\np cnf 3 2\n1 -2 0\n2 -3 0\n"
VALID = pd.DataFrame([[0, 0, 0], [1, 0, 0], [1, 1, 0]], columns=["Case", "Main board", "Kühler"])


def test_names(read):
    constraint = read(NAMED, names=True)
    assert constraint.features == list(VALID)
    assert constraint.rules == ["(Case | ~`Main board`)", "(`Main board` | ~`Kühler`)"]
    assert read(NAMED.replace("c 1 Case\n", ""), names=True).features[0] == "x0"


@pytest.mark.parametrize("names", [False, True])
def test_a_frame_is_matched_by_the_names_in_the_file(read, names):
    constraint = pickle.loads(pickle.dumps(read(NAMED, names=names)))
    turned = VALID.iloc[:, ::-1]
    assert constraint.check(turned).all() and constraint.check(VALID.to_numpy()).all()
    assert names or constraint.check(VALID.set_axis(list("abc"), axis=1)).all()
    assert constraint.count({"Case": 0}) == 1
    assert constraint.deduce(turned.assign(Case=np.nan))["Case"].iloc[2] == 1
    for rules in (constraint, [constraint, "true"]):
        model = SamplePSDDEnsemble(n_estimators=1, constraint=rules).fit(turned)
        assert model.probability("`Main board` & ~Case") == 0
    with pytest.raises(ValueError, match="lacks"):
        constraint.check(turned.rename(columns={"Case": "Box"}))


@pytest.mark.parametrize(
    ("content", "message"),
    [(CNF, "has no names"), (NAMED.replace("Main board", "Case"), "1 and 2 the same name, Case")],
)
def test_names_that_cannot_be_used(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, names=True)
    assert read(content).features[0] == "x0"


@needs_shared
@pytest.mark.parametrize("name", ["fiasco", "soletta", "busybox", "pc-richmond"])
def test_product_models(name):
    folder = SHARED / "data/products"
    known = json.loads((folder / "counts.json").read_text(encoding="utf-8"))
    constraint = read_dimacs(folder / f"{name}.dimacs", names=True)
    assert constraint.count() == int(known[name]["count"])
    assert constraint.n_nodes < 6000
    assert not constraint.violations(constraint.sample(100, random_state=0)).any()
