"""What the benchmarks share: timing, Markdown tables and the splits of the tasks."""

import time
from pathlib import Path

import numpy as np

from skpsdd.datasets import load_debd, load_dota2, load_preflib

DEBD = ["nltcs", "plants", "baudio", "accidents", "dna"]


def timed(function, *args, clock=time.process_time, **options):
    """The result of a call, and the seconds that it took."""
    start = clock()
    return function(*args, **options), clock() - start


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def add_data_options(parser):
    parser.add_argument("--debd", type=Path, help="the folder of nltcs.train.data and the like")
    parser.add_argument("--preflib", type=Path, help="a PrefLib file; its complete rankings count")
    parser.add_argument("--dota", type=Path, help="dota2Dataset.zip")


# A task is (training rows, test rows, constraint).


def split(X, constraint):
    return *np.split(X, [int(0.7 * len(X))]), constraint


def debd_task(folder, name):
    train, test = (load_debd(min(folder.glob(f"{name}.{p}.data*"))) for p in ("train", "test"))
    return train.data, test.data, train.constraint


def preflib_task(path, top=None):
    vote = load_preflib(path, top=top, partial=False)
    return split(vote.data, vote.constraint)


def dota_task(path, disjoint=False):
    train, test = (load_dota2(path, part, disjoint=disjoint) for part in ("train", "test"))
    return train.data, test.data, train.constraint


def random_rankings(n_rows, n_items, rng):
    """Orders from a mixture of three Plackett-Luce models."""
    tastes = rng.normal(size=(3, n_items))
    return np.argsort(tastes[rng.integers(3, size=n_rows)] + rng.gumbel(size=(n_rows, n_items)))
