import gzip
import zipfile

import numpy as np
import pytest

from skpsdd import Constraint
from skpsdd.datasets import load_debd, load_dota2

from oracle import SHARED, needs_shared

MATCH = ",".join(map(str, [-1, 223, 2, 2, *[1] * 5, *[0] * 103, *[-1] * 5]))


def write_zip(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"folder/{name}.csv", content)
    return path


def test_dota2(tmp_path):
    path = write_zip(tmp_path / "a.zip", dota2Train=f"{MATCH}\r\n{MATCH}\r\n", dota2Test=MATCH)
    assert load_dota2(path).data.shape == (2, 226)
    (row,) = load_dota2(path, "test").data
    assert np.flatnonzero(row).tolist() == [*range(5), *range(221, 226)]
    rows = [row, np.tile(row[:113], 2), 0 * row]
    for disjoint in (False, True):
        rule = Constraint.from_formula(load_dota2(path, disjoint=disjoint).constraint, 226)
        assert rule.check(rows).tolist() == [True, not disjoint, False]


def test_dota2_errors(tmp_path):
    path = write_zip(tmp_path / "a.zip", dota2Train=f"{MATCH}\n{MATCH[:-2]}7")
    with pytest.raises(ValueError, match="dota2Train.csv in .*, line 2: Field 117 is '7'"):
        load_dota2(path)
    with pytest.raises(ValueError, match="holds no file dota2Test.csv"):
        load_dota2(path, "test")
    with pytest.raises(ValueError, match="subset must be"):
        load_dota2(path, "valid")
    path.write_text(MATCH)
    with pytest.raises(ValueError, match="cannot be read as a zip"):
        load_dota2(path)


@pytest.mark.parametrize(
    "content", ["0,1\n1,1\n", "\ufeff0,1\r\n\r\n1,1", "0, 1,\n,,\n1, 1", '"0","1"\n"1","1"']
)
@pytest.mark.filterwarnings("error")
def test_debd(tmp_path, content):
    (tmp_path / "a.data").write_bytes(content.encode())
    (tmp_path / "a.data.gz").write_bytes(gzip.compress(content.encode()))
    for name in ("a.data", "a.data.gz"):
        loaded = load_debd(tmp_path / name)
        assert loaded.data.tolist() == [[0, 1], [1, 1]] and loaded.constraint is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n\n1", "line 3: Expected 2 fields"),
        ("0,1\n1,2", "line 2: Field 2 is '2'"),
        ("0;1", "line 1: .*separated by commas"),
        ("a,b\n0,1", "line 1: .*without a header"),
        ("\n", "no rows"),
    ],
)
def test_debd_errors(tmp_path, content, message):
    (tmp_path / "a.data").write_text(content)
    with pytest.raises(ValueError, match=message):
        load_debd(tmp_path / "a.data")


def test_debd_warns_of_an_empty_last_column(tmp_path):
    (tmp_path / "a.data").write_text("0,1,\n1,1,\n")
    with pytest.warns(UserWarning, match="last column is empty.*2 columns are read"):
        assert load_debd(tmp_path / "a.data").data.tolist() == [[0, 1], [1, 1]]


@needs_shared
def test_real_files():
    dota = load_dota2(SHARED / "data/dota2/dota2Dataset.zip", "test", disjoint=True)
    mushrooms = load_debd(SHARED / "data/debd/mushrooms.test.data.gz")
    for loaded, shape in [(dota, (10_294, 226)), (mushrooms, (5624, 112))]:
        assert loaded.data.shape == shape
        rule = Constraint.from_formula(loaded.constraint, shape[1])
        assert rule.check(loaded.data).all() and not rule.check(1 - loaded.data).any()
