"""Learning from data that obeys rules, for scikit-learn."""

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.vtree import Vtree
from skpsdd.estimators.chow_liu import ChowLiuTree
from skpsdd.estimators.classifier import CircuitClassifier
from skpsdd.estimators.constrained import ConstrainedClassifier
from skpsdd.estimators.encoder import RankingEncoder
from skpsdd.estimators.ensemble import SamplePSDDEnsemble
from skpsdd.estimators.factorized import FullyFactorized
from skpsdd.estimators.grouped import GroupedTableDensity
from skpsdd.estimators.imputer import CircuitImputer
from skpsdd.estimators.learn_psdd import LearnPSDD
from skpsdd.estimators.learn_spn import LearnSPN
from skpsdd.estimators.outliers import CircuitOutlierDetector
from skpsdd.estimators.regressor import CircuitRegressor
from skpsdd.estimators.strudel import Strudel
from skpsdd.estimators.table_density import TableDensity
from skpsdd.logic.backend import _rebuild_bdd  # noqa: F401  # Pickles name it here.
from skpsdd.logic.constraint import Constraint
from skpsdd.tables import migrations as _migrations  # noqa: F401  # It registers them.
from skpsdd.tables.discover.checking import check_rules
from skpsdd.tables.discover.rules.search import find_rules
from skpsdd.wmi.estimators import WMIClassifier, WMIRegressor
from skpsdd.wmi.model import WeightedModel

__version__ = "1.3.0"

__all__ = [
    "ChowLiuTree",
    "Circuit",
    "CircuitClassifier",
    "CircuitImputer",
    "CircuitOutlierDetector",
    "CircuitRegressor",
    "ConstrainedClassifier",
    "Constraint",
    "FullyFactorized",
    "GroupedTableDensity",
    "LearnPSDD",
    "LearnSPN",
    "RankingEncoder",
    "SamplePSDDEnsemble",
    "Strudel",
    "TableDensity",
    "Vtree",
    "WMIClassifier",
    "WMIRegressor",
    "WeightedModel",
    "check_rules",
    "find_rules",
]
