import multiprocessing
import os
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
from joblib import cpu_count, parallel_config

import skpsdd
from skpsdd.base.fitting import n_threads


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


@pytest.fixture
def run_kernel(tmp_path):
    """Runs, in a new process, a kernel that calls one in another file of a made-up package."""
    package = tmp_path / "skpsdd"
    (package / "base").mkdir(parents=True)
    for name in ("__init__.py", "base/__init__.py"):
        (package / name).touch()
    shutil.copy(Path(skpsdd.__path__[0], "base/jit.py"), package / "base")
    head = "from skpsdd.base.jit import kernel\n"
    outer = "from skpsdd.inner import inner\n@kernel\ndef outer(): return inner()"
    (package / "outer.py").write_text(head + outer)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def run(value, setup=""):
        (package / "inner.py").write_text(f"{head}@kernel\ndef inner(): return {value}")
        code = "from skpsdd.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", f"{setup}\n{code}"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_a_cached_kernel_is_used_until_a_file_that_it_calls_changes(run_kernel):
    assert [run_kernel(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_only_a_user_who_waits_for_the_compiler_is_told_so(run_kernel):
    script = "import sys; sys.stderr = sys.stdout"
    prompt = f"{script}; sys.ps1 = '>>>'"
    runs = [(1, prompt), (1, prompt), (2, script)]
    assert [run_kernel(*run).count("compiling") for run in runs] == [1, 0, 0]


def test_compiling_leaves_numba_and_the_collector_as_they_were(run_kernel):
    check = """import gc, numba
from numba.core.registry import cpu_target
def state():
    return numba.config.OPT, cpu_target.target_context.codegen()._library_class, gc.isenabled()
before = state()
from skpsdd.outer import outer
outer()
print(state() == before, numba.njit(lambda: outer() + 1)())"""
    assert run_kernel(1, check)[:2] == ["True", "2"]


def test_a_damaged_cache_is_compiled_again(run_kernel, tmp_path):
    run_kernel(1)
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert [run_kernel(1), run_kernel(1)] == [["1", "0"], ["1", "1"]]
    for data in list(tmp_path.rglob("*.nbc")):  # It can be neither read nor replaced.
        data.unlink()
        data.mkdir()
    assert run_kernel(1) == ["1", "0"]


def test_a_cache_that_is_written_half_way_does_not_revive_the_old_kernel(run_kernel):
    full_disk = """from numba.core.caching import IndexDataCacheFile
def fail(*args): raise OSError("No space left on device")
IndexDataCacheFile._save_data = fail"""
    assert [run_kernel(1)[0], run_kernel(2, full_disk)[0], run_kernel(2)[0]] == ["1", "2", "2"]


def test_a_daemon_process_may_use_threads(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert (n_threads(None), n_threads(2), n_threads(-1)) == (1, min(2, cpu_count()), cpu_count())
    with parallel_config(n_jobs=2):
        assert n_threads(None) == min(2, cpu_count())
