"""The files of other tools: PSDDs, SDDs, vtrees and DIMACS formulas."""

from skpsdd.io.dimacs import read_dimacs
from skpsdd.io.psdd import read_psdd, write_psdd
from skpsdd.io.sdd import read_sdd

__all__ = ["read_dimacs", "read_psdd", "read_sdd", "write_psdd"]
