"""Indexing, containers and control flow, lowered and written again, against onnxruntime."""

import itertools

import numpy as np
import onnx
import pytest
from test_lowering import lowered, one_node, parsed, reference

from building import floats, ints
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.dialects.onnx import read_model, write_model
from loco.interpreter import run
from loco.ir import walk

X, END = floats(2, 3, 4), 2**63 - 1


def agree(model, *feed_sets):
    graph, left = lowered(model)
    assert left == []
    written = write_model(graph)
    for feeds in feed_sets:
        expected = reference(model, feeds)
        for results in (run(graph, feeds), reference(written, feeds)):
            for found, wanted in zip(results, expected, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, strict=True)


def with_inputs(model, feeds):
    """The same model, with its constants as inputs."""
    for tensor in model.graph.initializer:
        info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(info)
        feeds = feeds | {tensor.name: onnx.numpy_helper.to_array(tensor)}
    del model.graph.initializer[:]
    return model, feeds


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Mean", [X, floats(4), X], {}),
        ("Mod", [ints(-7, 7), ints(3, -3)], {}),
        ("Mod", [X, floats(4)], {"fmod": 1}),
        ("BitShift", [np.uint8([1, 200]), np.uint8([2])], {"direction": "LEFT"}),
        ("Size", [X], {}),
        ("Reshape", [X, ints(0, -1, 2)], {}),
        ("Reshape", [X, ints(-1, 6)], {"allowzero": 1}),
        ("Squeeze", [floats(1, 2, 1), ints(0, -1)], {}),
        ("Squeeze", [floats(1, 2, 1), ints(2)], {}),
        ("Unsqueeze", [X, ints(-1, 1)], {}),
        ("Expand", [floats(3, 1), ints(2, 1, 0)], {}),
        ("Slice", [X, ints(-9, 1), ints(-99, END), ints(1, -1), ints(-1, 2)], {}),
        ("Slice", [X, ints(2), ints(END), ints(2), ints(-1)], {}),
        ("Slice", [X, ints(1, -2), ints(9, -1)], {}),
        ("GatherElements", [X, np.array([[[-1, 0]]])], {"axis": 2}),
        ("GatherND", [X, np.array([[[1]], [[-1]]])], {"batch_dims": 1}),
        ("ScatterElements", [X[0], np.array([[1], [1]]), floats(2, 1)], {"reduction": "add"}),
        ("ScatterND", [X, np.array([[1, -1]]), floats(1, 4)], {"reduction": "max"}),
        ("Trilu", [X, np.int64(-1)], {"upper": 0}),
        ("ReverseSequence", [X, ints(3, 2)], {"batch_axis": 0, "time_axis": 1}),
        ("Concat", [X, floats(2, 0, 4), X], {"axis": 1}),
        *[("Pad", [X, ints(0, 1, -1, 0, 1, 2)], {"mode": m}) for m in ("edge", "reflect")],
        ("Pad", [X, ints(1, 2), np.float32(7), ints(-2)], {}),
        ("Tile", [X, ints(2, 0, 1)], {}),
        ("CenterCropPad", [X, ints(6, 1)], {"axes": [1, 2]}),
    ],
)
def test_one_op_with_constant_and_with_varying_operands(op_type, operands, attributes):
    model, feeds = one_node(op_type, operands, opset=19, **attributes)
    agree(model, feeds)
    agree(*with_inputs(model, feeds))


def test_every_slice_of_a_short_axis():
    model = parsed(
        "g (float[n] x, int64[1] a, int64[1] b, int64[1] s) => (y) <int64[1] axis = {0}> {"
        " y = Slice(x, a, b, axis, s) }"
    )
    graph, ends = lowered(model)[0], (-END - 1, -5, -1, 0, 2, 2**31 - 1, END)
    for a, b, s in itertools.product(ends, ends, (-2, 1)):
        feeds = {"x": floats(3), "a": ints(a), "b": ints(b), "s": ints(s)}
        expected = reference(model, feeds)[0]
        for each in (graph, read_model(model)):
            np.testing.assert_array_equal(run(each, feeds)[0], expected, strict=True)


def test_a_rest_beside_an_empty_axis():
    model = parsed(
        "g (float[n, 6] x, float[m] z) => (y) <int64[2] rest = {-1, 2}> {"
        " m = Shape(z) s = Concat<axis = 0>(m, rest) y = Reshape<allowzero = 1>(x, s) }",
        opset=19,
    )
    agree(model, *[{"x": floats(n, 6), "z": floats(n)} for n in (0, 2)])


LOOP = """
    g (float[n] x, int64 limit, bool go) => (last, rows) <float bound = {3}> {
        last, rows = Loop(limit, go, x) <
            body = b (int64 i, bool c, float[?] v) => (bool more, float[?] w, %s row) {
                w = Concat<axis = 0>(v, x)
                f = Cast<to = 1>(i)
                more = Less(f, bound)
                row = %s
            }>
    }"""


