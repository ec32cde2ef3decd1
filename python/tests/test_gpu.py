"""Arrays on a GPU. These run only where there is one, with CuPy or PyTorch."""

import gc
import weakref
from types import SimpleNamespace

import arrow_gbdt as gbdt
import numpy as np
import pandas as pd
import pytest
from arrow_gbdt._columns import host_array
from arrow_gbdt._gpu import is_on_gpu
from numpy.testing import assert_array_equal


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    if not module.is_available():
        pytest.skip("needs a GPU")
    return module


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("needs a GPU")
    return module


@pytest.fixture(params=["cupy", "torch"])
def to_gpu(request):
    module = request.getfixturevalue(request.param)
    return module.asarray if request.param == "cupy" else lambda it: module.tensor(it).cuda()


@pytest.fixture
def no_copies(monkeypatch):
    """Fails a test that copies a matrix from the GPU to the host."""

    def checked(values):
        assert not (is_on_gpu(values) and values.ndim == 2)
        return host_array(values)

    for module in ("_columns", "_estimator"):
        monkeypatch.setattr(f"arrow_gbdt.{module}.host_array", checked)


def rows(count=3000, width=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width)).astype("f4")
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=count) / 2
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def host(array):
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()


def assert_same_bits(on_gpu, expected, like):
    assert list(on_gpu) == list(expected.dtype.names)
    for name, values in on_gpu.items():
        assert (type(values), values.device) == (type(like), like.device)
        assert host(values).dtype == expected[name].dtype
        assert host(values).tobytes() == expected[name].tobytes()


def assert_as_on_the_host(on_gpu, X, y, **parameters):
    model = gbdt.train(X, y, device="cpu", **parameters)
    assert gbdt.train(on_gpu, y, **parameters).to_bytes() == model.to_bytes()
    assert_same_bits(model.predict(on_gpu), model.predict(X, device="cpu"), on_gpu)


pytestmark = pytest.mark.filterwarnings("ignore::arrow_gbdt.GBDTWarning")


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_every_type_gives_the_hosts_model_and_scores(cupy, no_copies, dtype):
    X, y = rows()
    if (kind := np.dtype(dtype).kind) == "b":
        X = X > 0
    elif kind != "f":
        limits = np.iinfo(dtype)
        X = np.tanh(np.nan_to_num(X).astype("f8")) * 0.49 * (limits.max - limits.min)
        X += (limits.max + limits.min) / 2
    X = X.astype(dtype)
    assert_as_on_the_host(cupy.asarray(X), X, y, rounds=5, validation=0.2)


@pytest.mark.parametrize(
    "view",
    [
        lambda it: it.T.copy().T,
        lambda it: it[::2, 1:],
        lambda it: it[::-1, ::-2],
        lambda it: it[:, :1],
    ],
)
def test_any_strides_are_read_in_place(cupy, no_copies, view):
    X, y = rows(width=70)
    copy = np.ascontiguousarray(view(X))
    assert_as_on_the_host(view(cupy.asarray(X)), copy, y[: len(copy)], rounds=5)


