import subprocess
import sys
from pathlib import Path

import arrow_gbdt as gbdt
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datafusion_gbdt import Context
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal


@pytest.fixture
def context(frame, model):
    context = Context()
    context.register("t", frame)
    context.put_model("m", model)
    return context


def test_a_training_is_done_without_reading_its_result(context, model):
    context.sql("SELECT * FROM gbdt_train('n', t, label => y, rounds => 20)")
    assert context.get_model("n").checksum == model.checksum


@pytest.mark.parametrize(
    ("call", "same"),
    [
        ("gbdt_predict('m', t)", lambda model, rows: model.predict(rows)),
        ("gbdt_explain('m', t, top_k => 2)", lambda model, rows: model.explain(rows, top_k=2)),
        ("gbdt_interactions('m', t)", lambda model, rows: model.interactions(rows)),
        ("gbdt_evaluate('m', t)", lambda model, rows: model.evaluate(rows)),
        ("gbdt_importance('m', t)", lambda model, rows: model.importance(rows)),
        ("gbdt_cv(t, label => y, rounds => 3)", lambda _, rows: gbdt.cv(rows, "y", rounds=3)),
    ],
)
def test_the_two_packages_give_the_same_columns(context, frame, model, call, same):
    ours = same(model, pa.Table.from_pandas(frame)).to_pandas()
    ours = ours.drop(columns=["input_row", "seconds"], errors="ignore")
    assert_frame_equal(context.sql(f"SELECT * FROM {call}").to_pandas()[ours.columns], ours)


def test_statements_run_in_order_and_the_last_gives_its_rows(context, tmp_path, capfd):
    result = context.sql(f"""
        SELECT * FROM gbdt_train('n', t, label => y, rounds => 2);
        COPY (SELECT * FROM gbdt_predict('n', t)) TO '{tmp_path}/scores.csv';
        SELECT count(b) AS known, count(*) AS rows FROM '{tmp_path}/scores.csv'; -- the end
    """)
    known = context.sql("SELECT count(*) FROM t WHERE b <= 1").to_arrow()[0][0].as_py()
    assert result.to_polars().rows() == [(known, 2000)]
    assert capfd.readouterr() == ("", "")


def test_a_result_is_an_arrow_stream(context):
    query = "SELECT value FROM generate_series(1, 100000)"
    assert pl.DataFrame(context.sql(query)).height == 100_000
    assert duckdb.from_arrow(context.sql(query)).count("*").fetchall() == [(100_000,)]
    result = context.sql(query)
    assert "[1,2,3," in repr(result)
    assert sum(map(len, result)) == 100_000
    with pytest.raises(RuntimeError, match="has been read"):
        result.to_pandas()
    result = context.sql(query)
    assert len(result.to_pandas()) == len(result.to_polars()) == len(pa.table(result))
    assert list(context.sql("SELECT * FROM t WHERE false").to_pandas()) == ["a", "b", "town", "y"]


def test_a_name_is_one_identifier(context):
    for name, written in [("Sales", "Sales"), ("a.b", '"a.b"'), ("x; --", '"x; --"'), ("t", "t")]:
        context.register(name, {"v": [1, 2]})
        assert context.sql(f"SELECT sum(v) AS v FROM {written}").to_polars().item() == 3
        context.deregister(name)
    with pytest.raises(KeyError):
        context.deregister("t")


def test_models_go_to_the_store(model, tmp_path):
    assert [Context(tmp_path).put_model("m", model) for _ in range(2)] == [1, 2]
    other = Context()
    other.sql(f"SET gbdt.model_store = '{tmp_path}'")
    assert other.get_model("m@1").checksum == model.checksum
    other.drop_model("m")
    with pytest.raises(ValueError, match="'m'"):
        Context(tmp_path).get_model("m")


def test_errors_and_warnings_are_pythons(context, tmp_path):
    for text, message in [("SELEC 1", "SELEC"), ("", "no statement"), ("SELECT 1 / 0", "zero")]:
        with pytest.raises(ValueError, match=message):
            context.sql(text)
    (tmp_path / "empty.csv").touch()
    with pytest.warns(gbdt.GBDTWarning, match="is empty"):
        context.sql(f"SELECT * FROM '{tmp_path}/empty.csv'")
    late = context.sql("SELECT 1 / (90000 - value) FROM generate_series(1, 100000)")
    with pytest.raises(ValueError, match="zero"):
        late.to_arrow()


@pytest.mark.parametrize(
    ("sql", "python"), [("rounds => 20", {"rounds": 20}), ("effort => 'low'", {"effort": "low"})]
)
def test_the_same_rows_give_the_shells_file(repository, tmp_path, sql, python):
    rows = pd.read_parquet(repository / "examples/flights.parquet")[:5000].drop(columns="flight_id")
    rows.to_parquet(tmp_path / "t.parquet")
    script = f"""SELECT * FROM gbdt_train('m', 't.parquet', label => is_late, {sql});
                 SELECT * FROM gbdt_export('m', 'm.gbdt')"""
    command = Path(sys.executable).with_name("gbdt")
    subprocess.run([command, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    ours = gbdt.train(rows, label="is_late", **python)
    assert_array_equal(ours.predict(rows), gbdt.load(tmp_path / "m.gbdt").predict(rows))
    assert ours.to_bytes() == (tmp_path / "m.gbdt").read_bytes()
    assert subprocess.run([command, "-c", "SELEC"], capture_output=True).returncode == 1
