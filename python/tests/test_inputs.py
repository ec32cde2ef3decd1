import arrow_gbdt as gbdt
import datafusion
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


KINDS = {
    "Polars": (pl.from_pandas, pl.DataFrame),
    "lazy Polars": (lambda it: pl.from_pandas(it).lazy(), pl.LazyFrame),
    "table": (arrow, pa.Table),
    "batch": (lambda it: arrow(it).to_batches()[0], pa.RecordBatch),
    "reader": (lambda it: arrow(it).to_reader(max_chunksize=300), pa.RecordBatchReader),
    "dataset": (lambda it: ds.dataset(arrow(it)), pa.Table),
    "DuckDB": (lambda it: duckdb.from_arrow(arrow(it)), pa.Table),
    "DataFusion": (lambda it: datafusion.SessionContext().from_arrow(arrow(it)), pa.Table),
    "columns": (lambda it: {name: it[name].to_numpy() for name in it}, dict),
    "records": (lambda it: it.to_dict("records"), pa.Table),
    "objects": (lambda it: it.astype(object), pd.DataFrame),
    "nullable": (lambda it: it.convert_dtypes(), pd.DataFrame),
    "categorical": (lambda it: it.astype({"town": "category"}), pd.DataFrame),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_gives_the_same_trees_and_scores(kind, frame, model):
    convert, result_type = KINDS[kind]
    assert gbdt.train(convert(frame), label="y", rounds=20).trees() == model.trees()
    result = model.predict(convert(frame))
    assert isinstance(result, result_type)
    table = pa.table(result.collect() if isinstance(result, pl.LazyFrame) else result)
    assert_array_equal(table["prediction"], model.predict(frame)["prediction"])


def test_the_index_is_kept_and_is_no_feature(frame, model):
    indexed = frame.set_axis(pd.Index(np.arange(len(frame))[::-1] * 3, name="key"))
    assert gbdt.train(indexed, label="y", rounds=20).checksum == model.checksum
    assert model.predict(indexed).index.equals(indexed.index)
    assert model.explain(indexed, top_k=2).index.equals(indexed.index.repeat(2))


def test_a_categorical_of_integers_is_categorical(frame):
    coded = frame.assign(town=pd.Categorical(frame.town.map({"Ayr": 1, "Bath": 3, "Cork": 2})))
    model = gbdt.train(coded, label="y", rounds=5)
    assert model.features()["categories"].is_valid().to_pylist() == [False, False, True]
    plain = coded.astype({"town": int})
    assert model.predict(plain).equals(model.predict(coded))


def test_columns_may_have_numbers_for_names(frame, model):
    numbered = frame.set_axis([0, 1, 2, 3], axis=1)
    own = gbdt.train(numbered, label=3, rounds=20)
    assert own.feature_names == ["0", "1", "2"]
    assert own.predict(numbered).equals(model.predict(frame))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8"])
def test_a_matrix_is_read_by_position(frame, order, dtype):
    matrix = np.array(frame[["a", "b"]], dtype, order=order)
    model = gbdt.train(matrix, frame.y.to_numpy(), rounds=5)
    named = gbdt.train(frame[["a", "b", "y"]], label="y", rounds=5)
    assert model.feature_names == ["f[0]", "f[1]"]
    for scored in (model.predict(matrix), model.predict(matrix.copy("C")), named.predict(matrix)):
        assert_array_equal(scored["prediction"], named.predict(frame)["prediction"])
    with pytest.raises(ValueError, match="has 1 columns, but the model has 2"):
        model.predict(matrix[:, :1])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_sparse_matrix_scores_as_its_dense_form_does(layout):
    matrix = sparse.random_array((2000, 30), density=0.2, format=layout, rng=1)
    y = matrix.toarray()[:, [7, 20]].sum(1)
    model = gbdt.train(matrix, y, rounds=30)
    scores = model.predict(matrix)["prediction"]
    assert np.abs(scores - y).mean() < 0.01
    assert_array_equal(model.predict(matrix.toarray())["prediction"], scores)


def test_a_stream_is_scored_as_it_is_read(frame, model, monkeypatch):
    monkeypatch.setattr("arrow_gbdt._rows.PIECE_BYTES", 1)
    table, taken = arrow(frame), []

    def batches():
        for batch in table.to_batches(100):
            taken.append(batch)
            yield batch

    results = model.explain(pa.RecordBatchReader.from_batches(table.schema, batches()), top_k=1)
    assert len(taken) == 1
    assert results.read_all()["input_row"].to_pylist() == list(range(len(frame)))


def test_a_stream_that_fails_gives_no_model(frame, monkeypatch):
    monkeypatch.setattr("arrow_gbdt._rows.PIECE_BYTES", 1)
    table = arrow(frame)

    def batches():
        yield from table.to_batches(1000)
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        gbdt.train(pa.RecordBatchReader.from_batches(table.schema, batches()), label="y", rounds=1)


def test_one_row_scores_as_it_does_in_a_table(frame, model, classifier):
    rows = [*frame.head(20).to_dict("records"), {"a": 1, "b": None, "town": "Derry"}]
    for own in (model, classifier):
        assert [own.predict(row) for row in rows] == own.predict(rows).to_pylist()
    with pytest.raises(ValueError, match="town"):
        model.predict({"a": 1.0, "b": 2.0})


def test_no_rows_give_no_results(frame, model):
    assert model.predict(frame[:0]).shape == model.predict(frame)[:0].shape
    with pytest.raises(ValueError, match="rows"):
        gbdt.train(frame[:0], label="y")


def test_inputs_with_two_readings_are_refused(frame):
    features = frame.drop(columns="y")
    with pytest.raises(ValueError, match="also a column of the input"):
        gbdt.train(frame, frame.y)
    with pytest.raises(ValueError, match="index in another order"):
        gbdt.train(features, frame.y.sort_values())
    with pytest.raises(ValueError, match="'town' does not hold one kind"):
        gbdt.train(frame.assign(town=[1, "x"] * 1000), label="y")
    with pytest.raises(ValueError, match="'a'"):
        gbdt.train(frame.set_axis(["a", "a", "town", "y"], axis=1), label="y")
    with pytest.raises(TypeError, match="not a path"):
        gbdt.train("flights.csv", label="y")


@pytest.mark.parametrize(
    "categories",
    [["x", "y", "z"], [3, 1, 2], pd.interval_range(0, 3), pd.Index(["x", "y", "z"], dtype=object)],
)
def test_a_categorical_may_have_gaps_and_be_sliced(frame, categories):
    codes = np.where(frame.b.isna(), -1, frame.town.astype("category").cat.codes)
    coded = frame.assign(town=pd.Categorical.from_codes(codes, categories))[3::2]
    texts = coded.assign(town=coded.town.map(str, na_action="ignore").astype(object))
    models = [gbdt.train(it, label="y", rounds=5, categorical=["town"]) for it in (coded, texts)]
    assert models[0].features()["missing_fraction"][2].as_py() == pytest.approx(
        coded.b.isna().mean()
    )
    assert models[0].predict(coded).equals(models[1].predict(texts))


@pytest.mark.parametrize("classes", [[False, True], [2, 5, 7], np.float32([0, 1]), ["a", "b", "c"]])
@pytest.mark.parametrize("all_classes", [False, True])
def test_arrays_hold_the_results_that_a_table_does(frame, classes, all_classes):
    many = pd.concat([frame[["a", "b"]]] * 20)
    labels = np.take(classes, np.digitize(frame.y, [0, 1][: len(classes) - 1]))
    model = gbdt.train(frame[["a", "b"]], labels, rounds=5, objective="multi:softprob")
    table = model.predict(arrow(many), all_classes=all_classes)
    result = model.predict(many, all_classes=all_classes)
    pd.testing.assert_frame_equal(result, table.to_pandas().set_axis(many.index))
    result.iloc[0, 1] = 0.5
    for given in (many.to_numpy(), {name: many[name].to_numpy() for name in many}):
        result = model.predict(given, all_classes=all_classes)
        assert (
            pa.table({name: result[name] for name in table.column_names}).cast(table.schema)
            == table
        )


def test_a_column_that_the_model_does_not_read_may_hold_anything(frame, model):
    mixed = [1, "x"] * 1000
    assert model.predict(frame.assign(to=mixed, z=1j)).equals(model.predict(frame))
    with pytest.raises(ValueError, match="'TOWN' does not hold one kind"):
        model.predict(frame.drop(columns="town").assign(TOWN=mixed))


def test_dates_text_and_ordered_categories_need_no_hand_made_features():
    times = pd.date_range("2024-01-01 23:00", periods=420, freq="D", tz="America/New_York")
    rows = np.arange(len(times))
    sizes = pd.Categorical.from_codes(rows % 3, ["S", "M", "L"], ordered=True)
    notes = [f"order {row} came {'on time' if row % 5 else 'late'}" for row in rows]
    data = pd.DataFrame({"at": times, "note": notes, "size": sizes})
    y = 10.0 * (times.day_of_week == 6) + 20.0 * (rows % 5 == 0) + 5.0 * (rows % 3)
    model = gbdt.train(data[:400], y[:400], effort="low", monotone_constraints={"size": 1})
    assert np.abs(model.predict(data[400:]).prediction - np.asarray(y[400:])).max() < 2
    reasons = model.explain(data[405:406], top_k=2, direction="up")
    assert "at.weekday" in set(reasons.feature)
    row = model.predict(data.iloc[405].to_dict())
    assert row["prediction"] == model.predict(data[405:406]).prediction.iloc[0]
