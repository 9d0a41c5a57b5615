import os
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import skpsdd


def test_the_package_is_marked_as_typed():
    assert resources.files("skpsdd").joinpath("py.typed").is_file()


def test_it_works_where_no_cache_can_be_written(tmp_path):
    """A file where each cache folder would be stops even root, as a read-only folder does not."""
    copy, blocked = tmp_path / "skpsdd", tmp_path / "blocked"
    shutil.copytree(skpsdd.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
    blocked.touch()
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "cache"))
    code = """import skpsdd
print(skpsdd.__path__[0])
print(skpsdd.Constraint.from_formula("x0 & ~x1", 2).check([[1, 0], [1, 1]]))"""
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | folders, text=True
    )
    path, result = output.splitlines()
    assert Path(path).samefile(copy)
    assert result == "[ True False]"
