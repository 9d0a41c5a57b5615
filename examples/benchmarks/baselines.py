"""Test log-likelihoods of the baselines with default arguments, and their CPU time to fit."""

import argparse
from pathlib import Path

from skpsdd import ChowLiuTree, LearnPSDD, LearnSPN, SamplePSDDEnsemble, Strudel
from skpsdd.datasets import make_led

from common import DEBD, debd_task, print_head, print_row, timed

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
    parser.add_argument("debd", type=Path, help="the folder of nltcs.train.data and the like")
    folder = parser.parse_args().debd
    for model in MODELS.values():  # So that compiling the kernels is not timed.
        model.fit(make_led(1000, random_state=0).data)

    tasks = [debd_task(folder, name) for name in DEBD]
    print_head("", *DEBD)
    for name, model in MODELS.items():
        print_row(name, *(measure(model, *task[:2]) for task in tasks))


if __name__ == "__main__":
    main()
