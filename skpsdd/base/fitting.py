"""What the fit of every estimator shares."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from joblib import cpu_count, effective_n_jobs, parallel_config
from sklearn.utils import check_random_state

_Fit = TypeVar("_Fit", bound=Callable)


def atomic_fit(fit: _Fit) -> _Fit:
    """Check the estimator's parameters, and keep its earlier model if `fit` fails or is stopped."""

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._validate_params()
        before = dict(self.__dict__)
        try:
            return fit(self, *args, **kwargs)
        except BaseException as error:
            self.__dict__.clear()
            self.__dict__.update(before)
            # numba may wrap a Ctrl-C in SystemErrors, past which a grid search would go on.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if cause is not error and isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    return cast(_Fit, wrapper)


def new_generator(random_state: Any) -> np.random.Generator:
    """A generator seeded from None, an int or a RandomState, as scikit-learn reads them."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def n_threads(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for.

    joblib's default back end would answer for processes, of which a daemon may start none.
    """
    with parallel_config(backend="threading"):
        return min(effective_n_jobs(n_jobs), cpu_count())
