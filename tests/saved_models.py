"""A small fitted model of each public class. Run it to save those of a new format."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import skpsdd
from skpsdd.base.formats import VERSION

from oracle import all_rows

FOLDER = Path(__file__).parent / "saved"
RULE = "exactly(1, a, b) & (c -> `d é`)"
VALID = pd.DataFrame(all_rows(4)[[4, 5, 7, 8, 9, 11]], columns=["a", "b", "c", "d é"])
PARTIAL = VALID.mask(np.arange(24).reshape(6, 4) % 3 == 0)
REALS = np.linspace(-2, 2, 9)[:, None]
RANKINGS = [["b", "a", "c"], ["c"]]
TABLE_RULES = [
    "net + tax == gross",
    'kind == "export" <-> tax == 0',
    "paid <-> not empty(closed)",
    "combinations(kind, desk)",
]


def bills():
    """A table with every type of column. It has no random cell, so it is the same everywhere."""
    row = np.arange(120)
    table = pd.DataFrame({"kind": pd.Categorical(np.where(row % 3, "home", "export"))})
    table["desk"] = np.where(row % 3 == 1, "north", "süd")
    table["net"] = (row * 37 % 101 + 10) / 4
    table["tax"] = (table.net / 5 * (row % 3 > 0)).round(2)
    table["gross"] = (table.net + table.tax).round(2)
    table["paid"], table["items"] = row % 5 > 0, pd.array(row % 4 + row % 3, "Int64")
    days = pd.Series(pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(row * 7 % 50, "D"))
    return table.assign(closed=days.where(table.paid))


def visits():
    """A table with a key, a calendar, a gap, a look-up and rare values."""
    row = np.arange(400)
    days = pd.bdate_range("2023-01-02", periods=400, tz="Europe/Paris")[row * 7 % 400]
    table = pd.DataFrame({"key": [f"v{n}" for n in row], "ward": (row * 13 % 25).astype(str)})
    table["wing"], table["came"] = row * 13 % 25 // 5, days + pd.to_timedelta(9 + row % 8, "h")
    return table.assign(left=table.came + pd.to_timedelta(1 + row % 3, "h"), fee=row**1.5 / 7)


def causes():
    """Features and a target, with a plane among the features, and effects that need a weight."""
    X = np.sin(np.arange(1, 801)[:, None] ** 2 * np.sqrt([2, 3, 5, 7, 11, 13, 17])).round(3)
    return np.c_[X[:, :5], (3 * X[:, 0] + X[:, 6] / 20).round(3)], X[:, :6].sum(axis=1).round(3)


def stays():
    """Groups of one to four rows, with a fixed column, a total and a rule across rows."""
    table = pd.DataFrame({"guest": np.repeat(np.arange(90), np.arange(90) % 4 + 1)})
    table["night"] = table.groupby("guest").cumcount() + 1
    table["room"] = np.where(table.guest % 3, "plain", "suite")
    table["spent"] = np.arange(len(table)) * 37 % 23 + 5 * table.night
    return table.assign(bill=table.groupby("guest").spent.transform("sum"))


def fit_all():
    rng = np.random.default_rng(0)
    X = VALID.sample(300, replace=True, weights=[9, 1, 5, 2, 7, 3], random_state=0)
    seeded = {"random_state": 0}

    def ensemble(**options):
        return skpsdd.SamplePSDDEnsemble(3, 3, 0.5, constraint=RULE, **seeded, **options)

    models = {
        "ensemble": ensemble(),
        "relaxed": ensemble(exact=False, prior="laplace", combiner="em"),
        "softened": ensemble().set_params(constraint=[RULE, "mostly(c -> a)"]),
        "factorized": skpsdd.FullyFactorized(),
        "chow_liu": skpsdd.ChowLiuTree(),
        "learn_spn": skpsdd.LearnSPN(min_rows=20, **seeded),
        "strudel": skpsdd.Strudel(2, **seeded),
        "learn_psdd": skpsdd.LearnPSDD(skpsdd.Constraint.from_formula(RULE, X.columns), **seeded),
        "imputer": skpsdd.CircuitImputer(ensemble(), strategy="marginal"),
    }
    models = {name: model.fit(X) for name, model in models.items()}
    labels = rng.random((300, 1)) < np.c_[0.4 + 0.5 * X["a"], 0.3 * X["c"]]
    x = rng.uniform(-2, 2, (300, 1))
    t = rng.normal(x[:, 0], 0.5)
    rule = {"variables": {"t": "normal(x0, s)"}, "parameters": {"c": 0, "s": (1, 0.1, 9)}, **seeded}
    variables = {"t": "normal(mu, 1)", "u": "uniform(0, 2)"}
    table = skpsdd.TableDensity(8, 2, constraint=TABLE_RULES, **seeded)
    soft = skpsdd.TableDensity(8, 2, constraint=[*TABLE_RULES, "mostly(net > 4)"], **seeded)
    soft.fit(bills())
    inner = skpsdd.CircuitClassifier(skpsdd.FullyFactorized())
    constrained = skpsdd.ConstrainedClassifier(inner, constraint="y1 -> y0", **seeded)
    return models | {
        "table_imputer": skpsdd.CircuitImputer(table, strategy="mean", repair=True).fit(bills()),
        "table_classifier": skpsdd.CircuitClassifier(table).fit(bills(), bills()["items"] > 2),
        "regressor": skpsdd.CircuitRegressor(**seeded).fit(*causes()),
        "visits": skpsdd.TableDensity(
            8, 2, constraint="weekday(came) < 5", identifiers=["key"], min_count=2, **seeded
        ).fit(visits()),
        "grouped": skpsdd.GroupedTableDensity(
            by="guest",
            order="night",
            estimator=skpsdd.TableDensity(8, 2),
            constraint=["night == previous(night) + 1", "total(spent) == bill"],
            **seeded,
        ).fit(stays()),
        "soft_table": soft,
        "conditioned_table": soft.condition(["items < 5", "items <= net"]),
        "conditioned": models["ensemble"].condition("a | c | ~`d é`"),
        "open_routes": skpsdd.Constraint.paths([(0, 1), (1, 2), (0, 2), (2, 3)]),
        "routes": skpsdd.Constraint.paths([(0, 1), (1, 2), (0, 2), (2, 3)], 0, 3),
        "detector": skpsdd.CircuitOutlierDetector(table).fit(bills()),
        "table": table.fit(bills()),
        "constrained": constrained.fit(X, labels),
        "podium": skpsdd.RankingEncoder(places=2).fit(RANKINGS),
        "tree": skpsdd.Constraint.from_formula(
            [f"x{j} -> x{(j - 1) // 2}" for j in range(1, 15)], 15
        ),
        "classifier": skpsdd.CircuitClassifier(ensemble()).fit(X, np.where(labels[:, 0], "p", "q")),
        "tagger": skpsdd.CircuitClassifier(ensemble(), constraint="y1 -> y0").fit(X, labels),
        "encoder": skpsdd.RankingEncoder().fit(RANKINGS),
        "wmi_classifier": skpsdd.WMIClassifier("t > c", **rule).fit(x, t > 0.5),
        "wmi_regressor": skpsdd.WMIRegressor("c + t * t", **rule).fit(x, t * t),
        "weighted_model": skpsdd.WeightedModel(variables, {"mu": 1}, n_draws=1024, **seeded),
        "constraint": models["ensemble"].constraint_,
        "circuit": models["ensemble"].circuits_[0],
        "vtree": models["ensemble"].circuits_[0].vtree,
    }


def answers(model):
    """The numbers that a loaded model must give again."""
    match model:
        case skpsdd.Vtree():
            parts = [model.order, model.left, model.right]
        case skpsdd.GroupedTableDensity():
            parts = [model.score_samples(stays()[:10])]
        case skpsdd.TableDensity(min_count=2):
            parts = [model.score_samples(visits()[:9]), model.probability("wing == 2")]
        case skpsdd.TableDensity():
            chance = model.probability("items > 2", given={"desk": "north"})
            parts = [model.score_samples(bills()[:9]), chance, model.expectation("items")]
        case skpsdd.CircuitImputer(estimator=skpsdd.TableDensity()):
            dirty = bills()[1:5].assign(tax=np.nan)
            parts = [model.transform(dirty)["tax"], model.estimator_.score(bills())]
        case skpsdd.CircuitClassifier(estimator=skpsdd.TableDensity()):
            parts = [model.predict_proba(bills()[:9])]
        case skpsdd.CircuitRegressor():
            parts = [model.predict(causes()[0][:5]), model.predict(causes()[0][:5], [0.1, 0.9])]
        case skpsdd.CircuitOutlierDetector():
            dirty = bills()[:3].assign(desk="nort", net=lambda table: 10 * table.net)
            parts = [model.decision_function(dirty), model.cell_errors(dirty)]
        case skpsdd.ConstrainedClassifier():
            parts = [model.predict_proba(VALID), model.predict(VALID)]
        case skpsdd.Constraint() if len(model.features) == 8:
            parts = [model.count(), model.to_rows([[0, 2, 3], [1, 2]])]
        case skpsdd.Constraint() if len(model.features) > 4:
            parts = [model.count(), model.count({"x3": 1}), model.check(np.tri(15)[:, ::-1] == 0)]
        case skpsdd.Constraint():
            parts = [model.count(), model.check(all_rows(4))]
        case skpsdd.RankingEncoder():
            parts = [np.nan_to_num(model.transform(RANKINGS), nan=-1), model.constraint_.count()]
        case skpsdd.WeightedModel():
            parts = [model.probability("t > u"), model.gradient("t > 2")["mu"]]
        case skpsdd.WMIClassifier():
            parts = [model.predict_proba(REALS), model.predict(REALS)]
        case skpsdd.WMIRegressor():
            parts = [model.predict(REALS)]
        case skpsdd.CircuitClassifier():
            parts = [model.predict_proba(PARTIAL), model.predict(VALID).astype(str) == "p"]
        case skpsdd.CircuitImputer():
            parts = [model.transform(PARTIAL)]
        case _:
            scores = model.score_samples(pd.concat([VALID, PARTIAL]))
            parts = [scores, model.marginals(PARTIAL), model.probability("a ^ c", given="`d é`")]
    parts.append(list(getattr(model, "exceptions_", {}).values()))
    return np.concatenate([np.ravel(part) for part in parts], dtype=float).tolist()


if __name__ == "__main__":
    folder, models = FOLDER / f"format_{VERSION}", fit_all()
    folder.mkdir(parents=True)  # It fails if the folder exists: those models are never replaced.
    for name, model in models.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    lines = (f'"{name}": {json.dumps(answers(model))}' for name, model in models.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
