import numpy as np
import pytest

from skpsdd.io import dimacs, read_dimacs

from oracle import SHARED, all_rows, needs_shared

CNF = "c a comment\np cnf 4 2\n1 -2 0\n2 3 0\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.cnf").write_bytes(content.encode())
        return read_dimacs(tmp_path / "a.cnf")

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
    [("C17", 32), ("majority", 32), ("cm138a", 64), ("s27", 128)],
)
def test_known_counts(name, count):
    assert read_dimacs(SHARED / f"data/cnf/{name}.cnf").count() == count


def test_only_the_variables_in_clauses_count_toward_the_compilers_limit(read):
    assert read("p cnf 20000 1\n1 -20000 0").count() == 3 * 2**19_998
    with pytest.raises(ValueError, match="names 20,000 columns"):
        read("p cnf 20000 1\n" + " ".join(map(str, range(1, 20_001))) + " 0")
