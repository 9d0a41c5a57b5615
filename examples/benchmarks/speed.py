"""Speed and memory, beside the rivals in one run. Set OMP_NUM_THREADS=1.

Times are CPU seconds unless they say otherwise. A part runs if its files are given.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import rivals

from skpsdd import LearnSPN, RankingEncoder, SamplePSDDEnsemble
from skpsdd.datasets import make_led
from skpsdd.io import read_psdd

from common import (
    add_data_options,
    debd_task,
    dota_task,
    preflib_task,
    print_head,
    print_row,
    random_rankings,
    timed,
)

TEAMS = "exactly(5, x0..x112) & exactly(5, x113..x225)"
FIRST_ANSWER = """import numpy as np, pandas as pd, skpsdd
rng = np.random.default_rng(0)
{}
model.set_params(random_state=0).fit(X).sample(300), model.score(X)"""
SMALL_JOBS = {
    "a table": """X = pd.DataFrame({"kind": rng.choice(["home", "export"], 300)})
X["net"] = rng.integers(20, 200, 300)
X["tax"] = X.net // 5 * (X.kind == "home")
X["gross"] = X.net + X.tax
model = skpsdd.TableDensity(constraint=["net + tax == gross", 'kind == "export" -> tax == 0'])""",
    "bits": """X = rng.random((300, 12)).argsort(axis=1) < 3
model = skpsdd.SamplePSDDEnsemble(constraint="exactly(3, x0..x11)")""",
}


def least(function, *args, repeats=5, clock=time.process_time):
    return min(timed(function, *args, clock=clock)[1] for _ in range(repeats))


def default(constraint=None, **options):
    return SamplePSDDEnsemble(constraint=constraint, random_state=0, **options)


def scoring(circuits, debd):
    for name in ("nltcs", "plants"):
        path, X = circuits / f"{name}.psdd", debd_task(debd, name)[1]
        circuit = read_psdd(path)
        scorers = {"NumPy": rivals.numpy_scorer(path), "sparc-pc": rivals.sparc_scorer(path)}
        half = np.where(np.random.default_rng(0).random(X.shape) < 0.5, np.nan, X)
        for kind, rows in {"complete rows": X, "half missing": half}.items():
            own, ratios = least(circuit.score_samples, rows, repeats=30), []
            for rival, score in scorers.items():
                if score:
                    np.testing.assert_allclose(score(rows), circuit.score_samples(rows), atol=1e-4)
                    ratios.append(f"{least(score, rows) / own:.0f}× {rival}")
            print_row(f"Score {name}.psdd, {kind}", f"{own * 1e3:.2f} ms", ", ".join(ratios))
        both = least(circuit.marginals, half, repeats=10)
        print_row(
            f"Marginals of {name}.psdd", f"{both * 1e3:.1f} ms", f"{both / own:.1f}× that pass"
        )


def fitting(debd, deeprob):
    train, test, _ = debd_task(debd, "plants")
    theirs = None
    if deeprob:
        with tempfile.TemporaryDirectory() as folder:
            paths = [f"{folder}/train.npy", f"{folder}/test.npy"]
            for path, rows in zip(paths, (train, test), strict=True):
                np.save(path, rows)
            score, theirs = map(
                float, subprocess.check_output([deeprob, rivals.__file__, *paths]).split()
            )
        print_row("Fit plants, deeprob-kit's LearnSPN", f"{theirs:.1f} s, scores {score:.2f}", "")
    for model in (default(), LearnSPN(random_state=0)):
        seconds = least(model.fit, train, repeats=2)
        ratio = f"{theirs / seconds:.1f}× deeprob-kit" if theirs else ""
        print_row(
            f"Fit plants, {type(model).__name__}",
            f"{seconds:.1f} s",
            ratio,
        )


def two_jobs(dota):
    train, _, constraint = dota_task(dota)
    one, two = (
        least(default(constraint, n_jobs=n).fit, train, repeats=3, clock=time.perf_counter)
        for n in (1, 2)
    )
    print_row("Fit dota, n_jobs=2", f"{two:.1f} s wall", f"{one / two:.2f}× n_jobs=1")


def latency(preflib):
    train, test, constraint = preflib_task(preflib)
    model = default(constraint)
    print_row("Fit the rankings", f"{timed(model.fit, train)[1]:.1f} s", "")
    print_row(
        "Score one ranking", f"{least(model.score_samples, test[:1], repeats=100) * 1e3:.1f} ms", ""
    )
    print_row("Sample 100,000 rankings", f"{least(model.sample, 100_000):.2f} s", "")


def random_teams(n_rows):
    """Like dota: two teams of 5 out of 113, some of whom are more popular."""
    rng, X = np.random.default_rng(0), np.zeros((n_rows, 2, 113), np.uint8)
    appeal = rng.normal(size=113)
    for block in np.array_split(X, 100):
        picks = np.argpartition(-appeal - rng.gumbel(size=block.shape), 5)[..., :5]
        np.put_along_axis(block, picks, 1, axis=2)
    return X.reshape(n_rows, -1)


def chained(n_columns):
    """5,000 rows of a Markov chain, with one rule for every ten columns."""
    X = np.cumsum(np.random.default_rng(0).random((5000, n_columns)) < 0.2, axis=1) % 2
    X[:, 1::10] |= X[:, ::10]
    return X, [f"x{j} -> x{j + 1}" for j in range(0, n_columns, 10)]


def scaling():
    small, large = (timed(default(TEAMS).fit, random_teams(n))[1] for n in (10_000, 100_000))
    print_row(
        "Fit 100,000 rows of teams", f"{large:.1f} s", f"{large / small:.1f}× the time of 10,000"
    )
    small, large = (timed(default(rules).fit, X)[1] for X, rules in map(chained, (100, 1000)))
    print_row(
        "Fit 1,000 columns, sparse rules", f"{large:.1f} s", f"{large / small:.1f}× the time of 100"
    )


def fit_on_two_cores(X, constraint):
    """Wall seconds to fit, GiB of the whole process, and MiB that scoring the rows adds."""
    model, seconds = timed(default(constraint, n_jobs=2).fit, X, clock=time.perf_counter)
    model.score_samples(X[:1])
    tracemalloc.start()
    model.score_samples(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**30 if sys.platform == "darwin" else 2**20
    )
    return seconds, peak, tracemalloc.get_traced_memory()[1] / 2**20


def large_fits(dota):
    rankings = RankingEncoder().fit_transform(random_rankings(2500, 14, np.random.default_rng(0)))
    jobs = {"2,500 rankings of 14 items": (rankings, 'permutation("*")')}
    if dota:
        jobs["dota-disjoint"] = dota_task(dota, disjoint=True)[::2]
    jobs["1,000,000 rows of teams"] = random_teams(1_000_000), TEAMS
    for name, job in jobs.items():
        # A process that was spawned would report this one's peak memory as its own.
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            seconds, peak, scoring = process.submit(fit_on_two_cores, *job).result()
        print_row(
            f"Fit {name}, n_jobs=2",
            f"{seconds:.0f} s wall, {peak:.1f} GiB; scoring them adds {scoring:.0f} MiB",
            "",
        )


def first_and_later(job, source):
    """The wall seconds of a script with no compiled kernel, and of its next run."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_ANSWER.format(job)]
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "cwd": source}
        return [
            timed(subprocess.check_call, command, clock=time.perf_counter, **options)[1]
            for _ in range(2)
        ]


