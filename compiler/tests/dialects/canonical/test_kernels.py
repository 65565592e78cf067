"""Each kernel against an oracle that shares no code with it."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import loco
from building import Builder, floats, ints
from loco.dialects import canonical as c

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
lengths = st.tuples(st.integers(1, 7), st.integers(1, 7))
pads = st.tuples(*[st.integers(0, 2)] * 4)
geometry = st.fixed_dictionaries({"stride": pairs, "dilation": pairs, "pad": pads})


def cells(position, tap, options):
    """Where a tap of the window at `position` lies in the unpadded image."""
    return tuple(
        position[i] * options["stride"][i] + tap[i] * options["dilation"][i] - options["pad"][2 * i]
        for i in (0, 1)
    )


def inside(cell, size):
    return 0 <= cell[0] < size[0] and 0 <= cell[1] < size[1]


def placements(size, window, options):
    counts = []
    for i in (0, 1):
        room = size[i] + sum(options["pad"][2 * i :][:2]) - (window[i] - 1) * options["dilation"][i]
        counts.append(len(range(0, room, options["stride"][i])))
    assume(all(counts))
    return counts


def conv_by_loops(image, filters, groups, options):
    """NHWC by HWCN."""
    size, window, (depth, count) = image.shape[1:3], filters.shape[:2], filters.shape[2:]
    result = np.zeros((len(image), *placements(size, window, options), count))
    for position, tap in itertools.product(np.ndindex(result.shape[1:3]), np.ndindex(window)):
        if inside(cell := cells(position, tap, options), size):
            for n in range(count):
                first = n // (count // groups) * depth
                result[:, *position, n] += (
                    image[:, *cell, first : first + depth] @ filters[*tap, :, n]
                )
    return result


def on_feature(image, build):
    b = Builder()
    return b.run(b.FeatureDecode(build(b, b.FeatureEncode(b.feed(image), "NHWC")), "NHWC"))


@given(st.integers(0, 2), lengths, pairs, geometry, st.integers(1, 3))
def test_convolution(batch, size, window, options, groups):
    image, filters = floats(batch, *size, 2 * groups), floats(*window, 2, 3 * groups)
    expected = conv_by_loops(image, filters, groups, options)
    found = on_feature(
        image, lambda b, x: b.Conv2D(x, b.FilterEncode(filters, "HWCN"), groups=groups, **options)
    )
    assert_allclose(found, expected, atol=1e-5)


def test_a_convolution_too_large_for_one_band():
    image, filters = floats(1, 300, 300, 8), floats(3, 3, 8, 2)
    found = on_feature(image, lambda b, x: b.Conv2D(x, b.FilterEncode(filters, "HWCN")))
    taps = [image[:, i : 298 + i, j : 298 + j] @ filters[i, j] for i, j in np.ndindex(3, 3)]
    assert_allclose(found, sum(taps), atol=1e-4)


@given(lengths, pairs, geometry)
def test_depthwise_convolution(size, window, options):
    image, filters = floats(2, *size, 3), floats(*window, 3, 2)
    expected = conv_by_loops(image, filters.reshape(*window, 1, 6), 3, options)
    found = on_feature(
        image,
        lambda b, x: b.DepthwiseConv2D(x, b.DepthwiseFilterEncode(filters, "HWCM"), **options),
    )
    assert_allclose(found, expected, atol=1e-5)


@given(lengths, pairs, geometry)
def test_transposed_convolution(size, window, options):
    image, filters = floats(2, *size, 2), floats(*window, 2, 3)
    last = cells(np.subtract(size, 1), np.subtract(window, 1), options)
    spread = [last[i] + 1 - options["pad"][2 * i + 1] for i in (0, 1)]
    assume(min(spread) > 0)
    expected = np.zeros((2, *spread, 3))
    for position, tap in itertools.product(np.ndindex(size), np.ndindex(window)):
        if inside(cell := cells(position, tap, options), spread):
            expected[:, *cell] += image[:, *position] @ filters[tap]
    found = on_feature(
        image, lambda b, x: b.TransposedConv2D(x, b.FilterEncode(filters, "HWCN"), **options)
    )
    assert_allclose(found, expected, atol=1e-5)


@given(lengths, pairs, geometry, st.sampled_from(["max", "valid", "full"]))
def test_pooling(size, window, options, kind):
    options["pad"] = tuple(min(p, window[i // 2] - 1) for i, p in enumerate(options["pad"]))
    image = floats(2, *size, 2) - 3
    expected = np.zeros((2, *placements(size, window, options), 2))
    for position in np.ndindex(expected.shape[1:3]):
        taps = [cells(position, tap, options) for tap in np.ndindex(window)]
        seen = [image[:, *cell] for cell in taps if inside(cell, size)]
        assume(seen)
        mean = np.sum(seen, 0) / len(taps if kind == "full" else seen)
        expected[:, *position] = np.max(seen, 0) if kind == "max" else mean
    if kind == "max":
        found = on_feature(image, lambda b, x: b.MaxPool2D(x, window, **options))
    else:
        found = on_feature(image, lambda b, x: b.AvgPool2D(x, window, convention=kind, **options))
    assert_allclose(found, expected, atol=1e-5)


def test_pooling_with_a_long_window_and_with_integers():
    image = floats(1, 40, 30, 2)
    found = on_feature(image, lambda b, x: b.AvgPool2D(x, (40, 30)))
    assert_allclose(found, image.mean((1, 2), keepdims=True), atol=1e-6)
    low = np.full((1, 2, 2, 1), -100, np.int8)
    assert_array_equal(on_feature(low, lambda b, x: b.MaxPool2D(x, 3, pad="same")), low)


UNARY = {
    "ReLU": lambda x: max(x, 0),
    "ReLU6": lambda x: min(max(x, 0), 6),
    "Tanh": math.tanh,
    "Sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "EltwiseSqrt": math.sqrt,
    "EltwiseRsqrt": lambda x: x**-0.5,
    "EltwiseExp": math.exp,
    "EltwiseLog": math.log,
    "EltwiseErf": math.erf,
    "EltwiseSin": math.sin,
    "EltwiseCos": math.cos,
    "EltwiseNeg": lambda x: -x,
    "EltwiseAbs": abs,
    "EltwiseFloor": math.floor,
    "EltwiseCeil": math.ceil,
}
PRECISIONS = [
    (loco.float64, 1e-14),
    (loco.float32, 1e-6),
    (loco.float16, 2e-3),
    (loco.bfloat16, 1e-2),
]


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_unary_maths(name, dtype, tolerance):
    data = np.geomspace(1e-3, 9, 200)
    if name not in ("EltwiseSqrt", "EltwiseRsqrt", "EltwiseLog"):
        data = np.concatenate([data, -data])
    b, data = Builder(), data.astype(dtype.numpy)
    expected = [UNARY[name](float(x)) for x in data]
    apply = getattr(b, name)
    assert_allclose(b.run(apply(b.feed(data))).astype(float), expected, rtol=tolerance)
    assert_allclose(float(b.run(apply(data[5]))), expected[5], rtol=tolerance)


def test_an_op_takes_a_blocked_layout_only_if_it_keeps_zero():
    for name in UNARY:
        b = Builder()
        assert getattr(c, name).keeps_zero == (b.run(getattr(b, name)(np.float32(0))) == 0)


BINARY = {
    "EltwiseAdd": lambda x, y: x + y,
    "EltwiseSub": lambda x, y: x - y,
    "EltwiseMul": lambda x, y: x * y,
    "EltwiseDiv": lambda x, y: math.trunc(x / y) if isinstance(x, int) else x / y,
    "EltwiseFloorDiv": lambda x, y: x // y,
    "EltwiseFloorMod": lambda x, y: x % y,
    "EltwiseMax": max,
    "EltwiseMin": min,
    "Equal": lambda x, y: x == y,
    "NotEqual": lambda x, y: x != y,
    "Less": lambda x, y: x < y,
    "LessEqual": lambda x, y: x <= y,
    "Greater": lambda x, y: x > y,
    "GreaterEqual": lambda x, y: x >= y,
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("column", [[-7, 0, 2, 2**40], [-0.5, 0.0, 2.0, 7.25]])
def test_binary_maths(name, column):
    b, row = Builder(), [type(column[0])(y) for y in (-2, 1, 2, 3)]
    found = b.run(getattr(b, name)(b.feed(np.array(column)[:, None]), np.array(row)))
    assert found.tolist() == [[BINARY[name](x, y) for y in row] for x in column]


M = np.array([[1, 2, 3], [4, 5, 6]])
T, F = np.True_, np.False_
BY_HAND = [
    (lambda b, m: b.EltwisePow(m, np.int64(2)), [[1, 4, 9], [16, 25, 36]]),
    (lambda b, m: b.LogicalAnd(np.array([T, F]), b.LogicalNot(F)), [True, False]),
    (lambda b, m: b.LogicalOr(np.array([T, F]), F), [True, False]),
    (lambda b, m: b.Select(np.array([T, F, T]), m, np.int64(0)), [[1, 0, 3], [4, 0, 6]]),
    (lambda b, m: b.Cast(np.array([-1.9, 1.9]), loco.int8), [-1, 1]),
    (lambda b, m: b.Cast(ints(-1, 256), loco.uint8), [255, 0]),
    (lambda b, m: b.Shape(m, loco.int32), [2, 3]),
    (lambda b, m: b.Forward(m), M.tolist()),
    (lambda b, m: b.Reshape(m, ints(-1, 2)), [[1, 2], [3, 4], [5, 6]]),
    (lambda b, m: b.Squeeze(b.Unsqueeze(m, (0, -1)), 0), [[[1], [2], [3]], [[4], [5], [6]]]),
    (lambda b, m: b.TensorTranspose(m, (-1, 0)), [[1, 4], [2, 5], [3, 6]]),
    (lambda b, m: b.TensorBroadcast(np.array([[1], [2]]), {1: 2}), [[1, 1], [2, 2]]),
    (lambda b, m: b.BroadcastTo(ints(1, 2, 3), b.Shape(m)), [[1, 2, 3]] * 2),
    (lambda b, m: b.Stack([ints(1, 2), ints(3, 4)], -1), [[1, 3], [2, 4]]),
    (lambda b, m: b.Split(m, 2, -1, ints(1, 2)).results[1], [[2, 3], [5, 6]]),
    (lambda b, m: b.Split(m, 1).results[0], M.tolist()),
    (lambda b, m: b.Slice(m, (-1, 0), ints(-1, 1), step=(-2, 1)), [[6, 4]]),
    (lambda b, m: b.Gather(m, np.array([[-1, 0]]), 1), [[[3, 1]], [[6, 4]]]),
    (lambda b, m: b.Scatter(m, ints(0, -3, 2), b.EltwiseNeg(m), -1), [[-2, 2, -3], [-5, 5, -6]]),
    (lambda b, m: b.Tile(m, ints(1, 2)), [[1, 2, 3, 1, 2, 3], [4, 5, 6, 4, 5, 6]]),
    (lambda b, m: b.TensorConstantPad(ints(1), ((1, 2),), np.int64(9)), [9, 1, 9, 9]),
    (lambda b, m: b.Fill(ints(1, 2), T), [[True, True]]),
    (lambda b, m: b.Range(np.int32(5), np.int32(-2), np.int32(-3)), [5, 2, -1]),
    (lambda b, m: b.Range(np.float32(-0.0), np.float32(1), np.float32(0.5)), [0, 0.5]),
    (lambda b, m: b.TensorReduce(b.EltwiseNeg(m), 0, keep_dims=False), [-2, -3, -4]),
    (lambda b, m: b.TensorReduce(np.full(300, 100, np.int8)), [100]),
    (lambda b, m: b.TensorReduce(np.ones(5000, np.float16), func="sum"), [5000]),
    (lambda b, m: b.TensorReduce(m, -1, "prod"), [[6], [120]]),
    (lambda b, m: b.TensorReduce(m, None, "min", False), 1),
    (lambda b, m: b.TensorReduce(m, (), "max"), M.tolist()),
    (lambda b, m: b.TensorReduce(np.zeros((0, 1)), 0, "max"), [[-np.inf]]),
    (lambda b, m: b.TensorReduce(np.array([[T, F], [T, T]]), 1, "all"), [[False], [True]]),
    (lambda b, m: b.TensorReduce(np.array([[T, F], [F, F]]), 1, "any"), [[True], [False]]),
    (lambda b, m: b.TensorSoftmax(np.array([[1e4, 0], [1e4, -np.inf]]), 0), [[0.5, 1], [0.5, 0]]),
    (lambda b, m: b.MatMul(b.MatrixEncode(m), b.MatrixEncode(m, "WH")), [[14, 32], [32, 77]]),
    (lambda b, m: b.BatchMatMul(b.Unsqueeze(m, 1), np.ones((3, 1), int)), [[[6]], [[15]]]),
    (lambda b, m: b.BatchMatMul(ints(1, 2), ints(3, 4)), 11),
    (lambda b, m: b.TensorBiasAdd(m, b.BiasEncode(ints(10, 20)), 0), [[11, 12, 13], [24, 25, 26]]),
    (
        lambda b, m: b.FeatureBiasAdd(
            b.FeatureEncode(np.zeros((1, 1, 2, 2), int), "NHWC"), b.BiasEncode(ints(1, 2))
        ),
        [[[[1, 1]], [[2, 2]]]],
    ),
]


@pytest.mark.parametrize(("build", "expected"), BY_HAND)
def test_worked_examples(build, expected):
    b = Builder()
    assert b.run(build(b, b.feed(M))).tolist() == expected


@pytest.mark.parametrize(
    "build",
    [
        lambda b, x: b.Forward(x),
        lambda b, x: b.Unsqueeze(x, 1),
        lambda b, x: b.Squeeze(x),
        lambda b, x: b.FixedReshape(x, (-1,)),
        lambda b, x: b.TensorTranspose(x, (3, 2, 1, 0)),
        lambda b, x: b.FeatureEncode(x, "NHWC"),
        lambda b, x: b.Slice(x, 1, ints(1)),
        lambda b, x: b.TensorConcat([x]),
    ],
)
def test_views_share_their_inputs_buffer(build):
    b, data = Builder(), floats(1, 2, 3, 4)
    assert np.shares_memory(b.run(build(b, b.feed(data))), data)
