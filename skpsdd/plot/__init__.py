"""Pictures of circuits and vtrees, through Graphviz, and of samples, through Matplotlib."""

from skpsdd.plot.graphs import plot_circuit, plot_vtree
from skpsdd.plot.samples import plot_samples

__all__ = ["plot_circuit", "plot_samples", "plot_vtree"]
