import numpy as np
import onnx
import pytest
from parsed_models import parsed

from loco.cli import main


@pytest.fixture
def compare(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(first, second, *options):
        onnx.save(parsed(first), "a.onnx")
        onnx.save(parsed(second), "b.onnx")
        return main(["compare", "a.onnx", "b.onnx", *options]), "".join(capsys.readouterr())

    return run


def scaled(factor, signature="g (float[n, m] x) => (float[n, m] y)"):
    return f"{signature} <float k = {{{factor}}}> {{ y = Mul(x, k) }}"


def test_the_tolerance_is_the_users(compare):
    status, text = compare(scaled(1), scaled(1.01))
    assert status == 1 and "'y' differs by up to" in text
    status, text = compare(scaled(1), scaled(1.01), "--tolerance", "0.02")
    assert status == 0 and text.count("same outputs") >= 3


def test_swapped_dims_show_where_sizes_are_constrained(compare):
    text = """g (float[h, w] x) => (int64[2] y) <int64[2] rows = {{32, -1}}, int64[2] i = {{{}}}> {{
        p = ReduceSum<keepdims = 0>(x, zero) q = ReduceSum<keepdims = 0>(x, one)
        a = Reshape(p, rows) b = Reshape(q, rows) s = Shape(x) y = Gather(s, i) }}""".replace(
        "<int64[2] rows", "<int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[2] rows"
    )
    assert compare(text.format("0, 1"), text.format("1, 0"))[0] == 1


def test_integers_suit_their_use(compare):
    table = "g (int64[n] i) => (float[n] y) <float[4] t = {{0, 1, {}}}> {{ y = Gather(t, i) }}"
    assert compare(table.format("2, 3"), table.format("3, 2"))[0] == 1
    rate = """g (int64 rate) => (bool y) <int64 k = {{{}}}> {{ y = Equal(rate, k) }}"""
    assert compare(rate.format(16000), rate.format(8000))[0] == 1


def test_float16_inside_widens_the_tolerance(compare):
    half = """g (float[n, m] x) => (float[n, m] y) {
        a = Cast<to = 10>(x) b = Exp(a) c = Log(b) y = Cast<to = 1>(c) }"""
    assert compare(half, scaled(1))[0] == 0
    assert compare(half, scaled(1.1))[0] == 1


@pytest.mark.parametrize("option", ["x=x.npy", "all.npz"])
def test_the_data_is_the_users(compare, option):
    clipped = "g (float[n, m] x) => (float[n, m] y) { y = Relu(x) }"
    assert compare(scaled(1), clipped)[0] == 0
    np.save("x.npy", -np.ones((3, 4)))
    np.savez("all.npz", x=-np.ones((3, 4)))
    status, text = compare(scaled(1), clipped, "--data", option)
    assert status == 1 and text.count("differs") == 1 and "n=3, m=4" in text


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("z=x.npy", "the inputs are x"),
        ("x=x.npy", "is [3], which does not fit float32[n, m]"),
        ("x.npy", "give NAME=FILE.npy"),
        ("x=a.onnx", "holds no arrays"),
        ("x=objects.npy", "holds no arrays"),
    ],
)
def test_bad_data_is_named(compare, option, message):
    np.save("x.npy", np.ones(3))
    np.save("objects.npy", np.array([{}], object))
    status, text = compare(scaled(1), scaled(1), "--data", option)
    assert status == 2 and message in text
