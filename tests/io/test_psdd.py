import itertools
import runpy

import numpy as np
import pytest

from skpsdd import Circuit, FullyFactorized
from skpsdd.circuit.builder import Builder
from skpsdd.io import properties, psdd, read_psdd, text, write_psdd
from skpsdd.io.vtree import read_vtree

from oracle import SHARED, all_rows, as_weighted, hide, joint, needs_shared, node_values

# x0 is 1 with chance 1/4, and then x1 is 1; otherwise x1 is 1 with chance 1/2.
SMALL = """c a comment
psdd 5
L 0 0 1
L 1 0 -1
L 2 2 2
T 3 2 2 -0.6931471805599453
D 4 1 2 0 2 -1.3862943611198906 1 3 -0.2876820724517809
"""
SMALL_JOINT = [3 / 8, 3 / 8, 0, 1 / 4]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.psdd").write_bytes(content.encode("utf-8", "surrogateescape"))
        return read_psdd(tmp_path / "a.psdd")

    return read


def random_file(n, rng, structured=True):
    """The text of a random circuit, and its probabilities on `all_rows` from the definition."""
    X, ids = all_rows(n), iter(rng.permutation(5000))
    lines, splits = ["psdd 1"], {}

    def node(scope):
        name = next(ids)
        if len(scope) == 1:
            p = rng.choice([0, 1, 0, 1, rng.random()])
            sign = "" if p else "-"
            leaf = f"T {name} 0 {scope[0] + 1} {np.log(p)}" if 0 < p < 1 else None
            lines.append(leaf or f"L {name} 0 {sign}{scope[0] + 1}")
            return name, np.where(X[:, scope[0]], p, 1 - p)
        fields, total = [], 0
        for weight in rng.dirichlet(np.ones(rng.integers(1, 3))):
            if not structured or scope not in splits:
                splits[scope] = np.split(rng.permutation(scope), [rng.integers(1, len(scope))])
            (prime, p), (sub, s) = (node(tuple(sorted(part))) for part in splits[scope])
            fields.append(f"{prime} {sub} {np.log(weight)}")
            total = total + weight * p * s
        lines.append(f"D {name} 0 {len(fields)} {' '.join(fields)}")
        return name, total

    probabilities = node(tuple(range(n)))[1]
    return "\n".join(lines), probabilities


def has_one_path(circuit):
    graph, values = (
        as_weighted(circuit).graph,
        node_values(circuit, all_rows(len(circuit.features))),
    )
    active = values[graph.prime] * values[graph.sub] > 0
    return all(active[a:b].sum(axis=0).max() <= 1 for a, b in itertools.pairwise(graph.start))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  \n\n"),
        (" ", "\t"),
        ("c a", "\ufeffc a"),
        ("comment", "caf\udce9"),
        ("809\n", "809"),
        ("psdd 5", "psdd 19"),
        ("D 4 1", "T 9 2 2 -1.5\nD 4 0"),
        ("-0.6931471805599453", "-6931.471805599453E-4"),
        ("-0.6931471805599453", "-0.693147 -0.693147"),
        ("-1.3862943611198906", "-1.386294"),
        ("L 2 2 2", "T 2 2 2 0.0"),
        ("L 2 2 2", "T 2 2 2 -Inf 0.0"),
        ("L 1 0 -1", "T 1 0 1 -inf"),
        ("D 4 1 2", "D 4 1 3 1 2 -inf"),
    ],
)
def test_dialects(read, old, new):
    circuit = read(SMALL.replace(old, new))
    probabilities = np.exp(circuit.score_samples(all_rows(2)))
    assert probabilities == pytest.approx(SMALL_JOINT, abs=1e-6)
    assert probabilities.sum() == pytest.approx(1, abs=1e-12)
    assert circuit.deterministic and circuit.vtree.order.tolist() == [0, 1]


