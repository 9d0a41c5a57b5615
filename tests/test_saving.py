import io
import json
import pickle
import re
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io

import skpsdd
from skpsdd.base import formats
from skpsdd.logic import backend
from skpsdd.tables.domain.ties.narrowing import Tuning

from oracle import BACK_ENDS, all_rows
from saved_models import FOLDER, answers, bills, fit_all, visits

SAVED = sorted(FOLDER.glob("*/*.pickle"))
RELEASED = SAVED[-1].parent
# Under net + tax == gross, format 2 scored gross as if it were free, so that its scores did not sum
# to 1. They are corrected, and with them the classifier's probabilities. These answers remain.
STILL_RIGHT = {
    ("format_2", "table"): slice(9, None),
    ("format_2", "table_imputer"): slice(4),
    ("format_2", "table_classifier"): slice(0),
    # Its scores stay. Its chances of wrong cells were too low, but too high in the tails.
    ("format_3", "detector"): slice(3),
}
each = pytest.mark.parametrize("name", sorted({path.stem for path in SAVED}))


@pytest.fixture(scope="module")
def models():
    return fit_all()


def through_skops(model):
    data = skops.io.dumps(model)
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_models_of_every_format_give_their_answers(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    found = answers(pickle.loads(path.read_bytes()))
    kept = STILL_RIGHT.get((path.parent.name, path.stem), slice(None))
    assert found[kept] == pytest.approx(expected[kept], rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "first", "total"),
    [
        ("format_2/table", ["home", "north"], 7394.15),
        ("format_3/table", ["export", "süd"], 7548.0),
        ("format_3/visits", ["key-0", "0"], 231267.965168),
    ],
)
def test_saved_tables_sample_as_they_did_in_release_1_2(name, first, total):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    rows = model.sample(500, random_state=0)
    assert rows.iloc[0, :2].tolist() == first and model.min_count in (1, 2)
    assert rows.select_dtypes("float").iloc[:, 0].sum() == pytest.approx(total, abs=1e-6)


def test_the_corrected_scores_of_format_2_are_the_probabilities_of_its_samples():
    table, imputer, classifier = (
        pickle.loads((FOLDER / f"format_2/table{name}.pickle").read_bytes())
        for name in ("", "_imputer", "_classifier")
    )
    drawn, nets = table.sample(20_000, random_state=0), np.arange(250, 2751) / 100
    rows = pd.DataFrame({"net": nets, "tax": 0.0, "gross": nets}).reindex(columns=drawn.columns)
    rows = rows.assign(paid=False)
    p = np.exp(table.score_samples(rows)) * 0.01**2  # Two cells in cents, and an empty day.
    assert p.sum() == pytest.approx(((drawn.tax == 0) & ~drawn.paid).mean(), abs=0.006)
    assert imputer.estimator_.score(bills()) == table.score(bills())
    old = json.loads((FOLDER / "format_2/answers.json").read_text())["table_classifier"]
    assert answers(classifier) == pytest.approx(old, abs=0.01)


def test_every_public_class_has_a_model_and_a_released_one_has_it_saved(models):
    classes = {name for name in skpsdd.__all__ if isinstance(getattr(skpsdd, name), type)}
    assert {type(model).__name__ for model in models.values()} == classes
    if RELEASED.name == f"format_{formats.VERSION}":
        assert {path.stem for path in RELEASED.glob("*.pickle")} == set(models)


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASED.glob("*.pickle")))
def test_what_is_saved_changes_only_with_a_migration(name, models):
    saved = (RELEASED / f"{name}.pickle").read_bytes()  # Loading migrates it.
    assert models[name].__getstate__().keys() == pickle.loads(saved).__getstate__().keys()


@each
def test_what_is_saved_is_what_the_format_states(name, models):
    model = models[name]
    stated = {
        f for base in type(model).__mro__ for f in formats.FIELDS.get(base.__name__, "").split()
    }
    saved = set(model.__getstate__()) - {"_skpsdd_format", "_sklearn_version"}
    if hasattr(model, "get_params"):
        saved = {field for field in saved - set(model.get_params()) if not field.endswith("_")}
    assert saved == stated


