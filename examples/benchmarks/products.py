"""Compiling product models, and a configurator's queries on them. Set OMP_NUM_THREADS=1.

Times are CPU seconds. Two made-up models, whose rules are wide, follow the files that are given.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np

from skpsdd.io import read_dimacs

from common import print_head, print_row, timed


def long_clause(rng):
    """A hierarchy of 1,500 options, in which one of 396 scattered leaves must be chosen."""
    parent = [rng.integers(1, option // 4 + 2) for option in range(2, 1501)]
    leaves = np.setdiff1d(np.arange(2, 1501), parent)
    clauses = [[-option, above] for option, above in enumerate(parent, 2)]
    return 1500, [[1], *clauses, rng.choice(leaves, 396, replace=False)]


def large_group(rng):
    """One of 350 boards, each of which settles one of 77 vendors and one of 20 processors."""
    boards, vendors, processors = np.split(np.arange(1, 448), [350, 427])
    clauses = [[-board, rng.choice(group)] for group in (vendors, processors) for board in boards]
    for group in (boards, vendors, processors):
        clauses += [group, *itertools.combinations(-group, 2)]
    return 447, clauses


def write(path, n_variables, clauses):
    lines = [" ".join(map(str, [*clause, 0])) for clause in clauses]
    path.write_text("\n".join([f"p cnf {n_variables} {len(clauses)}", *lines, ""]))
    return path


def measure(path):
    rules, compiling = timed(read_dimacs, path)
    rows, sampling = timed(rules.sample, 1000, random_state=0)
    half_made = np.where(np.random.default_rng(0).random(rows.shape) < 0.9, np.nan, rows)
    deducing = timed(rules.deduce, half_made)[1]
    sizes = (f"{size:,}" for size in (len(rules.features), len(rules.rules), rules.n_nodes))
    return path.stem, *sizes, f"{compiling:.1f} s", f"{sampling:.2f} s", f"{deducing:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="DIMACS files")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        shapes = (long_clause, large_group)
        made_up = [write(Path(folder, f"{shape.__name__}.cnf"), *shape(rng)) for shape in shapes]
        files = [*parser.parse_args().files, *made_up]
        measure(made_up[0])  # So that compiling the kernels is not timed.
        print_head(
            "Model", "Columns", "Clauses", "Nodes", "Compile", "Sample 1,000", "Deduce 1,000"
        )
        for path in files:
            print_row(*measure(path))


if __name__ == "__main__":
    main()
