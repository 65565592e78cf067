"""Canonical graphs as ONNX models. numpy is the oracle, and onnxruntime runs what is written."""

import numpy as np
import onnx
import onnxruntime
import pytest
from array_functions import Function
from checking import dims_by_name
from differential import Trial
from hypothesis import assume, given
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from parsed_models import parsed, saved_with_weights
from random_models import feeds, session

import loco
from loco import layout
from loco.cli import main
from loco.dialects import canonical as c
from loco.dialects.onnx import model_files, read_model, save_model, write_model
from loco.dialects.onnx.exporter import export
from loco.interpreter import run


def exported(graph, **options):
    model = write_model(graph, **options)
    onnx.checker.check_model(model)
    runtime, names = session(model), [pull.name for pull in graph.inputs]
    return lambda *arrays: runtime.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


@given(st.randoms(use_true_random=True))
def test_a_random_array_function_agrees_with_numpy(random):
    function, b = Function(random), loco.Builder()
    inputs = [b.input(f"x{i}", dtype, dims) for i, (dtype, dims) in enumerate(function.inputs)]
    for index, result in enumerate(function(b, inputs)):
        b.output(f"y{index}", result)
    arrays = function.arrays({"a": 3, "b": 3, "c": 2})
    expected = function(np, arrays)
    assume(not any(np.isnan(x).any() or not x.size for x in expected))  # runtimes differ on those
    try:
        model = exported(b.graph)
    except NoKernel:  # onnxruntime lacks some, such as Tan of float64
        assume(False)
    for found, wanted in zip(model(*arrays), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_dims_stay_named_and_get_formulas():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["batch", "2*h"])
    b.declare("h <= 64")
    b.output("y", b.concat([x, x[:, ::2].named("even")], axis=1))
    model = write_model(b.graph)
    dims = dims_by_name(model.graph)
    assert (dims["x"], dims["even"], dims["y"]) == (
        ["batch", "2*h"],
        ["batch", "h"],
        ["batch", "3*h"],
    )
    assert [entry.value for entry in model.metadata_props] == ['["h <= 64"]']


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_control_flow(rows):
    b = loco.Builder()
    x = b.input("x", loco.float32, ["t", "d"])
    t, d = x.shape
    _, sums = b.scan(lambda s, row: (s + row, s + row), b.zeros(d, dtype=loco.float32), x)
    _, grown = b.while_loop(lambda s: s[0] < t, lambda s: (s[0] + 1, b.concat([s[1], x])), (0, x))
    b.output("sums", sums)
    b.output("grown", b.cond(t > 1, lambda: grown, lambda: -grown))
    data = np.arange(rows * 2, dtype=np.float32).reshape(rows, 2)
    expected = data.cumsum(0), np.tile(data, (rows + 1, 1)) * np.float32(1 if rows > 1 else -1)
    for found, wanted in zip(exported(b.graph)(data), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_domains_and_layouts():
    graph = loco.Graph()
    x = graph.input("x", loco.float32, [1, 3, 4, 5])
    bias = graph.add(c.BiasEncode(graph.add(c.ConstGen(np.float32([1, 2, 3, 4, 5])))))
    biased = graph.add(c.FeatureBiasAdd(graph.add(c.FeatureEncode(x, "NHWC")), bias))
    plain = graph.add(c.FeatureDecode(biased, "NCHW"))
    graph.output("y", graph.add(c.LayoutTransfer(plain, "NCHW", "NC1HWC0")))
    data = np.arange(60, dtype=np.float32).reshape(1, 3, 4, 5)
    expected = layout.transfer(
        (data + np.float32([1, 2, 3, 4, 5])).transpose(0, 3, 1, 2), "NCHW", "NC1HWC0"
    )
    np.testing.assert_array_equal(exported(graph)(data)[0], expected, strict=True)


def test_weights_past_the_limit_go_into_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "MAX_EMBEDDED_BYTES", 10_000)
    weights, b = np.arange(4000, dtype=np.float32).reshape(2, 2000), loco.Builder()
    b.output("y", b.input("x", loco.float32, ["n", 2]) @ weights + weights[0])
    save_model(write_model(b.graph), tmp_path / "m.onnx", tmp_path)
    assert (tmp_path / "m.onnx").stat().st_size < 1000
    [y] = session(onnx.load(tmp_path / "m.onnx")).run(None, {"x": np.float32([[0, 1]])})
    np.testing.assert_array_equal(y[0], weights.sum(0))


