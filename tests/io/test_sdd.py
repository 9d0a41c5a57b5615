import numpy as np
import pytest

from skpsdd.io import read_sdd

from oracle import SHARED, all_rows, needs_shared

VTREE = "c leaves 2, 1, 3\nvtree 5\nL 0 2\nL 2 1\nL 4 3\nI 3 2 4\nI 1 0 3\n"
# x1 -> x0 & ~x2
SDD = """sdd 3
L 7 0 2
L 8 0 -2
L 1 2 1
L 2 2 -1
L 3 4 -3
F 4
T 5
D 6 3 2 1 3 2 4
D 0 1 2 7 6 8 5
"""


@pytest.fixture
def read(tmp_path):
    def read(sdd=SDD, vtree=VTREE):
        (tmp_path / "a.sdd").write_bytes(sdd.encode())
        (tmp_path / "a.vtree").write_bytes(vtree.encode())
        return read_sdd(tmp_path / "a.sdd", tmp_path / "a.vtree")

    return read


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n").strip()])
def test_meaning(read, save):
    a, b, c = all_rows(3).T == 1
    assert (read(save(SDD), save(VTREE)).check(all_rows(3)) == ~b | a & ~c).all()


@pytest.mark.parametrize("seed", range(20))
def test_random_truth_tables(read, seed):
    rng = np.random.default_rng(seed)
    n, lines = rng.integers(1, 7), []
    truth, order = rng.random(2**n) < 0.5, rng.permutation(n)

    def add(kind, rest=""):
        lines.append(f"{kind} {len(lines)} {rest}")
        return len(lines) - 1

    def expand(table, depth):
        if depth == n:
            return add("T" if table else "F")
        pairs = [
            f"{add('L', f'0 {sign}{order[depth] + 1}')} {expand(part, depth + 1)}"
            for sign, part in zip(["-", ""], table, strict=True)
        ]
        return add("D", f"0 2 {' '.join(pairs)}")

    expand(truth.reshape([2] * n).transpose(order), 0)
    vtree = [f"L {i} {variable + 1}" for i, variable in enumerate(order[::-1])]
    vtree += [f"I {n + i} {i + 1} {n + i - 1 if i else 0}" for i in range(n - 1)]
    constraint = read("\n".join(["sdd 0", *lines]), "\n".join(["vtree 0", *vtree]))
    assert (constraint.check(all_rows(n)) == truth).all()


def test_thousands_of_levels(read):
    n = 3000
    vtree, sdd = ["vtree 0", "L 2 1"], ["sdd 0", "F 0", "L 5 0 1"]
    for v in range(2, n + 1):
        vtree += [f"L {2 * v - 1} {v}", f"I {2 * v} {2 * v - 1} {2 * v - 2}"]
        sdd += [f"L {3 * v} 0 {v}", f"L {3 * v + 1} 0 -{v}"]
        sdd += [f"D {3 * v + 2} 0 2 {3 * v} {3 * v - 1} {3 * v + 1} 0"]
    constraint = read("\n".join(sdd), "\n".join(vtree))
    assert constraint.count() == 1 and constraint.check(np.ones((1, n))).all()


@pytest.mark.parametrize(
    ("file", "old", "new", "line", "message"),
    [
        ("sdd", "sdd 3", "psdd 3", 1, "Expected the header 'sdd N'"),
        ("sdd", SDD, "sdd 0", 1, "No node"),
        ("sdd", "4 -3", "4 -4", 6, "Variable 4 is not among the 3 declared"),
        ("sdd", "F 4", "X 4", 7, "Expected 'F id'"),
        ("sdd", "T 5", "T 4", 8, "defined twice"),
        ("sdd", "3 2 4\n", "3 2\n", 9, "2 elements take 4 numbers"),
        ("sdd", "7 6", "7 9", 10, "Node 9 is not defined"),
        ("vtree", "L 4 3", "L 4 1", 5, "has a leaf already"),
        ("vtree", "L 4 3", "L 4 5", 7, "no leaf for variable 3"),
        ("vtree", "I 3 2 4", "I 3 2 2", 6, "has a parent already"),
        ("vtree", "I 3 2 4", "I 3 2", 6, "Expected 'L id variable'"),
        ("vtree", "I 1 0 3", "", 6, "2 roots"),
    ],
)
def test_errors_have_the_line(read, file, old, new, line, message):
    content = {"sdd": SDD, "vtree": VTREE}[file].replace(old, new)
    with pytest.raises(ValueError, match=f"a.{file}, line {line}: .*{message}"):
        read(**{file: content})


@needs_shared
@pytest.mark.parametrize(
    ("name", "count"),
    [*{"true": 8, "false": 0, "literal": 4, "example": 8, "ranking-3": 6, "xor-16": 2**15}.items()],
)
def test_files_of_another_tool(name, count):
    folder = SHARED / "data/circuits"
    assert read_sdd(folder / f"{name}.sdd", folder / f"{name}.vtree").count() == count


WHOLE = SDD.replace("sdd 3", "sdd 9").replace("T 5", "T 15").replace("8 5", "8 15")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("header", ["sdd 9", "sdd 0", "sdd 99"])
def test_a_whole_file_is_read_in_silence_whatever_its_header(read, header):
    assert read(WHOLE.replace("sdd 9", header).strip()).count() == 5


@pytest.mark.filterwarnings("error")
def test_no_cut_goes_unnoticed(read):
    spare = WHOLE.replace("L 1 2 1", "L 11 2 1").replace("2 1 3", "2 11 3").replace("F 4", "F 1")
    spare = spare.replace("2 4\n", "2 1\n")  # So that the last id, 15, can be cut to another.
    assert read(spare).count() == 5
    for end in range(len(spare) - 1):
        with pytest.raises((ValueError, UserWarning)):
            read(spare[:end])
    for end in range(len(VTREE) - 1):
        with pytest.raises((ValueError, UserWarning)):
            read("sdd 1\nT 0", VTREE.replace("L 0 2\nL 2 1", "L 0 1\nL 2 2")[:end])
    with pytest.raises(ValueError, match="declares 9 nodes, but has 8.*cut short"):
        read(WHOLE[: WHOLE.rindex("D")])
