"""onnxruntime gives our results."""

import arrow_gbdt as gbdt
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

FEATURES = ["a", "b", "town", "zip", "size", "day"]
SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 3000
    a, b, noise = rng.normal(size=(3, n))
    town, code, size = rng.integers(0, 90, n), rng.integers(0, 12, n), rng.integers(0, 3, n)
    day = rng.integers(0, 50, n)
    signal = a + (b > 1) + np.sin(town) + np.cos(code) + size / 2 + day / 50 + noise / 4
    return pd.DataFrame(
        {
            "a": a,
            "b": np.where(b > 1, np.nan, b),
            "town": [None if it == 0 else f"Ström {it}" for it in town],
            "zip": pd.array([None if it == 0 else 1000 * it for it in code], "Int64"),
            "size": pd.Categorical.from_codes(size, dtype=SIZES),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
            "y": signal,
            "price": 1e6 * signal,
            "positive": np.exp(signal / 2),
            "share": 1 / (1 + np.exp(-signal)),
            "flag": signal > 1,
            "other": np.where(a > 0, "yes", "no"),
            "grade": np.clip(signal, 0, 3).astype(int),
            "kind": np.select([signal < 0, signal < 2], ["low", "mid"], "high"),
            "years": rng.uniform(0.5, 2, n),
            "query": np.arange(n) // 20,
        }
    )


def run(path, feed):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {port.name: feed(port) for port in session.get_inputs()}
    return dict(
        zip([it.name for it in session.get_outputs()], session.run(None, inputs), strict=True)
    )


def assert_same(found, expected):
    assert [name for name in found if name != "probabilities"] == list(expected)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, rtol=0, atol=1e-5, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)


def as_input(column):
    if column.dtype.kind == "M":
        return column.astype("datetime64[us]").astype("int64").to_numpy(float)
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    return column.astype(object).fillna("").to_numpy()


@pytest.mark.parametrize(
    ("label", "parameters"),
    [
        ("y", {}),
        ("y", {"rounds": None, "effort": "low", "calendar": False}),
        ("y", {"max_categories": 20, "offset": "years", "monotone_constraints": {"size": 1}}),
        ("price", {}),
        ("y", {"objective": "reg:absoluteerror"}),
        ("y", {"objective": "reg:pseudohubererror"}),
        ("y", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
        ("y", {"objective": lambda labels, scores: (scores - labels, np.ones_like(labels))}),
        ("positive", {"objective": "reg:squaredlogerror"}),
        ("positive", {"objective": "reg:gamma"}),
        ("positive", {"objective": "reg:tweedie"}),
        ("positive", {"objective": "survival:cox", "rounds": 5}),
        ("positive", {"objective": "survival:aft"}),
        ("grade", {"objective": "count:poisson", "exposure": "years"}),
        ("grade", {"objective": "rank:ndcg", "group": "query"}),
        ("grade", {"objective": "multi:softprob"}),
        ("share", {"objective": "reg:logistic"}),
        ("flag", {}),
        ("flag", {"threshold": 0.2}),
        ("flag", {"objective": "multi:softprob"}),
        ("kind", {}),
        (["y", "price"], {}),
        (["flag", "other"], {}),
    ],
)
def test_every_kind_of_model(rows, tmp_path, label, parameters):
    settings = {"features": FEATURES, "categorical": ["zip"], "rounds": 20} | parameters
    model, path = gbdt.train(rows, label=label, **settings), str(tmp_path / "m.onnx")
    with pytest.warns(gbdt.GBDTWarning, match="microseconds"):
        model.export(path)
    new = rows.astype({"size": object})
    new.loc[::7, "town"], new.loc[::11, "zip"], new.loc[::13, "size"] = "unseen", 77, "huge"
    new.loc[::17, "a"], new.loc[::19, "size"] = np.nan, None
    found = run(path, lambda port: as_input(new[port.name]))
    assert_same(found, {name: it.to_numpy() for name, it in model.predict(new).items()})


def test_a_matrix_and_an_imported_model(rows, tmp_path):
    x, path = rows[["a", "b"]].fillna(-999).to_numpy(), str(tmp_path / "m.onnx")
    xgb.train({}, xgb.DMatrix(x, rows.y, missing=-999), 5).save_model(tmp_path / "m.json")
    imported = gbdt.load(tmp_path / "m.json", features=["a", "b"], missing=-999)
    for model in (*(gbdt.train(x.copy(order), rows.y, rounds=5) for order in "CF"), imported):
        model.export(path)
        found = run(
            path, lambda port: x if len(port.shape) == 2 else x[:, "ab".index(port.name)].copy()
        )
        expected = model.predict(x)
        assert_same(found, {name: expected[name] for name in expected.dtype.names})


def test_what_onnx_cannot_compute_is_refused_by_name(rows, tmp_path):
    for table, parameters, words in [
        (rows[["day", "y"]], {"calendar": True}, "feature 'day.weekday'"),
        (rows[["a", "other", "y"]], {"partition_by": "other"}, "each value of 'other'"),
        (rows[["a", "y"]].rename(columns={"a": "prediction"}), {}, "called 'prediction'"),
    ]:
        with pytest.raises(ValueError, match=words):
            gbdt.train(table, label="y", rounds=1, **parameters).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
