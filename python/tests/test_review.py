import html

import arrow_gbdt as gbdt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from sklearn.inspection import partial_dependence


def test_an_interval_for_a_frame_and_for_one_row(frame, model):
    with pytest.raises(ValueError, match="with validation"):
        model.predict(frame, coverage=0.9)
    known, new = frame[:1400], frame[1400:]
    held = gbdt.train(known, label="y", rounds=30, validation=0.4)
    scores = held.predict(new, coverage=0.9)
    assert new.y.between(scores.prediction_lower, scores.prediction_upper).mean() == pytest.approx(
        0.9, abs=0.05
    )
    assert held.predict(new.iloc[0].to_dict(), coverage=0.9) == scores.iloc[0].to_dict()


def test_a_stored_threshold_decides_every_way_of_predicting(frame):
    flags = frame.assign(y=frame.y > 0)
    model = gbdt.train(flags, label="y", rounds=5, threshold=0.9)
    scores = model.predict(flags)
    assert model.threshold == 0.9
    assert scores.prediction.equals(scores.probability >= 0.9)
    doubtful = flags[scores.probability.between(0.51, 0.89)].iloc[0].to_dict()
    assert model.predict(doubtful)["prediction"] is False
    assert model.confusion(flags).query("predicted").rows.sum() == scores.prediction.sum()
    ks = ks_2samp(scores.probability[flags.y], scores.probability[~flags.y]).statistic
    assert model.evaluate(flags, metrics="ks").value[0] == pytest.approx(ks)
    assert (
        set(model.roc(flags, by="town").town)
        == set(model.calibration(flags, by="town").town)
        == set(frame.town)
    )


def test_drift_by_segment_and_from_a_baseline(frame, model):
    moved = frame.assign(
        late=frame.index >= 1000, a=np.where(frame.index >= 1000, frame.a / 1000, frame.a)
    )
    table = model.drift(moved, by="late").query("drifted and feature != '(prediction)'")
    assert table[["late", "feature"]].to_numpy().tolist() == [[True, "a"]]
    assert not model.drift(moved, baseline=moved).drifted.any()


@pytest.mark.parametrize("kind", [gbdt.GBDTRegressor, gbdt.GBDTClassifier])
def test_dependence_is_scikit_learns(frame, kind):
    x = frame[["a", "b"]].to_numpy()
    estimator = kind(n_estimators=20).fit(x, frame.y if kind is gbdt.GBDTRegressor else frame.y > 0)
    ours = estimator.model_.dependence(x, 0)
    theirs = partial_dependence(
        estimator, x, [0], method="brute", custom_values={0: ours["feature_number"]}
    )
    assert_allclose(ours["prediction"], theirs["average"][0], atol=1e-12)


def test_reason_codes_and_segments_of_folds(frame, model):
    parts = (
        model.explain(frame[:9]).query("feature != 'town'").groupby("input_row").contribution.sum()
    )
    codes = model.explain(frame[:9], groups={"numbers": ["a", "b"]}).query("feature == 'numbers'")
    assert_allclose(codes.contribution, parts)
    folds = gbdt.cv(frame, label="y", rounds=2, metrics="mae", by="town")
    assert folds.groupby("town").rows.sum().to_dict() == frame.town.value_counts().to_dict()


def test_a_report_is_a_page_and_shows_inline(frame, model, tmp_path):
    report = model.report(frame, by="town", title="<prices>")
    report.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == report.html
    for text in ("<h1>&lt;prices&gt;</h1>", "<h2>By town</h2>", model.checksum, "<th>trained</th>"):
        assert text in report.html
    assert html.unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.html
    with pytest.warns(gbdt.GBDTWarning, match="no metrics"):
        assert "<h2>Drift</h2>" in model.report(frame.drop(columns="y")).html.split("<section>")[1]