@each
def test_joblib_and_skops(name, models, tmp_path):
    expected = answers(models[name])
    joblib.dump(models[name], tmp_path / "model")
    assert answers(joblib.load(tmp_path / "model")) == expected
    assert answers(joblib.load(tmp_path / "model", mmap_mode="r")) == expected
    assert answers(through_skops(models[name])) == expected


@each
def test_a_pickle_names_only_public_classes_and_numpy(name, models):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if not module.startswith("numpy"):
                named.add((module, name))
            return super().find_class(module, name)

    answers(models[name])  # Queries fill caches, which must stay out.
    Recorder(io.BytesIO(pickle.dumps(models[name]))).load()
    assert named
    assert named <= {("skpsdd", name) for name in skpsdd.__all__}


# What values, formulas and the rounding of floats mean. Every other number may be tuned.
DEFINITIONS = re.compile(
    "FALSE|TRUE|UNKNOWN|FILLED|(MAYBE_)?EMPTY|MISSING|MICROSECONDS|LARGEST(_WHOLE)?|TINY|ALIKE"
    "|_ULPS|_ROUNDING|_RADIX|_SUM_ERROR|_NO_RESIDUE|_RESIDUE_BITS"
)


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("name", ["table", "visits", "format_2/table", "format_3/visits"])
def test_a_saved_table_depends_on_no_tuned_constant(name, factor, models, monkeypatch):
    is_old = "/" in name
    data = (FOLDER / f"{name}.pickle").read_bytes() if is_old else pickle.dumps(models[name])
    rows = pickle.loads(data).sample(400, random_state=0)
    rows = pd.concat([rows, bills().assign(items=500)] if "table" in name else [rows, visits()])
    expected, n_changed = pickle.loads(data).score_samples(rows), 0
    for module in [x for path, x in sys.modules.items() if path.startswith("skpsdd.tables.")]:
        for constant, value in vars(module).copy().items():
            if constant.isupper() and not DEFINITIONS.fullmatch(constant):
                if type(value) in (int, float):
                    monkeypatch.setattr(module, constant, type(value)(value * factor) or value)
                elif type(value) is Tuning:
                    monkeypatch.setattr(module, constant, Tuning(0.5, 1, 1, 1, 0))
                n_changed += getattr(module, constant) is not value
    assert n_changed > 150
    # Format 2 did not save the share of valid draws, which is estimated as it is loaded.
    error = 0.01 if "format_2" in name else 0
    assert pickle.loads(data).score_samples(rows) == pytest.approx(expected, rel=0, abs=error)


def test_loading_a_table_parses_nothing(models, monkeypatch):
    data, expected = pickle.dumps(models["table"]), models["table"].sample(9, random_state=0)
    monkeypatch.setattr("skpsdd.tables.domain.rules.reading.parse", None)
    assert pickle.loads(data).sample(9, random_state=0).equals(expected)


@each
def test_a_newer_format_is_refused(name, models, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(formats, "VERSION", 99)
        data = pickle.dumps(models[name])
    with pytest.raises(ValueError, match="saved in format 99.*Upgrade skpsdd"):
        pickle.loads(data)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_model_of_a_bdd_loads_and_fits_again_without_cudd(back_end, monkeypatch):
    manager = back_end.BDD()
    manager.declare("x2", "x0")
    rule, X = manager.var("x0") | ~manager.var("x2"), all_rows(3)[[0, 2, 4, 5, 5, 7]]
    model = skpsdd.SamplePSDDEnsemble(2, 2, constraint=rule, random_state=0).fit(X)
    data, expected = pickle.dumps(model), model.score_samples(X)
    assert b"dd." not in data
    monkeypatch.setattr(backend, "cudd", None)
    for loaded in (pickle.loads(data), through_skops(model)):
        assert (loaded.score_samples(X) == expected).all()
        assert (loaded.fit(X).score_samples(X) == expected).all()


def test_a_model_deeper_than_the_recursion_limit():
    X = np.eye(2000)[::100]
    model = skpsdd.SamplePSDDEnsemble(n_estimators=1, constraint="exactly(1, '*')").fit(X)
    for loaded in (pickle.loads(pickle.dumps(model)), through_skops(model)):
        assert (loaded.score_samples(X) == model.score_samples(X)).all()
