"""Top-down search along a pseudo-tree, which leaves an AND/OR diagram as its trace.

Given the values above it, what is left of the rules in a subtree is known from three kinds of
*fact*: the literals that propagation has set there, the long clauses that are satisfied, and the
node that each BDD has come to. Each fact has 128 random bits, which are added to the *digest* of
the deepest level that it concerns. The sum over a subtree is the key under which its diagram is
remembered, so a key costs the same however many clauses there are. Two remainders that differ
have the same key with a chance of about 2**-128.
"""

from typing import NamedTuple

import numpy as np

from skpsdd.base.jit import inline, kernel
from skpsdd.logic.diagram import FALSE, TRUE, Diagram, ends_of_subtrees
from skpsdd.logic.tree.propagation import N_SET, VISITS, Propagator, assume, grouped

# Propagation visits about so many literals in the time of one step of a BDD operation.
VISITS_PER_STEP = 16
_LEVELS_PER_VISIT = 12  # Summing digests is so much faster than visiting literals.
_MAX_ENTRIES = 2**23  # Each takes 60 bytes.
_PAUSED, _UNKNOWN = -1, -1

# The columns of `frames`, which has a row for each level and a last one above the roots. First
# the tree, and then the state of the search: a level is on the stack at most once.
_VARIABLE, _PARENT, _END, _LAST_CHILD, _PREVIOUS_SIBLING = range(5)
_VALUE, _LOW, _BELOW, _N_SET_BEFORE, _OWN_KEY, _OWN_KEY_2 = range(5, 11)
# The columns of `facts`: their bits, their level, and how many true literals bring them about.
_BITS, _BITS_2, _HOME, _N_CAUSES = range(4)
# The columns of `bdd_nodes`, after their bits.
_TEST, _IF_0, _IF_1 = range(2, 5)
# The columns of `readers`, with a row for each BDD at each level that it reads.
_BDD, _BDD_HOME, _NODE_BEFORE = range(3)
# The columns of `table`: a key in two halves, and its node plus one, which is 0 while empty.
_KEY, _KEY_2, _NODE = range(3)
# The places of `counts`: nodes, entries of the table, edges and forks of the automaton, and
# where the search stands.
_N_NODES, _N_ENTRIES, _SIZE, _LEVEL, _CHILD = range(5)


class Trace(NamedTuple):
    """The diagram that a search found, if it ended; the size of its automaton; its steps."""

    diagram: Diagram | None
    size: int
    steps: int


def search(
    clauses: Propagator, bdds: Diagram, parent: np.ndarray, max_steps: int, max_size: int
) -> Trace:
    """Conjoin `clauses` and the roots of `bdds`, whose order is the preorder of the tree `parent`.

    The variables of each clause and of each BDD must lie on one path of the tree.
    """
    n, rng = len(parent), np.random.default_rng(0)
    arrays = (
        *clauses.arrays,
        *_facts(clauses, np.argsort(bdds.order), rng),
        *_cursors(bdds, rng),
        np.zeros((2, n), np.int64),
    )
    frames = _frames(bdds.order, parent)
    frames[n, _BELOW] = FALSE if FALSE in bdds.roots else TRUE
    counts = np.array([2, 0, 0, n, frames[n, _LAST_CHILD]])
    nodes = np.array([(n, FALSE, FALSE), (n, TRUE, TRUE)], np.int32)
    table = np.zeros((0, 3), np.int64)
    first_visit = clauses.visits
    last_visit = first_visit + max_steps * VISITS_PER_STEP
    root, capacity = _PAUSED, 512 << n.bit_length() // 2
    while root == _PAUSED and clauses.visits < last_visit and counts[_SIZE] < max_size:
        if counts[_N_ENTRIES] + 8 > len(nodes):
            if capacity > _MAX_ENTRIES:
                break
            nodes, table = np.resize(nodes, (capacity, 3)), _rehashed(table, 2 * capacity)
            capacity *= 4 if capacity < _MAX_ENTRIES // 16 else 2
        # A pause now and then lets Ctrl-C through.
        pause = min(clauses.visits + 2**26, last_visit)
        root = _search(*arrays, frames, table, nodes, counts, pause, max_size)
    clauses.retract(0)
    steps = (clauses.visits - first_visit) // VISITS_PER_STEP
    if root == _PAUSED:
        return Trace(None, max_size, steps)
    level, low, high = nodes[: counts[_N_NODES]].T.copy()
    diagram = Diagram(bdds.order, level, low, high, np.array([root], np.int32), parent)
    return Trace(diagram, int(counts[_SIZE]), steps)


def _frames(order: np.ndarray, parent: np.ndarray) -> np.ndarray:
    n = len(order)
    parents = np.where(parent < 0, n, parent).tolist()
    last_child, previous_sibling = [-1] * (n + 1), []
    for level, above in enumerate(parents):
        previous_sibling.append(last_child[above])
        last_child[above] = level
    frames = np.zeros((n + 1, 11), np.int64)
    frames[:n, _VARIABLE], frames[:n, _PARENT] = order, parents
    frames[:n, _END], frames[:n, _PREVIOUS_SIBLING] = ends_of_subtrees(parent), previous_sibling
    frames[:, _LAST_CHILD] = last_child
    return frames