@pytest.mark.parametrize("row", [("float", "Neg(f)"), ("float[?]", "Add(x, f)")])
def test_a_loop_that_grows_and_stacks(row):
    cases = itertools.product((0, 2, 9), (False, True))
    feeds = [{"x": floats(2), "limit": np.array(n), "go": np.array(go)} for n, go in cases]
    agree(parsed(LOOP % row), *feeds)


MODELS = {
    "a branch that cannot run": """
        g (float[n, 3] x) => (y) <int64 zero = {0}, int64 five = {5}> {
            size = Size(x) is_empty = Equal(size, zero)
            y = If(is_empty) <
                then_branch = t () => (a) { s = Shape(x) k = Cast<to = 1>(s) a = Gather(k, five) },
                else_branch = e () => (b) { b = Neg(x) }>
        }""",
    "a body that cannot run": """
        g (float[n, 3] x) => (y) <int64 nine = {9}, int64 five = {5}> {
            size = Size(x) go = Greater(size, nine)
            y = Loop(nine, go, x) <body = b (int64 i, bool c, float[?, ?] v) => (bool d, w) {
                d = Identity(c) s = Shape(v) k = Gather(s, five) f = Cast<to = 1>(k) w = Add(v, f)
            }>
        }""",
    "a scan with axes and directions": """
        g (float[n, 3] x) => (total, sums) {
            zero = ReduceSum<keepdims = 0>(x)
            total, sums = Scan(zero, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float s, float[?] c) => (float t, float[?] y) {
                    y = Add(s, c) t = ReduceSum<keepdims = 0>(y)
                }>
        }""",
    "a sequence that a loop grows": """
        g (float[n, 3] x) => (y) <int64 three = {3}, bool go = {1}> {
            none = SequenceEmpty()
            all = Loop(three, go, none) <body = b (int64 i, bool c, seq(float) s) => (bool d, t) {
                d = Identity(c) column = Gather<axis = 1>(x, i) t = SequenceInsert(s, column)
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }""",
    "a sequence through a branch": """
        g (float[n, 3] x) => (y, count) <int64 zero = {0}, int64 two = {2}> {
            columns = SplitToSequence<axis = 1, keepdims = 0>(x)
            size = Size(x) is_small = Less(size, two)
            rest = If(is_small) <
                then_branch = t () => (a) { a = SequenceErase(columns) },
                else_branch = e () => (b) { b = SequenceErase(columns, zero) }>
            y = ConcatFromSequence<axis = 0>(rest)
            count = SequenceLength(rest)
        }""",
    "a mapped sequence at a position that varies": """
        g (float[n, 3] x) => (y) <int64 two = {2}> {
            t = Transpose(x) both = SequenceConstruct(x, t)
            negated = SequenceMap(both) <body = b (float[?, ?] v) => (float[?, ?] w) { w = Neg(v) }>
            size = Size(x) at = Mod(size, two)
            y = SequenceAt(negated, at)
        }""",
    "a tensor of unknown rank": """
        g (float[n, 3] x) => (y, a, b)
            <int64[1] early = {-9}, int64[1] earlier = {-99}, int64[1] last = {-1}> {
            s = Squeeze(x)
            y = Slice(s, early, earlier, last, last)
            a, b = Split<axis = -1, num_outputs = 2>(s)
        }""",
    "a loop with no trip": """
        g (float[n, 3] x) => (last, rows) <int64 zero = {0}, bool go = {1}> {
            last, rows = Loop(zero, go, x) <body = b (int64 i, bool c, float[] v) => (d, w, row) {
                d = Identity(c) w = Neg(v) row = Abs(x)
            }>
        }""",
    "an optional": """
        g (float[n, 3] x) => (y, has) {
            o = Optional(x) has = OptionalHasElement(o) y = OptionalGetElement(o)
        }""",
}


@pytest.mark.parametrize("name", MODELS)
def test_containers_and_control_flow(name):
    model = parsed(MODELS[name], opset=18)
    agree(model, {"x": floats(1, 3)}, {"x": floats(2, 3)})
    assert not any(isinstance(node, Pack | Unpack) for node in walk(lowered(model)[0]))


def test_a_batched_scan_with_lengths():
    model = parsed(
        """
        g (int64[2] lengths, float[2, 1] s, float[2, n, 1] x) => (total, sums) {
            total, sums = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [1],
                body = b (float[1] a, float[1] v) => (float[1] t, float[1] y) {
                    t = Add(a, v) y = Identity(t)
                }>
        }""",
        opset=8,
    )
    agree(model, {"lengths": ints(3, 2), "s": floats(2, 1), "x": floats(2, 3, 1)})
