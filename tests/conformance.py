"""scikit-learn's checks, with an assertion on each."""

from sklearn.utils.estimator_checks import check_estimator

# The first needs an environment variable, and the others a method that no estimator here has.
MAY_BE_SKIPPED = ("check_array_api", "check_classifiers_multilabel_output_format_decision_function")


def assert_passes_checks(estimator, at_least):
    """Every check passes, and the tags have not switched off so many that few are left."""
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    results = [r for r in results if not r["check_name"].startswith(MAY_BE_SKIPPED)]
    assert {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"} == {}
    assert len(results) >= at_least
