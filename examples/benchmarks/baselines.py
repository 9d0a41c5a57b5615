"""Test log-likelihoods of the baselines with default arguments, and their CPU time to fit."""

import argparse

from skpsdd import ChowLiuTree, LearnPSDD, LearnSPN, SamplePSDDEnsemble, Strudel
from skpsdd.datasets import make_led

from common import (
    DEBD,
    add_data_options,
    debd_task,
    dota_task,
    preflib_task,
    print_head,
    print_row,
    timed,
)

MODELS = {
    "ChowLiuTree": ChowLiuTree(),
    "LearnSPN": LearnSPN(random_state=0),
    "Strudel": Strudel(random_state=0),
    "Strudel(10)": Strudel(10, random_state=0),
    "LearnPSDD": LearnPSDD(random_state=0),
    "SamplePSDDEnsemble": SamplePSDDEnsemble(random_state=0),
}


def measure(model, train, test):
    seconds = timed(model.fit, train)[1]
    return f"{model.score(test):.2f} ({seconds:.1f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    arguments = parser.parse_args()
    if not any(vars(arguments).values()):
        parser.error("name at least one data set")
    for model in MODELS.values():  # So that compiling the kernels is not timed.
        model.fit(make_led(1000, random_state=0).data)

    if arguments.debd:
        tasks = [debd_task(arguments.debd, name) for name in DEBD]
        print_head("", *DEBD)
        for name, model in MODELS.items():
            print_row(name, *(measure(model, *task[:2]) for task in tasks))
    print_head("With the constraint", "LearnPSDD")
    for path, load in [(arguments.preflib, preflib_task), (arguments.dota, dota_task)]:
        if path:
            train, test, constraint = load(path)
            print_row(path.name, measure(LearnPSDD(constraint, random_state=0), train, test))


if __name__ == "__main__":
    main()