def _random_bits(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(-(2**63), 2**63, (n, 2), np.int64)


def _facts(clauses: Propagator, levels: np.ndarray, rng: np.random.Generator) -> tuple:
    """The facts that each literal brings about: itself, and each long clause that holds it.

    After propagation a clause of two is satisfied or untouched, so the literals tell its state.
    """
    literals, lengths = np.arange(2 * len(levels)), np.diff(clauses.start)
    long = lengths[lengths > 2]
    causes = np.r_[literals, clauses.literals[np.repeat(lengths > 2, lengths)]]
    effects = np.r_[literals, len(literals) + np.repeat(np.arange(len(long)), long)]
    home = np.zeros(len(literals) + len(long), np.int64)
    np.maximum.at(home, effects, levels[causes >> 1])
    facts = np.c_[_random_bits(len(home), rng), home, np.zeros_like(home)]
    return *grouped(causes, effects, len(literals)), facts


def _cursors(bdds: Diagram, rng: np.random.Generator) -> tuple:
    """The BDDs that read each level, the node that each is at, and all their nodes."""
    supports = [bdds.levels_under(root) for root in bdds.roots.tolist()]
    rows = [(level, i, levels[-1], 0) for i, levels in enumerate(supports) for level in levels]
    table = np.array(rows, np.int64).reshape(-1, 4)
    reader_start, readers = grouped(table[:, 0], table[:, 1:], len(bdds.order))
    nodes = np.c_[_random_bits(len(bdds.level), rng), bdds.level, bdds.low, bdds.high]
    return reader_start, np.ascontiguousarray(readers), bdds.roots.astype(np.int64), nodes


def _rehashed(table: np.ndarray, size: int) -> np.ndarray:
    """A larger table with the same entries, where linear probing would have put them."""
    entries = table[table[:, _NODE] > 0]
    slots = _hash.py_func(entries[:, _KEY], entries[:, _KEY_2], size)
    by_slot, ranks = np.argsort(slots), np.arange(len(slots))
    larger = np.zeros((size, 3), np.int64)
    larger[np.maximum.accumulate(slots[by_slot] - ranks) + ranks] = entries[by_slot]
    return larger


@inline
def _hash(key: int, key_2: int, size: int) -> int:
    """A place in a table of `size` rows. The last few are left for the probes that run over."""
    return ((key * 0x2545F4914F6CDD1D + key_2) * 0x5851F42D4C957F2D >> 36 & size - 1) * 15 >> 4


@inline
def _slot(table: np.ndarray, key: int, key_2: int) -> int:
    """The row of `table` that holds this key, or is empty and may."""
    slot = _hash(key, key_2, len(table))
    while table[slot, _NODE] and (table[slot, _KEY] != key or table[slot, _KEY_2] != key_2):
        slot = slot + 1 & len(table) - 1
    return slot


@inline
def _store(table: np.ndarray, counts: np.ndarray, key: int, key_2: int, node: int) -> None:
    slot = _slot(table, key, key_2)
    table[slot, _KEY] = key
    table[slot, _KEY_2] = key_2
    table[slot, _NODE] = node + 1
    counts[_N_ENTRIES] += 1


@inline
def _node(
    table: np.ndarray, nodes: np.ndarray, counts: np.ndarray, level: int, low: int, high: int
) -> int:
    """The one node of this content. Where none is needed, the automaton still has a state."""
    is_fork = level < 0
    n_false = (low == FALSE) + (high == FALSE)
    if n_false + is_fork >= 2:
        return FALSE
    node = table[_slot(table, low << 32 | high, level), _NODE] - 1
    if node == _UNKNOWN:
        if high == (TRUE if is_fork else low):
            node = low
        elif is_fork and low == TRUE:
            node = high
        else:
            node = counts[_N_NODES]
            nodes[node, 0] = level
            nodes[node, 1] = low
            nodes[node, 2] = high
            counts[_N_NODES] += 1
        _store(table, counts, low << 32 | high, level, node)
        counts[_SIZE] += 2 - (is_fork | (n_false > 0) | (low == high))
    return node


@inline
def _record(
    fact_start: np.ndarray,
    fact_of: np.ndarray,
    facts: np.ndarray,
    digest: np.ndarray,
    literal: int,
    sign: int,
) -> int:
    """Add the facts of `literal` to `digest`, or with the sign -1 take them out. Gives visits."""
    for i in range(fact_start[literal], fact_start[literal + 1]):
        fact = fact_of[i]
        facts[fact, _N_CAUSES] += sign
        if facts[fact, _N_CAUSES] == (sign > 0):
            digest[0, facts[fact, _HOME]] += sign * facts[fact, _BITS]
            digest[1, facts[fact, _HOME]] += sign * facts[fact, _BITS_2]
    return 2 * (fact_start[literal + 1] - fact_start[literal])


@inline
def _move(
    readers: np.ndarray,
    cursor: np.ndarray,
    bdd_nodes: np.ndarray,
    digest: np.ndarray,
    i: int,
    new: int,
) -> None:
    """Put the BDD of reader `i` at the node `new`."""
    old = cursor[readers[i, _BDD]]
    readers[i, _NODE_BEFORE] = old
    cursor[readers[i, _BDD]] = new
    digest[0, readers[i, _BDD_HOME]] += bdd_nodes[new, _BITS] - bdd_nodes[old, _BITS]
    digest[1, readers[i, _BDD_HOME]] += bdd_nodes[new, _BITS_2] - bdd_nodes[old, _BITS_2]


@kernel
def _search(
    start: np.ndarray,
    literals: np.ndarray,
    occurs_start: np.ndarray,
    occurs: np.ndarray,
    holds: np.ndarray,
    trail: np.ndarray,
    tally: np.ndarray,
    fact_start: np.ndarray,
    fact_of: np.ndarray,
    facts: np.ndarray,
    reader_start: np.ndarray,
    readers: np.ndarray,
    cursor: np.ndarray,
    bdd_nodes: np.ndarray,
    digest: np.ndarray,
    frames: np.ndarray,
    table: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    last_visit: int,
    max_size: int,
) -> int:
    """Go on with the search. Gives the root of the diagram, or _PAUSED at any limit.

    Under each value of `level` its children are compiled from the last to the first. `child` is
    the next of them, and _BELOW the conjunction of those that are done.
    """
    level = counts[_LEVEL]
    child = counts[_CHILD]
    while tally[VISITS] < last_visit and counts[_SIZE] < max_size:
        if counts[_N_ENTRIES] + 8 > len(nodes):
            break
        tally[VISITS] += VISITS_PER_STEP
        found = np.int64(_UNKNOWN)  # The diagram of `child`.
        if child >= 0 and frames[level, _BELOW] != FALSE:
            key = key_2 = child * 0x2545F4914F6CDD1D + 0x5851F42D4C957F2D
            # Unsigned indices need no test for counting from the end, so this loop is vectorised.
            for deeper in range(np.uint64(child), np.uint64(frames[child, _END])):
                key += digest[0, deeper]
                key_2 += digest[1, deeper]
            tally[VISITS] += (frames[child, _END] - child) // _LEVELS_PER_VISIT
            found = table[_slot(table, key, key_2), _NODE] - 1
            if found == _UNKNOWN:
                level = child
                frames[level, _OWN_KEY] = key
                frames[level, _OWN_KEY_2] = key_2
                frames[level, _VALUE] = 0
        elif level == len(frames) - 1:
            return frames[level, _BELOW]
        else:
            # This value is done with: take it back, and close the level if it was the second.
            for i in range(frames[level, _N_SET_BEFORE], tally[N_SET]):
                holds[trail[i]] = False
                tally[VISITS] += _record(fact_start, fact_of, facts, digest, trail[i], np.int64(-1))
            tally[N_SET] = frames[level, _N_SET_BEFORE]
            for i in range(reader_start[level], reader_start[level + 1]):
                _move(readers, cursor, bdd_nodes, digest, i, readers[i, _NODE_BEFORE])
            if frames[level, _VALUE] == 0:
                frames[level, _LOW] = frames[level, _BELOW]
                frames[level, _VALUE] = 1
            else:
                found = _node(
                    table, nodes, counts, level, frames[level, _LOW], frames[level, _BELOW]
                )
                _store(table, counts, frames[level, _OWN_KEY], frames[level, _OWN_KEY_2], found)
                child = level
                level = frames[level, _PARENT]
        if found != _UNKNOWN:
            if child != frames[level, _LAST_CHILD]:
                found = _node(table, nodes, counts, ~child, found, frames[level, _BELOW])
            frames[level, _BELOW] = found
            child = frames[child, _PREVIOUS_SIBLING]
            continue
        # Set the next value of `level`.
        value = frames[level, _VALUE]
        frames[level, _N_SET_BEFORE] = tally[N_SET]
        literal = 2 * frames[level, _VARIABLE] + value
        possible = assume(start, literals, occurs_start, occurs, holds, trail, tally, literal)
        for i in range(frames[level, _N_SET_BEFORE], tally[N_SET]):
            tally[VISITS] += _record(fact_start, fact_of, facts, digest, trail[i], np.int64(1))
        for i in range(reader_start[level], reader_start[level + 1]):
            node = cursor[readers[i, _BDD]]
            if bdd_nodes[node, _TEST] == level:
                node = bdd_nodes[node, _IF_0 + value]
            _move(readers, cursor, bdd_nodes, digest, i, node)
            possible &= node != FALSE
            tally[VISITS] += 4
        frames[level, _BELOW] = TRUE if possible else FALSE
        child = frames[level, _LAST_CHILD]
    counts[_LEVEL] = level
    counts[_CHILD] = child
    return _PAUSED
