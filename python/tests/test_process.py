"""Imports, threads, signals and forks, each in an interpreter of its own."""

import sys

import pytest

unix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")

# Large enough that no job runs on the caller's thread alone.
SETUP = """
    import os, signal, threading, warnings
    import numpy as np, arrow_gbdt as gbdt
    from datafusion_gbdt import Context
    X = np.random.default_rng(0).normal(size=(200_000, 4))
    rows = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": X.sum(1)}
    context = Context()
    context.register("t", rows)
"""


def test_the_import_loads_no_large_package(run_python):
    script = "import sys, arrow_gbdt; print({'numpy', 'pyarrow', 'sklearn'} & set(sys.modules))"
    assert run_python(script) == "set()"


@unix
@pytest.mark.parametrize(
    "endless",
    [
        "gbdt.train(rows, 'y', rounds=100_000)",
        "gbdt.train(gbdt.Dataset(rows, 'y'), rounds=100_000)",
        "gbdt.cv(rows, 'y', rounds=100_000)",
        "gbdt.train(rows, 'y', rounds=20, max_depth=12).explain(rows, background=X[:1000, :3])",
        """context.sql("SELECT * FROM gbdt_train('m', t, label => y, rounds => 100000)")""",
    ],
)
def test_another_thread_runs_and_its_ctrl_c_stops_the_work(run_python, endless):
    script = f"""{SETUP}
    threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        {endless}
    except KeyboardInterrupt:
        print(gbdt.train(rows, "y", rounds=2).rounds, len(context.sql("SELECT 1").to_arrow()))
    """
    assert run_python(script) == "2 1"


@unix
def test_a_forked_child_trains_and_scores(run_python):
    script = f"""{SETUP}
    def work():
        model = gbdt.train(rows, "y", rounds=3)
        context.sql("SELECT * FROM gbdt_train('m', t, label => y, rounds => 3, replace => true)")
        count = context.sql("SELECT count(prediction) FROM gbdt_predict('m', t)").to_arrow()
        return model.predict(rows)["prediction"].sum(), context.get_model("m").checksum, count
    statuses = set()
    for _ in range(10):
        first = work()
        if (child := os.fork()) == 0:
            signal.alarm(120)
            os._exit(0 if work() == first else 1)
        statuses.add(os.waitpid(child, 0)[1])
    print(statuses)
    """
    assert run_python(script) == "{0}"


@unix
@pytest.mark.parametrize("source", ["t", "gbdt_predict('m', t)", "'t.parquet'"])
def test_a_child_that_is_forked_during_a_result_runs_queries_of_its_own(run_python, source):
    script = f"""{SETUP}
    context.sql("SELECT * FROM gbdt_train('m', t, label => y, rounds => 3)")
    context.sql("COPY t TO 't.parquet'")
    def count():
        return len(context.sql("SELECT a + b FROM {source}").to_arrow())
    answers = set()
    for _ in range(10):
        result = context.sql("SELECT a * b FROM {source}")
        if (child := os.fork()) == 0:
            signal.alarm(120)
            try:
                result.to_arrow()
            except RuntimeError as error:
                del result
                os._exit("run the query again" not in str(error) or count() + count() != 400_000)
            os._exit(2)
        answers.add((os.waitpid(child, 0)[1], len(result.to_arrow())))
    print(answers)
    """
    assert run_python(script) == "{(0, 200000)}"


@unix
def test_a_fork_while_another_thread_runs_a_query_refuses_sql_in_the_child(run_python):
    script = f"""{SETUP}
    import io, sys, time
    sys.stderr = drawn = io.StringIO()
    context = Context(progress=True)
    context.register("t", rows)
    endless = "SELECT * FROM gbdt_train('m', t, label => y, rounds => 100000)"
    threading.Thread(target=context.sql, args=[endless], daemon=True).start()
    while "rounds" not in drawn.getvalue():
        time.sleep(0.01)
    if (child := os.fork()) == 0:
        try:
            context.sql("SELECT 1")
        except RuntimeError as error:
            print("at work" in str(error), gbdt.train(rows, "y", rounds=2).rounds, flush=True)
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
    os._exit(0)
    """
    assert run_python(script).split() == ["True", "2", "0"]


def test_a_bar_is_drawn_only_when_it_is_wanted(run_python):
    script = f"""{SETUP}
    import contextlib, io, time
    for wanted in (True, None):
        with contextlib.redirect_stderr(io.StringIO()) as drawn:
            gbdt.train(rows, "y", rounds=5, progress=wanted, callbacks=[lambda _: time.sleep(0.3)])
        print("/5 [" in drawn.getvalue())
    """
    assert run_python(script).split() == ["True", "False"]
