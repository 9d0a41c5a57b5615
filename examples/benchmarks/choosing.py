"""What each argument of SamplePSDDEnsemble changes: one at a time, from the defaults."""

import argparse

import numpy as np
from scipy.stats import gmean
from sklearn.utils.parallel import Parallel, delayed

from skpsdd import SamplePSDDEnsemble

from common import (
    add_data_options,
    debd_task,
    dota_task,
    preflib_task,
    print_head,
    print_row,
    timed,
)

CHANGES = [
    *({"k": k} for k in (1, 4, 8, 64)),
    *({"vtree_bias": bias} for bias in (0, 0.5, 0.75, 1, None)),
    *({"n_estimators": n} for n in (1, 12, 48, 192)),
    *({"combiner": name} for name in ("uniform", "likelihood", "em", "stacking", "bmc")),
    {"prior": "laplace"},
]


def load_tasks(arguments):
    tasks = {}
    if arguments.preflib:
        train, *rest = tasks["ranking"] = preflib_task(arguments.preflib)
        tasks["ranking, 30 rows"] = train[:30], *rest
    if arguments.dota:
        train, *rest = dota_task(arguments.dota)
        tasks["dota, 10,000 rows"] = train[:10_000], *rest
    if arguments.debd:
        tasks |= {
            name: debd_task(arguments.debd, name)
            for name in ("mushrooms", "plants", "accidents", "dna")
        }
    return tasks


def measure(change, train, test, constraint):
    """The test score, the mean size of a member, and the time to fit."""
    model = SamplePSDDEnsemble(constraint=constraint, random_state=0, **change)
    seconds = timed(model.fit, train)[1]
    return model.score(test), np.mean([c.n_elements for c in model.circuits_]), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one per core")
    arguments = parser.parse_args()
    if not (tasks := load_tasks(arguments)):
        parser.error("name at least one data set")
    with Parallel(arguments.jobs) as parallel:

        def on_all_tasks(change):
            return np.array(parallel(delayed(measure)(change, *task) for task in tasks.values()))

        on_all_tasks({"n_estimators": 4})  # So that compiling the kernels is not timed.
        default = on_all_tasks({})
        print_head("Change", *tasks, "Size", "Time")
        for change in CHANGES:
            results, ((name, value),) = on_all_tasks(change), change.items()
            gains = (f"{gain:+z.2f}" for gain in results[:, 0] - default[:, 0])
            ratios = (f"{ratio:.1f}×" for ratio in gmean(results[:, 1:] / default[:, 1:]))
            print_row(f"`{name}={value!r}`", *gains, *ratios)


if __name__ == "__main__":
    main()
