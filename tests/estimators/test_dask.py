import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from skpsdd import SamplePSDDEnsemble

from oracle import random_task

distributed = pytest.importorskip("dask.distributed")


def test_workers_give_the_local_results():
    formula, _, X = random_task(8, 40_000, np.random.default_rng(0))
    model = SamplePSDDEnsemble(4, 6, constraint=formula, n_jobs=2, random_state=0)
    search = GridSearchCV(model, {"k": [2, 4]}, cv=2, n_jobs=2, refit=False)
    jobs = [
        lambda: model.fit(X).weights_,
        lambda: model.score_samples(X),
        lambda: search.fit(X[:500]).cv_results_["mean_test_score"],
    ]
    expected = [job() for job in jobs]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):

        def n_executed():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        for job, local in zip(jobs, expected, strict=True):
            before = n_executed()
            assert (job() == local).all()
            assert n_executed() > before
