import arrow_gbdt as gbdt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


def test_the_label_alone_starts_a_search(frame):
    model = gbdt.train(frame, label="y")
    assert len(model.trials()) > 1
    assert model.validation_score < 0.3 < model.constant_score


def test_aliases_name_the_same_parameters(frame):
    ours = gbdt.train(frame, label="y", rounds=5, eta=0.1, **{"lambda": 2})
    theirs = gbdt.train(frame, "y", n_estimators=np.int64(5), learning_rate=0.1, reg_lambda=2)
    assert ours.checksum == theirs.checksum
    assert ours.parameters["eta"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"max_dept": 3}, TypeError, "max_depth"),
        ({"eta": 0.1, "learning_rate": 0.1}, TypeError, "same argument"),
        ({"eta": -1}, ValueError, "eta"),
        ({"eta": object()}, TypeError, "eta"),
        ({"device": "abacus"}, ValueError, "abacus"),
        ({"exclude": ["twon"]}, ValueError, "town"),
        ({"weight": [1, 2]}, ValueError, "2 values, for 2000 rows"),
        ({"init_model": "late"}, TypeError, "must be a Model"),
    ],
)
def test_a_mistake_is_named(frame, given, error, message):
    with pytest.raises(error, match=message):
        gbdt.train(frame, label="y", **given)


def test_roles_may_be_arrays(frame):
    w, o = np.arange(len(frame)) % 3, frame.a / 2
    named = gbdt.train(frame.assign(w=w, o=o), label="y", weight="w", offset="o", rounds=5)
    arrays = gbdt.train(frame.drop(columns="y"), frame.y, sample_weight=w, offset=o, rounds=5)
    assert arrays.predict(frame, offset=o).equals(named.predict(frame.assign(o=o)))


def test_validation_rows_stop_the_training(frame):
    learned, held = frame[:1000], frame[1000:]
    given = {"rounds": 500, "early_stopping_rounds": 3}
    model = gbdt.train(learned, label="y", validation=held, **given)
    assert model.rounds < 100
    assert model.evaluate(held, metrics="rmse").value[0] == pytest.approx(model.validation_score)
    pair = held.drop(columns="y"), held.y
    same = gbdt.train(learned.drop(columns="y"), learned.y, validation=pair, **given)
    assert same.checksum == model.checksum


def test_a_model_is_continued(frame, model):
    first = gbdt.train(frame, label="y", rounds=10)
    both = gbdt.train(frame, init_model=first, rounds=10)
    assert_allclose(both.predict(frame).prediction, model.predict(frame).prediction, atol=1e-4)


def test_a_dataset_serves_many_trainings(frame, model):
    dataset = gbdt.Dataset(frame, label="y")
    assert len(dataset) == len(frame)
    assert gbdt.train(dataset, rounds=20).checksum == model.checksum
    stumps = gbdt.train(dataset, rounds=2, max_depth=1)
    assert stumps.checksum == gbdt.train(frame, label="y", rounds=2, max_depth=1).checksum
    with pytest.raises(ValueError, match="max_bin"):
        gbdt.train(dataset, max_bin=16)


def test_a_custom_objective_is_followed(frame):
    own = gbdt.train(frame, "y", rounds=5, objective=lambda y, scores: (scores - y, 1))
    built_in = gbdt.train(frame, "y", rounds=5, base_score=0)
    assert_allclose(own.predict(frame).raw_score, built_in.predict(frame).raw_score, atol=0.01)
    with pytest.raises(ZeroDivisionError):
        gbdt.train(frame, "y", rounds=5, objective=lambda y, scores: 1 / 0)
    with pytest.raises(ValueError, match="shape"):
        gbdt.train(frame, "y", rounds=5, objective=lambda y, scores: (y[:5], y[:5]))


def test_a_callback_sees_each_round_and_may_stop(frame):
    seen = []
    model = gbdt.train(frame, "y", rounds=9, callbacks=[seen.append, lambda it: it.round == 3])
    assert [(it.round, it.rounds) for it in seen] == [(1, 9), (2, 9), (3, 9)]
    assert model.rounds == 3
    with pytest.raises(KeyError):
        gbdt.train(frame, "y", rounds=9, callbacks=[lambda it: {}[it]])


def test_a_grid_supplies_the_candidates(frame):
    model = gbdt.train(frame, "y", rounds=5, grid={"eta": [0.01, 0.5]})
    assert model.parameters["eta"] == 0.5
    table = gbdt.cv(frame, "y", rounds=5, folds=3, metrics="rmse", grid={"eta": [0.01, 0.5]})
    assert len(table) == 6
    assert table.groupby("parameters").value.mean().idxmin() == '{"eta":0.5}'


def test_folds_follow_time(frame):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(frame)) // 20, unit="D")
    given = {"order_by": "day", "exclude": "day", "horizon": pd.Timedelta(days=5), "folds": 2}
    table = gbdt.cv(frame.assign(day=days), "y", rounds=2, metrics="rmse", **given)
    assert table["rows"].tolist() == [100, 100]


def test_a_warning_points_at_the_caller(frame):
    with pytest.warns(gbdt.GBDTWarning, match="row_id") as caught:
        gbdt.train(frame.assign(row_id=range(len(frame))), "y", rounds=1)
    assert caught[0].filename == __file__
