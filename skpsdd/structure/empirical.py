"""The distribution of the rows themselves, as a circuit."""

import numpy as np

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.weighted import WeightedGraph


def empirical_member(bits: np.ndarray, weights: np.ndarray) -> WeightedGraph:
    """A sum over the distinct rows of `bits`, in proportion to their positive `weights`.

    A row is a balanced tree of products, and rows share the parts in which they agree. So a
    sparse row adds only a few nodes for each of its ones.
    """
    builder = Builder(bits.shape[1])

    def parts(first: int, stop: int) -> np.ndarray:
        """For each row, the node of its values in the columns ``first:stop``."""
        if stop - first == 1:
            return 2 * first + bits[:, first].astype(np.int64)
        middle = (first + stop) // 2
        codes, inverse = np.unique(
            parts(first, middle) << 32 | parts(middle, stop), return_inverse=True
        )
        nodes = [builder.node([divmod(code, 1 << 32)]) for code in codes.tolist()]
        return np.array(nodes, np.int64)[inverse]

    elements = [(row, builder.unit) for row in parts(0, bits.shape[1]).tolist()]
    root = builder.node(elements, np.log(weights / weights.sum()).tolist())
    return builder.build(root)
