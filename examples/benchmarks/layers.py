"""Semantic loss, forward and backward on one core, beside KLay on an SDD of the same rules.

It needs torch, klaycircuits and pysdd. KLay gets the faster of its ways of batching.
"""

import itertools
import time

import klay
import numpy as np
import torch
from pysdd.sdd import SddManager, Vtree

from skpsdd import Constraint
from skpsdd.torch import semantic_loss

from common import print_head, print_row


def rule_sets():
    """Each with its name."""
    cells = list(itertools.product(range(4), repeat=2))
    edges = [
        (a, b) for a, b in itertools.combinations(cells, 2) if np.abs(np.subtract(a, b)).sum() == 1
    ]
    yield "All paths of a 4 × 4 grid", Constraint.paths(edges)
    yield "Permutations of 6", Constraint.from_formula("permutation(x0..x35)", 36)
    hierarchy = [f"x{j} -> x{(j - 1) // 4}" for j in range(1, 341)]
    yield "A hierarchy of 341 labels", Constraint.from_formula(hierarchy, 341)


def as_sdd(constraint):
    """By Shannon's expansion of each rule, under a vtree that PySDD then minimises."""
    diagram = constraint._rule_set.diagram  # Only a benchmark may look inside.
    order = (diagram.order + 1).tolist()
    manager = SddManager.from_vtree(Vtree(len(order), order, "right"))
    whole = manager.true()
    for root in diagram.roots[1:]:
        nodes = {0: manager.false(), 1: manager.true()}
        for node in diagram.nodes_under(root):
            test = manager.literal(order[diagram.level[node]])
            nodes[node] = (test & nodes[diagram.high[node]]) | (~test & nodes[diagram.low[node]])
        whole &= nodes[root]
    whole.ref()
    manager.minimize()
    return manager, whole


def seconds(loss, logits):
    """Of one step, at best."""
    times = []
    while len(times) < 3 or sum(times[1:]) < 1:
        start = time.process_time()
        torch.autograd.grad(loss(logits).sum(), logits)
        times.append(time.process_time() - start)
    return min(times)


def klay_losses(sdd):
    """In logarithms and in plain numbers; under vmap, and with the whole batch at once."""
    circuit = klay.Circuit()
    circuit.add_sdd(sdd)
    for semiring, label in (("log", torch.nn.functional.logsigmoid), ("real", torch.sigmoid)):
        module = circuit.to_torch_module(semiring, compile=False)

        def by_vmap(logits, module=module, label=label):
            return torch.vmap(module)(label(logits), label(-logits))[:, 0]

        def at_once(logits, module=module, label=label):
            return module(label(logits), label(-logits))[:, 0]

        for way in (by_vmap, at_once):
            yield (lambda x, f=way: -f(x)) if semiring == "log" else (lambda x, f=way: -f(x).log())


torch.set_num_threads(1)
torch.manual_seed(0)
print_head("Rules", "Batch", "skpsdd, ms", "KLay, ms", "Ratio")
for name, constraint in rule_sets():
    manager, sdd = as_sdd(constraint)
    for size in (64, 1024):
        logits = torch.randn(size, len(constraint.features), requires_grad=True)
        expected = semantic_loss(constraint, logits)
        ours = seconds(lambda x: semantic_loss(constraint, x), logits)  # noqa: B023
        right = [f for f in klay_losses(sdd) if torch.allclose(f(logits), expected, rtol=1e-3)]
        theirs = min(seconds(loss, logits) for loss in right)
        print_row(
            name, f"{size:,}", f"{1e3 * ours:.2f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.0f}"
        )
