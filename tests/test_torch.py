"""skpsdd.torch, against enumeration, gradcheck and the model's own answers."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skpsdd import Constraint, WeightedModel

torch = pytest.importorskip("torch")
from skpsdd.torch import ConstrainedBernoulli, probability, semantic_loss  # noqa: E402

N = 7
ROWS = torch.tensor(list(itertools.product([0, 1], repeat=N)), dtype=torch.float64)
ONE_HOT = Constraint.from_formula("exactly(1, x0..x2)", 3)
NAN, INF = float("nan"), float("inf")


def random_case(seed, scale=2):
    """Rules; their valid rows; and logits, given cells and labels for six rows."""
    rng = np.random.default_rng(seed)
    forms = ["{} -> {}", "({} ^ {}) | {}", "atmost(2, {}, {}, {}, {})", "{} | ~{} | {}", "~{}"]
    names = [f"x{j}" for j in range(N)]
    formulas = [forms[form].format(*rng.permutation(names)) for form in rng.permutation(5)[:3]]
    rules = Constraint.from_formula(formulas, N)
    valid = ROWS[rules.check(ROWS.numpy())]
    logits = torch.tensor(scale * rng.normal(size=(6, N)), requires_grad=True)
    rows = valid[rng.integers(len(valid), size=6)]
    given, labels = (
        rows.masked_fill(torch.tensor(rng.random((6, N)) < p), NAN) for p in (0.8, 0.2)
    )
    return rules, valid, logits, given, labels


def agree(cells, rows):
    return ((cells[:, None] == rows) | cells[:, None].isnan()).all(2)


@pytest.mark.parametrize("scale", [2, 80, 3000])
@pytest.mark.parametrize("seed", range(6))
def test_every_answer_is_that_of_enumeration(seed, scale):
    rules, valid, logits, given, labels = random_case(seed, scale)
    logs = torch.nn.functional.logsigmoid(logits[:, None] * (2 * valid - 1))
    scores = (logs * given.isnan()[:, None]).sum(2).masked_fill(~agree(given, valid), -INF)
    chances = scores.softmax(1)
    layer = ConstrainedBernoulli(rules, logits, given)
    pairs = [
        (
            layer.log_prob(labels),
            scores.log_softmax(1).masked_fill(~agree(labels, valid), -INF).logsumexp(1),
        ),
        (semantic_loss(rules, logits, given), -scores.logsumexp(1)),
    ]
    for pair in pairs:
        torch.testing.assert_close(*pair)
        torch.testing.assert_close(
            *(torch.autograd.grad(x.sum(), logits, retain_graph=True) for x in pair)
        )
    torch.testing.assert_close(layer.mean, chances @ valid)
    torch.testing.assert_close(layer.mode, valid[scores.argmax(1)])
    torch.testing.assert_close(layer.entropy(), torch.special.entr(chances).sum(1))
    torch.manual_seed(seed)
    shares = (layer.sample((4000,))[:, :, None] == valid).all(3).double().mean(0)
    torch.testing.assert_close(shares, chances, atol=0.03, rtol=0)


@pytest.mark.parametrize("scale", [2, 25, 80])
def test_single_precision_is_as_good_as_it_can_be(scale):
    rules, _, logits, given, labels = random_case(0, scale)
    found = []
    for own in (logits.float(), logits.float().double()):
        layer = ConstrainedBernoulli(rules, own, given)
        scores = layer.log_prob(labels) + semantic_loss(rules, own)
        slopes = torch.autograd.grad(scores.sum(), own)[0]
        found.append([x.float() for x in (scores, slopes, layer.mean, layer.entropy())])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("seed", range(3))
def test_gradcheck(seed):
    rules, _, logits, given, labels = random_case(seed)
    assert torch.autograd.gradcheck(lambda x: semantic_loss(rules, x, given), logits)
    assert torch.autograd.gradcheck(
        lambda x: ConstrainedBernoulli(rules, x[0]).log_prob(labels), logits
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [(), (0,), (2, 0), (4,), (2, 1, 3)])
def test_any_batch_shape(batch, dtype):
    logits = torch.zeros(*batch, 3, dtype=dtype, requires_grad=True)
    layer = ConstrainedBernoulli(ONE_HOT, logits, given=[0, NAN, NAN])
    drawn = layer.sample((5, 2))
    scores = layer.log_prob(drawn)
    results = [
        drawn,
        scores,
        layer.mean,
        layer.mode,
        layer.entropy(),
        semantic_loss(ONE_HOT, logits),
    ]
    shapes = [(5, 2, *batch, 3), (5, 2, *batch), (*batch, 3), (*batch, 3), batch, batch]
    assert [(x.shape, x.dtype) for x in results] == [(shape, dtype) for shape in shapes]
    torch.testing.assert_close(scores, torch.full_like(scores, -np.log(2)))
    torch.testing.assert_close(
        torch.autograd.grad(scores.sum(), logits)[0], (drawn - layer.mean).sum((0, 1))
    )
    assert layer.expand((2, *batch)).mean.equal(layer.mean.expand(2, *batch, 3))


def test_samples_follow_the_seed():
    layer = ConstrainedBernoulli(ONE_HOT, torch.zeros(50, 3))
    draws = [(torch.manual_seed(seed), layer.sample())[1] for seed in (0, 0, 1)]
    assert draws[0].equal(draws[1])
    assert not draws[0].equal(draws[2])


def test_infinite_logits_are_evidence():
    logits = torch.tensor([[-INF, 0, 0], [INF, 80, -80]], requires_grad=True)
    layer = ConstrainedBernoulli(ONE_HOT, logits)
    assert layer.mean.tolist() == [[0, 0.5, 0.5], [1, 0, 0]]
    assert layer.entropy().tolist() == pytest.approx([np.log(2), 0])
    assert layer.log_prob([1, 0, 0]).tolist() == [-INF, 0]
    (layer.log_prob([[0, 1, 0], [1, 0, 0]]).sum() + semantic_loss(ONE_HOT, logits).sum()).backward()
    np.testing.assert_allclose(logits.grad, [[0, 0.5, -0.5], [0, 1, 0]], atol=1e-30)
    assert semantic_loss(ONE_HOT, torch.full((3,), INF)) == INF
    with pytest.raises(ValueError, match="infinite logits of row 0"):
        ConstrainedBernoulli(ONE_HOT, torch.full((3,), INF))


def test_a_label_against_the_rules_or_given_is_impossible():
    layer = ConstrainedBernoulli(ONE_HOT, torch.zeros(3), given=[0, NAN, NAN])
    assert layer.log_prob([[0, 1, 1], [1, 0, 0], [NAN, 0, 0], [NAN] * 3]).tolist() == [-INF] * 3 + [
        0
    ]


def test_frames_and_dicts_are_matched_by_name():
    rules, logits = Constraint.from_formula("dog -> animal", ["animal", "dog"]), torch.zeros(2)
    labels = pd.DataFrame({"dog": [0, 1], "animal": [1, 0]})
    chances = ConstrainedBernoulli(rules, logits).log_prob(labels).exp()
    assert chances.tolist() == pytest.approx([1 / 3, 0])
    assert ConstrainedBernoulli(rules, logits, given={"dog": 1}).mean.tolist() == [1, 1]


def test_a_derivative_that_is_not_there_raises():
    logits = torch.zeros(3, requires_grad=True)
    layer = ConstrainedBernoulli(ONE_HOT, logits)
    model = WeightedModel({"t": "normal(mu, 1)"}, {"mu": 0})
    firsts = [
        layer.log_prob([1, 0, 0]),
        semantic_loss(ONE_HOT, logits),
        probability(model, "t > 1", mu=logits),
    ]
    slopes = [torch.autograd.grad(x.sum(), logits, create_graph=True)[0] for x in firsts]
    for value in [layer.mean, layer.entropy(), *slopes]:
        with pytest.raises(NotImplementedError, match="no derivative"):
            (value.sum() + logits.sum()).backward()
    with pytest.raises(NotImplementedError):
        layer.rsample()


@pytest.mark.parametrize(
    ("rules", "logits", "given", "message"),
    [
        (
            ONE_HOT,
            torch.zeros(2, 2, 3),
            [[0, 1, 0], [1, 1, NAN]],
            r"row \(0, 1\) of given.*exactly",
        ),
        (ONE_HOT, torch.tensor([[0, 0, 0], [0, NAN, 0]]), None, "row 1 have NaN"),
        (Constraint.from_formula("x0", 2), torch.tensor([0, NAN]), None, "row 0 have NaN"),
        (Constraint.from_formula("x0", 2), torch.tensor([NAN, 0]), None, "row 0 have NaN"),
        (ONE_HOT, torch.zeros(3, 2), None, "3 features"),
        (ONE_HOT, torch.zeros(3), [0, 0.5, 0], "only 0, 1 and NaN"),
        (ONE_HOT, torch.zeros(3, dtype=int), None, "floats"),
        ("x0", torch.zeros(1), None, "from_formula"),
        (Constraint.from_formula("mostly(x0)", 1), torch.zeros(1), None, "soft rule"),
        (Constraint.from_formula("x0 & ~x0", 1), torch.zeros(1), None, "unsatisfiable"),
    ],
)
def test_bad_input_is_named(rules, logits, given, message):
    for function in (ConstrainedBernoulli, semantic_loss):
        with pytest.raises((ValueError, TypeError), match=message):
            function(rules, logits, given)


@pytest.mark.parametrize(
    ("event", "tolerance"), [("(off and t > 20) or t > limit", 1e-12), ("t * t * load > 900", 0.03)]
)
def test_probabilities_and_gradients_are_the_models(event, tolerance):
    variables = {"t": "normal(mu, sd)", "off": "bernoulli(0.1)", "load": "uniform(1, sd)"}
    variables["load"] = "t / 40 + 1" if tolerance > 0.01 else variables["load"]

    def model(**values):
        values = {"mu": 20, "sd": 5, "limit": 30} | values
        return WeightedModel(variables, values, n_draws=2**16, random_state=0)

    mu = torch.tensor([[4.0], [22], [29]], dtype=torch.float64).repeat(1, 2).requires_grad_()
    sd = torch.tensor([4.0, 6], dtype=torch.float64).repeat(3, 1).requires_grad_()
    chances = probability(model(), event, sd=sd, mu=mu, limit=31)
    chances.sum().backward()
    for place in np.ndindex(3, 2):
        alone = model(mu=mu[place].item(), sd=sd[place].item(), limit=31)
        assert chances[place].item() == pytest.approx(alone.probability(event), rel=1e-9)
        expected = [alone.gradient(event)[name] for name in ("mu", "sd")]
        assert [mu.grad[place].item(), sd.grad[place].item()] == pytest.approx(
            expected, rel=tolerance, abs=1e-3 * tolerance
        )


def test_parameters_broadcast_and_are_checked():
    model = WeightedModel({"t": "normal(mu, sd)"}, {"mu": 0, "sd": 1})
    mu, sd = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 1), 2])
    assert torch.autograd.gradcheck(
        lambda a, b: probability(model, "t > 1", mu=a, sd=b + 1), (mu, sd)
    )
    assert probability(model, "t > 1", mu=torch.zeros(0)).shape == (0,)
    with pytest.raises(ValueError, match="must be positive, but is -1 in row 1"):
        probability(model, "t > 1", sd=torch.tensor([1, -1]))
    with pytest.raises(ValueError, match="no parameter mean"):
        probability(model, "t > 1", mean=mu)
    with pytest.raises(ValueError, match="not finite in row 0"):
        probability(model, "t > 1", mu=NAN)


def test_the_example_learns_a_temperature():
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "torch_temperature.py"))
    assert found["error"] < found["spread"] / 4
