import pickle

import numpy as np
import pytest
import xgboost as xgb
from arrow_gbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

ARGUMENTS = [{}, {"n_estimators": 30}, {"n_estimators": 30, "gradient_bits": 32}]


def not_met(estimator):
    """Two checks want weighted and repeated rows to give the same scores to seven digits."""
    if estimator.n_estimators is None:
        why = "the search puts a row in one fold, and its copies in several"
    elif "gradient_bits" not in estimator.get_params():
        why = "a weighted gradient is rounded once to 16 bits, and each copy's on its own"
    else:
        return {}
    return {f"check_sample_weight_equivalence_on_{it}_data": why for it in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::arrow_gbdt.GBDTWarning")
@parametrize_with_checks(
    [kind(**given) for kind in (GBDTClassifier, GBDTRegressor) for given in ARGUMENTS],
    expected_failed_checks=not_met,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (GBDTClassifier, xgb.XGBClassifier),
        (GBDTRegressor, xgb.XGBRegressor),
        (GBDTRanker, xgb.XGBRanker),
    ],
)
def test_xgboosts_arguments_give_nearly_its_model(frame, ours, theirs):
    X, y = frame[["a", "b"]].round(1), (frame.y > 0).astype(int)
    peer = theirs(n_estimators=10, max_depth=2, learning_rate=0.2, monotone_constraints="(1,0)")
    given = {"qid": np.arange(len(X)) // 20} if ours is GBDTRanker else {}
    own = ours(**peer.get_params()).fit(X, y, **given)
    margins = [it.predict(X, output_margin=True) for it in (own, peer.fit(X, y, **given))]
    assert np.corrcoef(margins)[0, 1] > 0.995
    assert_allclose(own.feature_importances_, peer.feature_importances_, atol=0.1)


def test_an_eval_set_stops_the_training(frame):
    X, y = frame.drop(columns="y"), np.where(frame.y > 0, "up", "down")
    sets = [(X[:1000], y[:1000]), (X[1000:], y[1000:])]
    own = GBDTClassifier(n_estimators=300, early_stopping_rounds=3).fit(*sets[0], eval_set=sets)
    curves = own.evals_result()
    assert list(curves) == ["validation_0", "validation_1"]
    assert np.argmin(curves["validation_1"]["logloss"]) == own.best_iteration < 100
    assert own.score(*sets[1]) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(own)).predict_proba(X), own.predict_proba(X))


@pytest.mark.parametrize("kind", [GBDTClassifier, GBDTRegressor])
def test_a_pipeline_is_searched_in_parallel(frame, kind):
    pipeline = make_pipeline(StandardScaler(), kind(n_estimators=5))
    name = f"{kind.__name__.lower()}__min_child_samples"
    search = GridSearchCV(pipeline, {name: [5000, 5]}, n_jobs=2, cv=2, error_score="raise")
    assert search.fit(frame[["a", "b"]], frame.y > 0).best_params_ == {name: 5}


def test_a_ranker_is_searched_by_query(frame):
    X, y = frame[["a", "b"]].assign(qid=np.arange(len(frame)) // 20), frame.y > 1
    grid, pipeline = {"gbdtranker__gamma": [1e9, 0]}, make_pipeline(GBDTRanker(n_estimators=5))
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=GroupKFold(2), error_score="raise")
    assert search.fit(X, y, groups=X.qid).best_params_ == {"gbdtranker__gamma": 0}
    by_sizes = GBDTRanker(n_estimators=5, gamma=0).fit(X[["a", "b"]], y, group=[20] * 100)
    assert_array_equal(by_sizes.predict(X), search.predict(X))


def test_missing_names_a_value(frame):
    X = frame[["a", "b"]].to_numpy()
    plain = GBDTRegressor(n_estimators=5).fit(X, frame.y)
    coded = GBDTRegressor(n_estimators=5, missing=-9).fit(np.nan_to_num(X, nan=-9), frame.y)
    assert_array_equal(coded.predict(np.nan_to_num(X, nan=-9)), plain.predict(X))


def test_what_is_not_supported_is_refused(frame):
    with pytest.raises(ValueError, match="booster='dart' is not supported"):
        GBDTRegressor(booster="dart").fit(frame[["a"]], frame.y)


def test_without_validate_features_columns_go_by_position(frame):
    X = frame[["a", "b"]]
    own, renamed = GBDTClassifier(n_estimators=5).fit(X, frame.y > 0), X.add_prefix("x")
    with pytest.raises(ValueError, match="feature names should match"):
        own.predict(renamed)
    for given in (renamed, X.to_numpy()):
        assert_array_equal(own.predict(given, validate_features=False), own.predict(X))
    with pytest.raises(ValueError, match="has 1 features, but 2"):
        own.predict_proba(X[["a"]], validate_features=False)