@pytest.mark.parametrize(
    ("label", "parameters"),
    [
        (lambda y: y > 0, {}),
        (lambda y: np.digitize(y, [-1, 0, 1]) * 10, {"objective": "multi:softprob"}),
        (lambda y: (y > 0).astype("i4"), {"objective": "multi:softprob"}),
        (np.exp, {"objective": "reg:gamma"}),
        (lambda y: y, {"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5, 0.51]}),
        (lambda y: np.where(y > 2, np.nan, y), {"exclude": [3], "validation": 0.3}),
        (lambda y: np.where(y > 2, np.nan, y), {"weight": np.arange(3000) % 3}),
        (lambda y: y, {"rounds": None, "effort": "low"}),
    ],
)
def test_every_kind_of_training_is_the_hosts(to_gpu, no_copies, label, parameters):
    X, y = rows()
    assert_as_on_the_host(to_gpu(X), X, label(y), **({"rounds": 10} | parameters))


def test_many_rows_are_sampled_and_scored_in_chunks(cupy, no_copies):
    X, y = rows(700_000)
    assert_as_on_the_host(cupy.asarray(X), X, y > 0, effort="low")


def test_other_rows_and_models_join_in(to_gpu, no_copies):
    X, y = rows()
    on_gpu, first = to_gpu(X), gbdt.train(X, y, rounds=3)
    for given in ({"rounds": 4, "init_model": first}, {"effort": "low"}):
        expected = gbdt.train(X[500:], y[500:], validation=(X[:500], y[:500]), **given)
        for held in (on_gpu[:500], X[:500]):
            model = gbdt.train(on_gpu[500:], to_gpu(y[500:]), validation=(held, y[:500]), **given)
            assert model.checksum == expected.checksum
    assert gbdt.train(gbdt.Dataset(on_gpu, y), rounds=3).checksum == first.checksum
    assert_array_equal(gbdt.cv(on_gpu, y, rounds=3)["value"], gbdt.cv(X, y, rounds=3)["value"])
    assert_array_equal(first.evaluate(on_gpu, y)["value"], first.evaluate(X, y)["value"])
    assert_array_equal(first.importance(on_gpu), first.importance(X, device="cuda"))


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c"]])
def test_the_options_of_scoring_hold(to_gpu, no_copies, classes):
    X, y = rows()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = gbdt.train(
        frame, np.take(classes, np.digitize(y, [0, 1][: len(classes) - 1])), rounds=9
    )
    options = {"all_classes": True, "rounds": 5}
    options |= {"threshold": 0.3, "offset": y} if len(classes) == 2 else {}
    result, expected = model.predict(to_gpu(X), **options), model.predict(X, **options)
    assert_array_equal(result["prediction"], expected["prediction"])
    assert_array_equal(host(result["raw_score"]), expected["raw_score"])
    every = [[it["probability"] for it in row] for row in expected["probabilities"]]
    assert_array_equal(host(result["probabilities"]), every)


def test_an_imported_models_missing_value_is_missing(cupy, no_copies, tmp_path):
    X, y = rows()
    gbdt.train(X, y, rounds=5).export(tmp_path / "model.json")
    model = gbdt.load(tmp_path / "model.json", missing=-9)
    on_gpu = cupy.asarray(np.nan_to_num(X, nan=-9))
    assert_same_bits(model.predict(on_gpu), model.predict(X), on_gpu)


def test_what_the_host_must_read_is_copied(to_gpu):
    X, y = rows()
    X[:, 4] = np.arange(len(X)) % 7
    on_gpu, model = to_gpu(X), gbdt.train(X, y, rounds=5, categorical=[4])
    assert gbdt.train(on_gpu, y, rounds=5, categorical=[4]).checksum == model.checksum
    assert_array_equal(model.predict(on_gpu), model.predict(X))
    numeric = gbdt.train(on_gpu, y, rounds=5, device="cpu")
    assert_array_equal(numeric.predict(on_gpu, device="cpu"), numeric.predict(X))
    assert_array_equal(numeric.explain(on_gpu[:9])["feature"], numeric.explain(X[:9])["feature"])


def test_the_estimators_leave_a_matrix_where_it_is(to_gpu, no_copies):
    X, y = rows()
    own = gbdt.GBDTClassifier(n_estimators=5).fit(to_gpu(X), to_gpu(y > 0))
    expected = gbdt.GBDTClassifier(n_estimators=5).fit(X, y > 0)
    assert_array_equal(own.predict_proba(to_gpu(X)), expected.predict_proba(X))


def test_cupys_stream_is_waited_for(cupy):
    X, y = rows()
    model, source = gbdt.train(X, y, rounds=5), cupy.asarray(X)
    late, expected = cupy.zeros_like(source), model.predict(X)
    spin = "for (long long t = clock64(); clock64() - t < 500000000;);"
    spin = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {spin} }}', "spin")
    model.predict(source)
    with cupy.cuda.Stream(non_blocking=True):
        spin((1,), (1,), ())
        cupy.copyto(late, source)
        assert_same_bits(model.predict(late), expected, late)


def test_torchs_stream_is_waited_for(torch):
    X, y = rows()
    model, source = gbdt.train(X, y, rounds=5), torch.tensor(X).cuda()
    late, expected = torch.zeros_like(source), model.predict(X)
    model.predict(source)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        late.copy_(source)
        assert_same_bits(model.predict(late), expected, late)


def test_a_tensor_may_have_gradients_and_a_type_that_numpy_lacks(torch, no_copies):
    X, y = rows()
    tensor = torch.tensor(X).cuda().bfloat16().requires_grad_()
    assert_as_on_the_host(tensor, host(tensor.detach().float()), y, rounds=5)


def test_another_librarys_array_gives_numpys_results(cupy, no_copies):
    X, y = rows()
    on_gpu = cupy.asarray(X)
    foreign = SimpleNamespace(__cuda_array_interface__=on_gpu.__cuda_array_interface__)
    assert_array_equal(
        gbdt.train(foreign, y, rounds=5).predict(foreign), gbdt.train(X, y, rounds=5).predict(X)
    )


def test_an_array_is_not_kept(torch):
    X, y = rows()
    before, on_gpu = torch.cuda.memory_allocated(), torch.tensor(X).cuda()
    dataset, alive = gbdt.Dataset(on_gpu, y), weakref.ref(on_gpu)
    gbdt.train(dataset, rounds=2).predict(on_gpu)
    del on_gpu
    gc.collect()
    assert alive() is None
    assert torch.cuda.memory_allocated() <= before


def test_bad_arrays_are_refused(cupy):
    X, y = rows()
    model, on_gpu = gbdt.train(X, y, rounds=2), cupy.asarray(X)
    for changes, message in [
        ({"data": (X.ctypes.data, False)}, "not in a GPU's memory"),
        ({"strides": (18, 4)}, "not aligned"),
        ({"mask": on_gpu}, "cannot have a mask"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(
                SimpleNamespace(__cuda_array_interface__=on_gpu.__cuda_array_interface__ | changes)
            )
    with pytest.raises(ValueError, match="has 2 columns, but the model has 5"):
        model.predict(on_gpu[:, :2])
    with pytest.raises(TypeError, match="has 1 dimensions"):
        model.predict(on_gpu[0])
    assert len(model.predict(on_gpu[:0])) == 0
