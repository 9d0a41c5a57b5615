import html
import re
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import Circuit, FullyFactorized
from skpsdd.circuit.builder import Builder
from skpsdd.plot import plot_circuit, plot_samples, plot_vtree

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
ODD_NAMES = ["<b>a</b>", 'say "hi"', "a&amp;b", "\\N \\n \\", "é|{x}:y", "]; n0 -> n1 //", "a\nb\0"]


def texts(picture):
    svg = picture.pipe("svg", encoding="utf-8")
    return [html.unescape(text) for text in re.findall(r"<text[^>]*>(.*?)</text>", svg)]


@needs_dot
def test_a_circuit_shows_literals_chances_and_weights():
    builder = Builder(3)
    shared = builder.node([(builder.literal(1, 1), builder.bernoulli(2, np.log([0.9, 0.1])))])
    elements = [(builder.literal(0, value), shared) for value in (0, 1)]
    circuit = Circuit(builder.build(builder.node(elements, np.log([0.25, 0.75]))))
    picture = plot_circuit(circuit, feature_names=["a", "b", "c"])
    shown = sorted(filter(None, map(str.strip, texts(picture))))
    assert shown == ["+", "0.25", "0.75", "a", "b", "c: 0.1", "¬a"]
    assert picture.source.count("->") == 4
    assert "<svg" in picture._repr_mimebundle_()["image/svg+xml"]


@needs_dot
def test_names_stay_text():
    circuit = (
        FullyFactorized().fit(pd.DataFrame([[0] * 7, [1] * 7], columns=ODD_NAMES)).circuits_[0]
    )
    shown = [*ODD_NAMES[:-1], "a b "]
    assert sorted(texts(plot_vtree(circuit))) == sorted(shown)
    assert {f"{name}: 0.5" for name in shown} <= set(texts(plot_circuit(circuit)))


@needs_dot
def test_one_column():
    circuit = FullyFactorized().fit([[1]]).circuits_[0]
    assert texts(plot_circuit(circuit)) == ["x0: 0.75"]
    assert texts(plot_vtree(circuit.vtree)) == ["x0"]


@pytest.mark.parametrize(
    ("plot", "limit"), [(plot_circuit, "max_elements"), (plot_vtree, "max_leaves")]
)
def test_refusals(plot, limit, monkeypatch):
    model = FullyFactorized().fit(np.ones((1, 400)))
    with pytest.raises(ValueError, match="circuits_"):
        plot(model)
    with pytest.raises(ValueError, match=f"too large to draw.*raise {limit}"):
        plot(model.circuits_[0])
    assert "x399" in plot(model.circuits_[0], **{limit: 400}).source
    with pytest.raises(ValueError, match="list of 400 names"):
        plot(model.circuits_[0], feature_names=["a"], **{limit: 400})
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match="plot extra"):
        plot(model.circuits_[0], **{limit: 400})


def test_a_circuit_without_a_vtree():
    with pytest.raises(ValueError, match="respects no vtree"):
        plot_vtree(Circuit(Builder(1).build(0)))


def test_importing_needs_no_optional_package():
    code = (
        "import sys; sys.modules.update(graphviz=None, matplotlib=None, pandas=None, polars=None);"
        "import skpsdd.plot, skpsdd.io, skpsdd.datasets; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_samples_are_drawn_beside_the_real_rows(Frame):
    days = np.array(["2020-01-01", "2020-03-01", "2020-03-01", "NaT"], "M8[ms]")
    real = Frame({"$a_$": ["x", "$y_$", "x", "x"], "n": [1, 2, 2, 4], "day": days})
    figure = plot_samples(real, real[1:3], ["n", "$a_$", 2])
    figure.canvas.draw()
    shares = [stairs.get_data().values.tolist() for stairs in figure.axes[0].patches]
    assert len(figure.axes) == 6 and shares == [[0.25, 0.5, 0, 0.25], [0, 1, 0, 0]]
    plt.close(figure)
    with pytest.raises(ValueError, match="same columns"):
        plot_samples(real, real[["n"]])
