import pytest

from skpsdd.logic.symmetry import interchangeable

from oracle import compiled


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("exactly(2, x0..x8)", [((9, 1), False)]),
        ("permutation(x0..x8)", [((3, 3), True)]),
        # The rows of this square can trade places, but not with its columns.
        (
            [f"exactly(1, x{i}..x{i + 2})" for i in (0, 3, 6)]
            + ["atmost(1, x0, x3, x6)", "atmost(2, x1, x4, x7)"],
            [((3, 3), False)],
        ),
        ("(x0 -> x1) & (x1 -> x2)", []),
    ],
)
def test_runs(formula, expected):
    automaton = compiled(formula, 9).automaton()
    assert [(run.levels.shape, run.is_ranking) for run in interchangeable(automaton)] == expected
