"""The values that arguments may take, for scikit-learn's check of an estimator's parameters."""

from numbers import Integral, Real

from sklearn.utils._param_validation import Interval, StrOptions

COUNT = [Interval(Integral, 1, None, closed="left")]
NON_NEGATIVE = [Interval(Real, 0, None, closed="left")]
POSITIVE = [Interval(Real, 0, None, closed="neither")]
POSITIVE_OR_AUTO = [*POSITIVE, StrOptions({"auto"})]


def unless_auto(value: float | str) -> float | None:
    return None if isinstance(value, str) else float(value)
