import pickle

import arrow_gbdt as gbdt
import datafusion
import duckdb
import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
import shap
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal


def test_contributions_add_up_to_the_raw_score(frame, model):
    raw = model.predict(frame).raw_score
    for parts in (model.explain(frame), model.explain(frame, background=frame[:20])):
        rows = parts.groupby("input_row")
        assert_allclose(rows.contribution.sum() + rows.baseline.first(), raw, atol=1e-4)
    assert len(model.interactions(frame[:7], top_k=2)) == 14


def test_a_classifier_gives_its_labels(frame, classifier):
    scores = classifier.predict(frame, all_classes=True)
    assert classifier.classes == ["high", "low", "mid"]
    assert (scores.prediction[frame.y > 3] == "high").all()
    assert set(classifier.explain(frame[:3], output="low").output) == {"low"}


def test_metrics_and_importance_match_the_scores(frame, model):
    errors = (model.predict(frame).prediction - frame.y).abs()
    table = model.evaluate(frame, metrics="mae", by="town")
    assert_allclose(table.set_index("town").value.sort_index(), errors.groupby(frame.town).mean())
    assert model.evaluate(frame, frame.y + 100, metrics="mae").value[0] > 99
    means = model.explain(frame).groupby("feature").contribution.agg(lambda it: it.abs().mean())
    assert_allclose(model.importance(frame).set_index("feature").mean_abs_shap, means, rtol=1e-5)


def test_a_model_survives_a_file_and_a_pickle(model, tmp_path):
    model.save(tmp_path / "m.gbdt")
    assert gbdt.load(tmp_path / "m.gbdt").checksum == model.checksum
    assert pickle.loads(pickle.dumps(model)).checksum == model.checksum
    with pytest.raises(FileNotFoundError, match="absent"):
        gbdt.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="model"):
        gbdt.Model.from_bytes(model.to_bytes()[:100])


def test_models_go_to_xgboost_and_back(frame, tmp_path):
    numbers, path = frame[["a", "b"]], tmp_path / "m.json"
    model = gbdt.train(numbers, frame.y, rounds=5)
    model.export(path)
    theirs = xgb.Booster(model_file=path)
    assert_allclose(theirs.inplace_predict(numbers), model.predict(frame).prediction, atol=1e-5)
    theirs.save_model(path)
    assert_allclose(gbdt.load(path).predict(frame), model.predict(frame), atol=1e-5)


def test_shap_draws_its_plots(frame, model, classifier):
    mpl.use("Agg")
    values = model.shap(frame[:100])
    raw = model.predict(frame[:100]).raw_score
    assert_allclose(values.values.sum(1) + values.base_values, raw, atol=1e-4)
    assert_array_equal(values.data[:, :2], frame[["a", "b"]][:100])
    for own in (values, classifier.shap(frame[:100])[:, :, "low"]):
        shap.plots.beeswarm(own, show=False)
        shap.plots.bar(own, show=False)
        shap.plots.waterfall(own[0], show=False)
        shap.plots.scatter(own[:, "town"], show=False)
        mpl.pyplot.close("all")


@pytest.mark.parametrize("result", ["prediction", "probability"])
def test_a_model_is_a_function_elsewhere(frame, classifier, result):
    expected, rows = classifier.predict(frame)[result].tolist(), pl.from_pandas(frame)
    connection, context = duckdb.connect(), datafusion.SessionContext()
    connection.register("t", rows)
    context.from_arrow(rows, "t")
    for engine in (connection, context):
        assert classifier.register(engine, "size", result) == ["a", "b", "town"]
    query = "SELECT size(a, b, town) AS it FROM t"
    assert connection.sql(query).pl()["it"].to_list() == expected
    assert context.sql(query).to_pydict()["it"] == expected
    assert rows.lazy().select(classifier.expression(result)).collect()[result].to_list() == expected


def test_scoring_options_are_checked(frame, model):
    assert not np.allclose(model.predict(frame, rounds=1), model.predict(frame))
    with pytest.raises(ValueError, match="Derry"):
        model.predict(frame.assign(town="Derry"), unseen="error")
    with pytest.raises(ValueError, match="rounds cannot be -1"):
        model.predict(frame, rounds=-1)
    with pytest.raises(TypeError, match="no option 'round'"):
        model.predict(frame, round=1)