def test_of_two_log_probabilities_the_negative_comes_first(read):
    circuit = read(f"psdd 1\nT 0 0 1 {np.log(0.9)} {np.log(0.1)}")
    assert joint(circuit) == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("psdd 5", "sdd 5", 2, "Expected the header 'psdd N'"),
        (SMALL, "", 1, "Expected the header"),
        (SMALL, "psdd 0", 1, "No node"),
        ("L 0 0 1", "L 0 0", 3, "Expected 'L id vtree literal'"),
        ("L 0 0 1", "L 0 0 0", 3, "numbered from 1"),
        ("L 0 0 1", "L 0 0 1.5", 3, "whole number, not '1.5'"),
        ("L 0 0 1", "L 0 0 999999999", 3, "limit of 20,000 variables"),
        ("L 1 0", "L 0 0", 4, "Node 0 is defined twice"),
        ("-0.6931471805599453", "0.5", 6, "not the logarithm"),
        ("-0.6931471805599453", "nan", 6, "not the logarithm"),
        ("-0.6931471805599453", "-0,69", 6, "Expected a number"),
        ("-0.6931471805599453", "-1 -1", 6, "sum to 0.73"),
        ("D 4 1 2", "D 4 1 3", 7, "3 elements take 9 numbers, but 6 follow"),
        (" 1 3 ", " 1 8 ", 7, "Node 8 is not defined"),
        (" 1 3 ", " 1 4 ", 7, "Node 4 is not defined"),
        (" 1 3 ", " 1 0 ", 7, "share variable 1"),
        ("L 2 2 2", "L 2 2 3", 7, "Variable 3 is under only some"),
        ("-1.3862943611198906", "-2", 7, "sum to 0.88"),
        ("D 4", "c D 4", 6, "variable 1 is not under it"),
    ],
)
def test_errors_have_the_line(read, old, new, line, message):
    with pytest.raises(ValueError, match=f"a.psdd, line {line}: .*{message}"):
        read(SMALL.replace(old, new))


def test_other_encodings_and_broken_archives_are_named(tmp_path):
    (tmp_path / "a.psdd").write_text(SMALL, "utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_psdd(tmp_path / "a.psdd")
    (tmp_path / "a.gz").write_text(SMALL)
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read_psdd(tmp_path / "a.gz")


@pytest.mark.parametrize(("module", "limit"), [(text, "MAX_CHARACTERS"), (psdd, "MAX_SIZE")])
def test_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 7)
    with pytest.raises(ValueError, match="limit of 7"):
        read(SMALL)


def test_random_files_are_read_judged_and_written(read, tmp_path):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        n = rng.integers(1, 6)
        content, expected = random_file(n, rng)
        circuit = read(content)
        assert np.exp(circuit.score_samples(all_rows(n))) == pytest.approx(expected)
        assert circuit.deterministic == has_one_path(circuit)
        verdicts.append(circuit.deterministic)
        write_psdd(circuit, tmp_path / "b.psdd", tmp_path / "b.vtree")
        assert joint(read_psdd(tmp_path / "b.psdd")) == pytest.approx(expected)
        assert repr(read_vtree(tmp_path / "b.vtree")) == repr(circuit.vtree)
    assert 0.2 < np.mean(verdicts) < 0.8


def test_a_circuit_without_a_vtree_is_read_but_not_written(read, tmp_path):
    rng, n_refused = np.random.default_rng(1), 0
    for _ in range(100):
        content, expected = random_file(4, rng, structured=False)
        circuit = read(content)
        assert np.exp(circuit.score_samples(all_rows(4))) == pytest.approx(expected)
        assert has_one_path(circuit) or not circuit.deterministic
        if circuit.vtree is None:
            with pytest.raises(ValueError, match="respects no vtree"):
                write_psdd(circuit, tmp_path / "b.psdd")
            n_refused += 1
    assert n_refused > 20 and not (tmp_path / "b.psdd").exists()


def parity_file(n):
    """The root's two primes, even and odd, imply no literal and differ only n levels down."""
    half = np.log(0.5)
    lines = ["psdd 0", "L 0 0 -1", "L 1 0 1"]
    for variable in range(2, n + 1):
        no, yes, even, odd = range(4 * variable - 6, 4 * variable - 2)
        lines += [
            f"L {no} 0 -{variable}",
            f"L {yes} 0 {variable}",
            f"D {even} 0 2 {no} {no - 2} {half} {yes} {no - 1} {half}",
            f"D {odd} 0 2 {no} {no - 1} {half} {yes} {no - 2} {half}",
        ]
    root = f"D {odd + 2} 0 2 {even} {odd + 1} {np.log(0.25)} {odd} {odd + 1} {np.log(0.75)}"
    return "\n".join([*lines, f"T {odd + 1} 0 {n + 1} {half}", root])


