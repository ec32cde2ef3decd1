import pickle

import arrow_gbdt as gbdt
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def test_each_target_is_predicted_as_it_would_be_alone(frame):
    frame["z"] = np.where(frame.a > 1, np.nan, frame.a**2)
    features = frame.drop(columns=["y", "z"])
    both = gbdt.train(frame, label=["y", "z"], rounds=5)
    assert both.label == both.output_names == ["y", "z"]
    for name in both.label:
        alone = gbdt.train(features, frame[name], rounds=5).predict(features).prediction
        assert_array_equal(both.predict(features)[f"prediction_{name}"], alone)
    assert gbdt.train(features, frame[["y", "z"]], rounds=5).checksum == both.checksum
    assert list(both.evaluate(frame, metrics="rmse").rows) == [len(frame), frame.z.count()]
    assert both.predict(features.iloc[0].to_dict()) == both.predict(features).iloc[0].to_dict()


def test_a_matrix_of_flags_gives_a_probability_for_each(frame):
    x, flags = frame[["a", "b"]].to_numpy(), np.c_[frame.a > 0, frame.a > 1]
    model = gbdt.train(x, flags, rounds=10)
    scores = model.predict(x)
    for at, name in enumerate(model.output_names):
        assert np.mean((scores[f"probability_{name}"] > 0.5) == flags[:, at]) > 0.98
    assert model.evaluate(x, flags, metrics="auc")["value"].min() > 0.99


def test_each_group_has_its_own_model(frame):
    model = pickle.loads(pickle.dumps(gbdt.train(frame, label="y", partition_by="town", rounds=5)))
    assert model.groups()["town"].to_pylist() == ["Ayr", "Bath", "Cork"]
    in_bath = frame.town == "Bath"
    alone = gbdt.train(frame[in_bath].drop(columns="town"), label="y", rounds=5)
    assert model.group("Bath").checksum == alone.checksum
    assert model.predict(frame)[in_bath].equals(alone.predict(frame[in_bath]))

    elsewhere = frame[:2].assign(town=["Deal", "Ayr"])
    assert list(model.predict(elsewhere).prediction.isna()) == [True, False]
    with pytest.raises(ValueError, match="no model for the group town = 'Deal'"):
        model.predict(elsewhere, unseen="error")
    with pytest.raises(KeyError, match="Deal"):
        model.group("Deal")