def start_up(earlier):
    for name, job in SMALL_JOBS.items():
        first, later = first_and_later(job, Path(__file__).parents[2])
        ratio = f"{first / first_and_later(job, earlier)[0]:.2f} of its time" if earlier else ""
        print_row(f"First answer on {name}", f"{first:.1f} s wall, later {later:.1f} s", ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--circuits", type=Path, help="the folder of nltcs.psdd and plants.psdd")
    parser.add_argument("--deeprob", help="the python of an environment that has deeprob-kit")
    parser.add_argument("--earlier", help="a checkout of another release, for start_up")
    parser.add_argument("--only", nargs="+", help="the parts to run, such as scoring or start_up")
    given = parser.parse_args()
    parts = [
        (scoring, [given.circuits, given.debd], []),
        (fitting, [given.debd], [given.deeprob]),
        (two_jobs, [given.dota], []),
        (latency, [given.preflib], []),
        (scaling, [], []),
        (large_fits, [], [given.dota]),
        (start_up, [], [given.earlier]),
    ]
    led = make_led(1000, random_state=0)
    default(led.constraint).fit(led.data)  # So that compiling the kernels is not timed.
    print_head("Job", "Measured", "Ratio")
    for part, needed, optional in parts:
        if all(needed) and part.__name__ in (given.only or [part.__name__]):
            part(*needed, *optional)


if __name__ == "__main__":
    main()