def test_thousands_of_levels(read, tmp_path):
    n = 3000
    X = np.zeros((2, n + 1))
    X[1, 5] = 1
    circuit = read(parity_file(n))
    write_psdd(circuit, tmp_path / "b.psdd.gz", tmp_path / "b.vtree")
    for each in (circuit, read_psdd(tmp_path / "b.psdd.gz")):
        assert each.deterministic
        assert each.score_samples(X) == pytest.approx(np.log([0.25, 0.75]) - n * np.log(2))
    assert read_vtree(tmp_path / "b.vtree").order.tolist() == [*range(n)[::-1], n]


def test_determinism_is_not_claimed_past_the_budget(read, monkeypatch):
    monkeypatch.setattr(properties, "MAX_COMPARISONS", 50)
    assert read(parity_file(5)).deterministic
    assert not read(parity_file(50)).deterministic


def test_written_vtree_ids_agree_with_the_vtree_file(tmp_path):
    circuit = FullyFactorized().fit(all_rows(3)).circuits_[0]
    write_psdd(circuit, tmp_path / "a.psdd", tmp_path / "a.vtree")
    vtree = (tmp_path / "a.vtree").read_text().splitlines()[2:]
    assert vtree == ["vtree 5", "L 0 1", "L 2 2", "L 4 3", "I 3 2 4", "I 1 0 3"]
    nodes = [line.split() for line in (tmp_path / "a.psdd").read_text().splitlines()[4:]]
    assert [fields[0] + fields[2] for fields in nodes] == ["T0", "T2", "T4", "D3", "D1"]


def test_tiny_chances_and_nested_leaves_survive_writing(tmp_path):
    builder = Builder(2)
    coins = [(builder.bernoulli(1, np.log([p, 1 - p])), builder.unit) for p in (0.1, 0.5)]
    root = builder.node([(builder.bernoulli(0, [-100.0, 0.0]), builder.node(coins))])
    write_psdd(Circuit(builder.build(root, deterministic=False)), tmp_path / "a.psdd")
    scores = read_psdd(tmp_path / "a.psdd").score_samples([[0, 0], [1, 1]])
    assert scores == pytest.approx([np.log(0.3) - 100, np.log(0.7)])


def test_a_failed_write_changes_nothing(read, tmp_path):
    read(SMALL)
    model, path = FullyFactorized().fit(all_rows(3)), tmp_path / "a.psdd"
    with pytest.raises(ValueError, match="circuits_"):
        write_psdd(model, path)
    for vtree_path, error, message in [
        (tmp_path / "absent" / "a.vtree", FileNotFoundError, "absent"),
        (tmp_path, ValueError, "not a regular file"),
        (path, ValueError, "different paths"),
    ]:
        with pytest.raises(error, match=message):
            write_psdd(model.circuits_[0], path, vtree_path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == SMALL


@needs_shared
@pytest.mark.parametrize(("name", "score"), [("nltcs", -6.0447644580), ("plants", -13.3542228965)])
def test_known_likelihoods(name, score):
    circuit = read_psdd(SHARED / f"data/circuits/{name}.psdd")
    X = np.loadtxt(SHARED / f"data/debd/{name}.test.data.gz", delimiter=",")
    assert circuit.score_samples(X).mean() == pytest.approx(score, abs=1e-9)
    assert circuit.deterministic
    assert list(circuit.vtree.order) == list(
        read_vtree(SHARED / f"data/circuits/{name}.vtree").order
    )


@needs_shared
@pytest.mark.parametrize("name", ["asia", "little_4var", "elevators", "nltcs"])
def test_agrees_with_an_independent_evaluator(name, tmp_path):
    reference = runpy.run_path(SHARED / "reference_psdd.py")
    path = SHARED / f"data/circuits/{name}.psdd"
    circuit = read_psdd(path)
    X = hide(circuit.sample(50, random_state=0), 0.2, np.random.default_rng(0))
    write_psdd(circuit, tmp_path / "a.psdd")
    for file, tolerance in [(path, 1e-5), (tmp_path / "a.psdd", 1e-10)]:
        expected = reference["score_samples"](reference["read"](file), X)
        assert circuit.score_samples(X) == pytest.approx(expected, abs=tolerance)


def test_a_file_cut_to_a_smaller_circuit_warns(read):
    with pytest.warns(UserWarning, match="declares 19 nodes, but has 1. Is it cut short"):
        read("psdd 19\nL 0 0 1\n")
