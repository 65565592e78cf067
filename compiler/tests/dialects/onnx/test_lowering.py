"""Lowered models in the interpreter, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import loco
from building import floats, ints
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import read_model
from loco.dialects.onnx.lowering import LowerToCanonical
from loco.interpreter import run
from loco.passes import lower


def one_node(op_type, operands, opset=13, **attributes):
    """The first operand is an input whose dims are all symbolic; the others are constants."""
    names = [f"v{index}" if data is not None else "" for index, data in enumerate(operands)]
    x = np.asarray(operands[0])
    dims = [f"d{axis}" for axis in range(x.ndim)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, ["y"], **attributes)],
        "case",
        [helper.make_tensor_value_info("v0", helper.np_dtype_to_tensor_dtype(x.dtype), dims)],
        [onnx.ValueInfoProto(name="y")],
        [
            numpy_helper.from_array(np.asarray(x), n)
            for n, x in zip(names[1:], operands[1:], strict=True)
            if n
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    return model, {"v0": x}


def parsed(text, opset=13):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def lowered(model, **options):
    """The graph, and the ops in it that are still ONNX's."""
    graph = read_model(model, **options)
    lower(graph)
    return graph, [type(fault.node).__name__ for fault in loco.verify(graph, [CANONICAL])]


def check(model, feeds, stays=(), **options):
    graph, left = lowered(model, **options)
    assert left == list(stays)
    for found, expected in zip(run(graph, feeds), reference(model, feeds), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


X, IMAGE = floats(2, 3, 4), floats(2, 6, 7, 5)
PER_CHANNEL = [floats(6, seed=seed) ** 2 for seed in range(4)]
UNARY = "Abs Ceil Cos Erf Exp Floor Identity Log Neg Relu Shape Sigmoid Sin Sqrt Tanh Dropout"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub Sum"
CASES = [
    *[(name, [X], {}) for name in UNARY.split()],
    *[(name, [X, floats(4)], {}) for name in BINARY.split()],
    *[(name, [X > 0, floats(4) > 0], {}) for name in ("And", "Or", "Xor")],
    *[(f"Reduce{name}", [X], {"axes": [0, -1], "keepdims": 0}) for name in ("Max", "Min", "Prod")],
    ("Not", [X > 0], {}),
    ("Sum", [X, X, X], {}),
    ("Div", [ints(-7, 7), ints(2)], {}),
    ("Pow", [X, np.int64(3)], {}),
    ("Where", [X > 0, X, np.float32(1)], {}),
    ("Clip", [X, None, np.float32(0.5)], {}),
    ("Clip", [X], {"min": -0.5, "max": 0.5, "opset": 9}),
    ("Cast", [X * 3], {"to": onnx.TensorProto.INT32}),
    ("ReduceMean", [X], {}),
    ("ReduceMean", [X, ints(1)], {"opset": 18}),
    ("ReduceSum", [X, ints()], {"noop_with_empty_axes": 1}),
    ("Softmax", [X], {}),
    ("Softmax", [X], {"axis": 1}),
    ("Softmax", [X], {"opset": 11}),
    ("Softmax", [X], {"axis": -1, "opset": 11}),
    ("MatMul", [X, floats(4, 5)], {}),
    ("MatMul", [X, floats(4)], {}),
    (
        "Gemm",
        [X[0], floats(5, 3), floats(5)],
        {"transA": 1, "transB": 1, "alpha": 2.0, "beta": 0.5},
    ),
    ("Gemm", [X[0], floats(4, 2)], {}),
    ("Conv", [IMAGE, floats(4, 3, 3, 2), floats(4)], {"group": 2, "pads": [0, 1, 2, 3]}),
    ("Conv", [IMAGE, floats(4, 6, 2, 2)], {"auto_pad": "SAME_UPPER", "strides": [2, 1]}),
    ("Conv", [X, floats(2, 3, 2)], {"pads": [2, 1], "dilations": [2], "strides": [2]}),
    ("MaxPool", [X], {"kernel_shape": [2], "auto_pad": "SAME_UPPER"}),
    ("GlobalAveragePool", [X], {}),
    ("GlobalMaxPool", [IMAGE], {}),
    ("BatchNormalization", [IMAGE, *PER_CHANNEL], {"epsilon": 0.1}),
    ("BatchNormalization", [floats(3, 6), *PER_CHANNEL], {"opset": 9}),
    ("LayerNormalization", [X, floats(3, 4), floats(3, 4)], {"axis": 1, "opset": 17}),
    ("LRN", [IMAGE], {"size": 3, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
    ("Shape", [X], {"start": -2, "end": 9, "opset": 15}),
    ("Reshape", [X, ints(0, -1)], {}),
    ("Reshape", [X, ints(-1, 0, 2, 2)], {}),
    ("Reshape", [floats(0, 3), ints(3, 0)], {"allowzero": 1, "opset": 14}),
    *[("Flatten", [X], {"axis": axis}) for axis in (0, 1, -1, 3)],
    ("Squeeze", [floats(1, 2, 1), ints(-1)], {}),
    ("Squeeze", [floats(1, 2, 1)], {}),
    ("Unsqueeze", [X], {"axes": [0, -1], "opset": 11}),
    ("Transpose", [X], {}),
    ("Expand", [floats(3, 1), ints(2, 1, 4)], {}),
    ("Expand", [X, ints(1)], {}),
    ("Concat", [X, X], {"axis": -2}),
    ("Gather", [X, np.array([[-1, 0]])], {"axis": 1}),
    ("Slice", [X], {"starts": [1], "ends": [2**31 - 1], "axes": [2], "opset": 9}),
    ("Slice", [X, ints(-1, 0), ints(1 - 2**63, 2), ints(2, 1), ints(-2, 1)], {}),
    ("Slice", [X, ints(-9), ints(-99), ints(1), ints(-1)], {}),
    ("Pow", [np.int32([2, 3]), np.float32([2, 0.5])], {}),
    ("MaxPool", [floats(1, 1, 4, 4, 4)], {"kernel_shape": [2, 2, 2]}),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes"), CASES)
def test_one_op(op_type, operands, attributes):
    model, feeds = one_node(op_type, operands, **attributes)
    if operands[0].size:
        check(model, feeds)
    check(model, feeds, inputs={"v0": operands[0].shape})


def two(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@given(
    st.sampled_from([None, 0, 1]),
    two(2, 3),
    two(1, 3),
    two(1, 2),
    two(0, 1),
    two(0, 1),
    st.booleans(),
)
def test_pooling(counts_padding, window, strides, dilations, before, after, ceil):
    options = {"kernel_shape": window, "strides": strides, "dilations": dilations}
    options |= {"pads": before + after, "ceil_mode": int(ceil), "opset": 22}
    if counts_padding is None:
        check(*one_node("MaxPool", [IMAGE], **options))
        return
    model, feeds = one_node("AveragePool", [IMAGE], count_include_pad=counts_padding, **options)
    if counts_padding and ceil and max(dilations) > 1:  # onnxruntime and the standard disagree
        assert lowered(model)[1] == ["AveragePool"]
    else:
        check(model, feeds)


@pytest.mark.parametrize("height", [1, 2, 3, 7])
@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("MaxPool", {}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("AveragePool", {"count_include_pad": 1, "opset": 22}),
    ],
)
def test_a_pooling_window_that_overhangs(op_type, options, height):
    x = floats(1, 2, height, 5)
    model, feeds = one_node(op_type, [x], kernel_shape=[3, 2], strides=[3, 2], **options)
    check(model, feeds)
    check(model, feeds, inputs={"v0": x.shape})


def test_same_lower_with_a_padding_that_varies():
    model, feeds = one_node(
        "Conv", [IMAGE, floats(2, 6, 2, 2)], auto_pad="SAME_LOWER", strides=[2, 2]
    )
    check(model, feeds, inputs={"v0": IMAGE.shape})
    check(model, feeds)


@pytest.mark.parametrize("rows", [0, 2])
def test_a_computed_zero_copies_the_dim(rows):
    model = parsed(
        "g (float[2, 3] x, float[n] sizer) => (float[?, ?] y) <int64[1] rest = {-1}> {"
        " n = Shape(sizer) target = Concat<axis = 0>(n, rest) y = Reshape(x, target) }"
    )
    check(model, {"x": floats(2, 3), "sizer": floats(rows)})


def test_half_precision_statistics_do_not_overflow():
    x = np.full((1, 1, 1, 1), 300, np.float16)
    model, feeds = one_node("LRN", [x], size=1, alpha=1.0, beta=0.5, bias=0.0)
    assert run(lowered(model)[0], feeds)[0].tolist() == [[[[1.0]]]]


def test_a_filled_constant():
    model = parsed(
        "g (float[n, m] x) => (int32[n, m] y, float[n, m] z) {"
        " s = Shape(x) y = ConstantOfShape<value = int32[1] {7}>(s) z = ConstantOfShape(s) }"
    )
    check(model, {"x": X[0]})


def test_supported_ops_stay_in_a_mixed_graph_that_still_runs():
    model = parsed("g (float[n] x) => (float[n] y) { a = Neg(x) b = Sign(a) y = Relu(b) }")
    graph, feeds = read_model(model), {"x": floats(5)}
    LowerToCanonical(lambda node: node.dialect is CANONICAL or type(node).__name__ == "Sign").run(
        graph
    )
    assert [type(fault.node).__name__ for fault in loco.verify(graph, [CANONICAL])] == ["Sign"]
    np.testing.assert_array_equal(run(graph, feeds), reference(model, feeds))


def test_a_second_output():
    model = parsed("g (float[1, 1, n, 4] x) => (y, i) { y, i = MaxPool<kernel_shape = [2, 2]>(x) }")
    check(model, {"x": floats(1, 1, 4, 4)})


@pytest.mark.parametrize(
    ("op_type", "text"),
    [
        ("Cast", "(float[2] x) => (y) { y = Cast<to = 8>(x) }"),
        ("Cast", "(string[2] x) => (y) { y = Cast<to = 1>(x) }"),
        ("SequenceLength", "(seq(float[2]) x) => (y) { y = SequenceLength(x) }"),
    ],
)
def test_what_cannot_be_expressed_is_left_untouched(op_type, text):
    graph, left = lowered(parsed("g " + text))
    assert left == [op_type]
    assert len(graph) == len(graph.inputs) + len(graph.outputs) + 1


def test_regions_are_lowered_and_names_kept():
    model = parsed(
        "g (bool c, float[n] x) => (float[n] z) { y = If(c) <"
        " then_branch = t () => (float[n] a) { a = Relu(x) },"
        " else_branch = e () => (float[n] b) { b = Neg(x) }> z = Abs(y) }"
    )
    for flag in (False, True):
        check(model, {"c": np.array(flag), "x": floats(3)})
    assert lowered(model)[0].outputs[0].value.name == "z"


@pytest.mark.parametrize("lowers", [False, True])
def test_an_infinity_may_be_cast_and_then_masked(lowers):
    """As in T5's buckets of relative positions."""
    model = parsed("""g (float[n] x) => (int64[n] y) <float two = {2}, int64 zero = {0}> {
        l = Log(x)  far = Cast<to = 7>(l)  near = Less(x, two)  y = Where(near, zero, far) }""")
    feeds, graph = {"x": np.float32([0, 1, 30])}, read_model(model)
    if lowers:
        lower(graph)
    np.testing.assert_array_equal(run(graph, feeds)[0], reference(model, feeds)[0], strict=True)