@pytest.mark.parametrize("name", ["out.onnx", "out.loco"])
def test_convert(tmp_path, name):
    path, expected = saved_with_weights(tmp_path / "in")
    assert main(["convert", str(path), "-o", str(tmp_path / name)]) == 0
    [y] = run(loco.formats.load(tmp_path / name), [np.ones((2, 200), np.float32)])
    np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-2)


def test_convert_names_each_op_that_it_cannot_lower(tmp_path, capsys):
    body = "a = vendor.Mystery(x) b = vendor.Mystery(a) y = vendor.Riddle(b)"
    model = parsed(f"g (float[2] x) => (float[2] y) {{ {body} }}", imports=', "vendor": 1')
    onnx.save(model, tmp_path / "in.onnx")
    assert main(["convert", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx")]) == 2
    assert "Mystery (2): it has no expansion\n  Riddle (1)" in capsys.readouterr().err
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("dtype", [loco.int8, loco.uint16, loco.uint32])
def test_narrow_integers_are_widened_where_an_op_does_not_take_them(dtype):
    b = loco.Builder()
    x, flag = b.input("x", dtype, ["n", 3]), b.input("flag", loco.bool_, [])
    b.output("y", b.cond(flag, lambda: b.sum(x, axis=1, dtype=dtype), lambda: x[:, 0]))
    onnx.checker.check_model(write_model(b.graph), full_check=True)
    data = np.array([[100, 100, 100], [1, 2, 3]], dtype.numpy)
    [found] = exported(b.graph)(data, True)
    np.testing.assert_array_equal(found, data.sum(axis=1, dtype=dtype.numpy), strict=True)


def test_bfloat16_is_widened_where_an_op_does_not_take_it():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n", 2]).astype(loco.bfloat16)
    b.output("gram", b.einsum("ij,ik->jk", x, x).astype(loco.float32))
    b.output("order", b.argsort(x, axis=0))
    onnx.checker.check_model(write_model(b.graph), full_check=True)
    data = np.array([[3, 1], [2, 4]], np.float32)
    gram, order = exported(b.graph)(data)
    assert (gram.tolist(), order.tolist()) == ((data.T @ data).tolist(), [[1, 0], [0, 1]])


def test_an_axis_that_is_broadcast_to_nothing_survives_the_optimiser():
    b = loco.Builder()
    x = b.input("x", loco.float32, [2, 1, 3])
    b.output("y", b.broadcast_to(x, (2, 0, 3)).reshape(0, 3))
    runtime = onnxruntime.InferenceSession(write_model(b.graph).SerializeToString())
    assert runtime.run(None, {"x": np.ones((2, 1, 3), np.float32)})[0].shape == (0, 3)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
@pytest.mark.parametrize("divisor", [3, 4, -3])
def test_floor_division_does_not_overflow(dtype, divisor):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, -4, -1, 0, 5, limits.max], dtype)
    b = loco.Builder()
    b.output("y", b.input("x", dtype, ["n"]) // divisor)
    [found] = session(write_model(b.graph)).run(None, {"x": x})
    np.testing.assert_array_equal(found, x // divisor, strict=True)


@pytest.mark.parametrize("seed", [85, 333])
def test_a_loop_that_is_never_entered_is_written_as_its_start(seed):
    trial = Trial(seed)
    runtime = session(export(read_model(trial.exported)))
    assert trial.runs
    for sizes, expected in trial.runs:
        for output in runtime.get_outputs():
            [found] = runtime.run([output.name], feeds(trial.model, sizes))
            wanted = expected[output.name]
            if wanted.size:  # with no trip, onnxruntime makes up the dims of what is stacked
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)


def test_a_loop_that_does_not_lower_is_named_without_its_body():
    with pytest.raises(loco.FormatError, match=r"Loop \(1\)") as refusal:
        export(read_model(Trial(263).exported))
    assert "it has no expansion" not in str(refusal.value)


def test_the_interpreter_says_that_it_holds_no_sequence():
    body = "parts = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(parts)"
    graph = read_model(parsed(f"g (float[n] x) => (float[?] y) {{ {body} }}"))
    with pytest.raises(loco.LocoError, match="only tensors can be held"):
        run(graph, {"x": np.ones(2, np.float32)})
