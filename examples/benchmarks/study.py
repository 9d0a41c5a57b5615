"""Rerun the study of Geh and Mauá (2021): their Figures 4, 6 and 7, as pictures and a table.

Without --preflib the rankings are generated, and without --dota that task is left out.
"""

import argparse
import math
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from skpsdd import (
    ChowLiuTree,
    Constraint,
    LearnPSDD,
    LearnSPN,
    RankingEncoder,
    SamplePSDDEnsemble,
    Strudel,
)
from skpsdd.datasets import make_led, make_led_pixels

from common import dota_task, preflib_task, print_head, print_row, random_rankings, split, timed

COMBINERS = ["uniform", "likelihood", "em", "stacking", "bmc"]
# k and the number of members of the published algorithm, for each task.
SETTINGS = {
    "led": (32, 100),
    "led-pixels": (8, 100),
    "top-k": (3, 100),
    "ranking": (3, 100),
    "dota": (3, 30),
}
published = partial(SamplePSDDEnsemble, exact=False, prior="laplace", random_state=0)


def load_tasks(arguments):
    tasks = {}
    for name, make in {"led": make_led, "led-pixels": make_led_pixels}.items():
        led = make(random_state=0)
        tasks[name] = led.data[:5000], led.data[5000:], led.constraint
    orders = random_rankings(5000, 2 * arguments.top, np.random.default_rng(0))
    for name, top in {"top-k": arguments.top, "ranking": None}.items():
        if arguments.preflib:
            tasks[name] = preflib_task(arguments.preflib, top)
        else:
            encoder = RankingEncoder(top)
            tasks[name] = split(encoder.fit_transform(orders), encoder.constraint_)
    if arguments.dota:
        tasks["dota"] = dota_task(arguments.dota)
    return tasks


def methods(task, constraint, quick):
    k, n_members = SETTINGS[task]
    return {
        "default": SamplePSDDEnsemble(constraint=constraint, random_state=0),
        **{
            f"published, {name}": published(
                k, 3 if quick else n_members, None, name, constraint=constraint
            )
            for name in COMBINERS
        },
        "LearnPSDD": LearnPSDD(constraint, random_state=0),
        "Strudel": Strudel(random_state=0),
        "Strudel(10)": Strudel(10, random_state=0),
        "LearnSPN": LearnSPN(random_state=0),
        "ChowLiuTree": ChowLiuTree(),
    }


def fit_and_score(model, train, test):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*spent the budget")
        model, seconds = timed(clone(model).fit, train)
    return model.score(test), seconds


def learning_curves(tasks, quick, parallel):
    """Figure 4. Returns each method's score and time with all rows, by task."""
    figure, grid = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
    finals = {}
    for ax, (task, (train, test, constraint)) in zip(grid.flat, tasks.items(), strict=False):
        sizes = np.geomspace(2, 200 if quick else len(train), 2 if quick else 7).round().astype(int)
        models = methods(task, constraint, quick)
        calls = (delayed(fit_and_score)(m, train[:n], test) for m in models.values() for n in sizes)
        results = np.reshape(parallel(calls), (len(models), len(sizes), 2))
        finals[task] = dict(zip(models, results[:, -1], strict=True))
        for name, result in zip(models, results, strict=True):
            style = {"color": "k", "lw": 2.5} if name == "default" else {"lw": 1.2}
            style |= {"ls": "--" if name.startswith("published") else "-", "marker": "."}
            ax.semilogx(sizes, result[:, 0], label=name, **style)
            if task == "ranking":
                grid[-1, -1].loglog(sizes, result[:, 1], **style)
        uniform = -math.log(Constraint.from_formula(constraint, train.shape[1]).count())
        ax.axhline(uniform, color="gray", ls=":", label="uniform over valid rows")
        low, high = min(results[:, 1:, 0].min(), uniform), results[..., 0].max()
        ax.set_ylim(1.1 * low - 0.1 * high, 1.05 * high - 0.05 * low)  # Two rows score far lower.
        ax.set(title=task, xlabel="training rows", ylabel="mean test log-likelihood")
    grid[-1, -1].set(title="time on ranking", xlabel="training rows", ylabel="CPU seconds to fit")
    for ax in grid.flat[len(tasks) : -1]:
        ax.remove()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure, finals


def assess(model, train, test, probes, is_valid):
    """Likelihood, consistency and size: of the ensemble, and of each member."""
    model, seconds = timed(clone(model).fit, train)
    with warnings.catch_warnings(action="ignore"):  # Most probes break the constraint.
        scores = [part.score_samples(test).mean() for part in (model, *model.circuits_)]
        right = [
            (np.isfinite(part.score_samples(probes)) == is_valid).mean()
            for part in (model, *model.circuits_)
        ]
    sizes = [circuit.n_elements for circuit in model.circuits_]
    return scores, right, [np.mean(sizes), *sizes], [seconds] * len(scores)


def sweeps(task, quick, parallel):
    """Figures 6 and 7. Consistency is the share of random rows that are rightly ruled in or out."""
    train, test, constraint = task
    probes = np.random.default_rng(0).integers(2, size=(5000, train.shape[1]))
    is_valid = Constraint.from_formula(constraint, train.shape[1]).check(probes)
    model = published(3, 5 if quick else 100, None, constraint=constraint)
    grids = {
        "vtree_bias": np.linspace(0, 1, 3 if quick else 11),
        "k": [2, 3, 4, 6, 8, 12, 16, 24, 32][:: 4 if quick else 1],
    }
    labels = [
        "mean test log-likelihood",
        "consistency",
        "elements in a member",
        "CPU seconds to fit",
    ]
    figure, grid = plt.subplots(4, 2, figsize=(10, 10), sharex="col", layout="constrained")
    for axes, (argument, values) in zip(grid.T, grids.items(), strict=True):
        for combiner in COMBINERS:
            models = [clone(model).set_params(combiner=combiner, **{argument: v}) for v in values]
            results = parallel(delayed(assess)(m, train, test, probes, is_valid) for m in models)
            for ax, label, result in zip(axes, labels, np.swapaxes(results, 0, 1), strict=True):
                ax.plot(values, result[:, 0], ".-", label=combiner)
                ax.set_ylabel(label)
                if combiner == COMBINERS[-1]:
                    low, high = result[:, 1:].min(axis=1), result[:, 1:].max(axis=1)
                    ax.fill_between(values, low, high, color="0.9", label="single members")
        axes[0].set_title("k=3" if argument == "vtree_bias" else "vtree_bias=None")
        axes[-1].set_xlabel(argument)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preflib", type=Path, help="a PrefLib file, such as sushi's")
    parser.add_argument("--top", type=int, default=4, help="k of the top-k task; the paper's is 5")
    parser.add_argument("--dota", type=Path, help="dota2Dataset.zip")
    parser.add_argument("--quick", action="store_true", help="few rows, members and points")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one per core")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    tasks, parallel = load_tasks(arguments), Parallel(arguments.jobs)

    figure, finals = learning_curves(tasks, arguments.quick, parallel)
    figure.savefig(arguments.out / "study_curves.png", dpi=80)
    print_head("", *finals)
    for name in finals["led"]:
        print_row(name, *(f"{final[name][0]:.2f}" for final in finals.values()))
    figure = sweeps(tasks["top-k"], arguments.quick, parallel)
    figure.savefig(arguments.out / "study_sweeps.png", dpi=80)


if __name__ == "__main__":
    main()
