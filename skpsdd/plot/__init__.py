"""Pictures of circuits and vtrees, through Graphviz, and of tables, through Matplotlib."""

from skpsdd.plot.cells import plot_cell_errors
from skpsdd.plot.graphs import plot_circuit, plot_vtree
from skpsdd.plot.samples import plot_samples

__all__ = ["plot_cell_errors", "plot_circuit", "plot_samples", "plot_vtree"]
