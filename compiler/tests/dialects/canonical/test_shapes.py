import numpy as np
import pytest

import loco
from building import Builder, ints
from loco.dialects import canonical as c

LOCOS_OPS = """
    Pull Push Forward ConstGen ReLU ReLU6 Tanh EltwiseAdd EltwiseSub EltwiseMul EltwiseDiv
    EltwiseMax EltwiseSqrt Conv2D DepthwiseConv2D TransposedConv2D MaxPool2D AvgPool2D MatMul
    FixedReshape TensorConcat TensorBroadcast TensorReduce TensorSoftmax TensorTranspose
    TensorConstantPad TensorBiasAdd FeatureBiasAdd FeatureEncode FeatureDecode FilterEncode
    FilterDecode DepthwiseFilterEncode DepthwiseFilterDecode BiasEncode BiasDecode MatrixEncode
    MatrixDecode
"""


def test_all_of_locos_ops_are_here():
    assert len(set(LOCOS_OPS.split()) & set(c.__all__)) == 38


def test_every_op_is_exported_and_is_a_primitive_or_a_composite():
    for name, cls in c.CANONICAL.ops.items():
        assert getattr(c, name) is cls
        has_rule = cls is c.ConstGen or c.CanonicalShapeInferenceRule.method_for(cls)
        is_run = cls.schema.has_kernel or issubclass(cls, c.Pack | c.Unpack)  # only tensors run
        assert cls.schema.has_expansion or (has_rule and is_run), name


def test_the_cache_example():
    graph = loco.Graph()
    past = graph.input("past", loco.float32, ["batch", "past_len", 64])
    new = graph.input("new", loco.float32, ["batch", "seq", 64])
    cache = graph.add(c.TensorConcat((past, new), axis=1))
    graph.output("cache", cache)
    loco.apply(c.CanonicalShapeInferenceRule()).to(graph)
    assert loco.shape_known(cache)
    assert [str(d) for d in loco.shape_get(cache).dims] == ["batch", "past_len + seq", "64"]


def depthwise(b, *hwcm):
    return b.DepthwiseFilterEncode(b.input(*hwcm), "HWCM")


def shape_of(b, *dims):
    return b.Shape(b.input(*dims))


def blocked(b):
    return b.input(1, 2, 4, 4, 16, layout="NC1HWC0")


def indices(b, *dims):
    return b.input(*dims, dtype=loco.int64)


LOCOS_ANSWERS = [
    (lambda b: b.TensorConcat([b.input(1, 2, 3), b.input(1, 4, 3)], 1), "[1, 6, 3]"),
    (lambda b: b.MaxPool2D(b.feature(1, 8, 4, 3), 2, stride=2), " feature[1, 3, 4, 2]"),
    (lambda b: b.AvgPool2D(b.feature(1, 8, 4, 3), (2, 2), stride=(2, 2)), " feature[1, 3, 4, 2]"),
    (
        lambda b: b.DepthwiseConv2D(b.feature(1, 4, 4, 3), depthwise(b, 2, 2, 3, 2)),
        " feature[1, 6, 3, 3]",
    ),
    (
        lambda b: b.TransposedConv2D(
            b.feature(1, 270, 480, 24), b.filter(3, 3, 24, 12), stride=2, pad=(0, 1, 0, 1)
        ),
        " feature[1, 12, 540, 960]",
    ),
    (lambda b: b.TensorTranspose(b.input(10, 20, 30, 40), (2, 3, 0, 1)), "[30, 40, 10, 20]"),
]
OTHER_ANSWERS = [
    (
        lambda b: b.Conv2D(b.feature("n", "h", "w", 6), b.filter(3, 3, 2, 9), groups=3, dilation=2),
        " feature[n, 9, h - 4, w - 4]",
    ),
    (
        lambda b: b.Conv2D(b.feature(1, "h", 9, 2), b.filter(3, 3, 2, 4), stride=2, pad="same"),
        " feature[1, 4, (h + 1)//2, 5]",
    ),
    (
        lambda b: b.TransposedConv2D(
            b.feature(1, "h", 5, 2), b.filter(3, 1, 2, 4), stride=2, pad="same"
        ),
        " feature[1, 4, 2*h, 10]",
    ),
    (lambda b: b.FeatureDecode(b.feature("n", "h", "w", "c"), "CWNH"), "[c, w, n, h]"),
    (lambda b: b.FilterDecode(b.filter("h", "w", "c", "n"), "NHWC"), "[n, h, w, c]"),
    (lambda b: b.FilterDecode(b.filter("h", "w", "c", "n"), "oihw"), "[n, c, h, w]"),
    (lambda b: b.DepthwiseFilterDecode(depthwise(b, 1, 2, 3, 4), "MCHW"), "[4, 3, 1, 2]"),
    (
        lambda b: b.MatMul(b.MatrixEncode(b.input("m", 3)), b.MatrixEncode(b.input(5, 3), "WH")),
        " matrix[m, 5]",
    ),
    (lambda b: b.BatchMatMul(b.input("a", 1, "m", 3), b.input("c", 3, 2)), "[a, c, m, 2]"),
    (lambda b: b.EltwiseMul(b.feature(1, 2, 3, 4), np.float32(2)), " feature[1, 4, 2, 3]"),
    (lambda b: b.EltwiseAdd(b.input("n", 1), b.input("m")), "[n, m]"),
    (lambda b: b.TensorBiasAdd(b.input("n", "c"), b.BiasEncode(b.input(7))), "[n, 7]"),
    (lambda b: b.FixedReshape(b.input("n", 6), (-1, 2)), "[3*n, 2]"),
    (lambda b: b.Reshape(b.input("n", "m"), shape_of(b, "m", "n")), "[m, n]"),
    (lambda b: b.TensorBroadcast(b.input("n", 1), {-1: 5}), "[n, 5]"),
    (lambda b: b.TensorReduce(b.input("n", 4, 5), (0, -1)), "[1, 4, 1]"),
    (lambda b: b.TensorReduce(b.input(...), keep_dims=False), "[]"),
    (lambda b: b.TensorConstantPad(b.input("n", 2), ((1, 2), (0, 3))), "[n + 3, 5]"),
    (lambda b: b.Slice(b.input("n"), 0, stop=ints(6)), "[min(n, 6)]"),
    (lambda b: b.Slice(b.input("n"), 0, ints(-1), ints(-(2**63)), -1), "[n]"),
    (lambda b: b.Slice(b.input("n"), 0, ints(0), ints(2**63 - 1), 2), "[(n + 1)//2]"),
    (lambda b: b.Split(b.input("2*n", 3), 2).results[1], "[n, 3]"),
    (lambda b: b.Split(b.input("n + m"), 2, sizes=shape_of(b, "n", "m")).results[1], "[m]"),
    (lambda b: b.Tile(b.input("n", 2), shape_of(b, 3, "m")), "[3*n, 2*m]"),
    (lambda b: b.Fill(shape_of(b, "n", 2), np.float32(0)), "[n, 2]"),
    (lambda b: b.Range(np.float32(0), np.float32(1), np.float32(0.25)), "[4]"),
    (lambda b: b.Gather(b.input(9, "d"), indices(b, "n", "s")), "[n, s, d]"),
    (lambda b: b.ReLU(blocked(b)), "[1, 2, 4, 4, 16] NC1HWC0"),
    (lambda b: b.Sigmoid(b.input(1, 2, 3, 4, layout="NHWC")), "[1, 2, 3, 4] NHWC"),
    (lambda b: b.TensorTranspose(b.input(2, 3, layout="HW"), (1, 0)), "[3, 2]"),
    (lambda b: b.Unsqueeze(b.input(...), 0), "[...]"),
    (lambda b: b.Fill(indices(b, "rank"), np.float32(0)), "[...]"),
    (lambda b: b.Select(b.input(..., dtype=loco.bool_), b.input(2), b.input(2)), "[...]"),
    (lambda b: b.FixedReshape(b.input(...), (2, 3)), "[2, 3]"),
]


@pytest.mark.parametrize(("build", "shape"), LOCOS_ANSWERS + OTHER_ANSWERS)
def test_known_answers(build, shape):
    b = Builder()
    assert b.text(build(b)) == "float32" + shape
    assert not loco.verify(b.graph)


def test_a_domain_names_its_axes():
    b = Builder()
    shape = b.infer(b.feature("n", "h", "w", 3)).shape
    assert [str(shape[axis]) for axis in ("count", "depth", "height", "width")] == [*"n3hw"]


def test_a_vector_of_unknown_length_does_not_cost_the_rank():
    b = Builder()
    assert b.infer(b.Slice(b.input("n", 3), 0, indices(b, ...))).dims[1:] == (3,)
    assert b.infer(b.Tile(b.input("n", 3), indices(b, "rank"))).rank == 2


def test_what_cannot_be_proved_is_required():
    b = Builder()
    b.Conv2D(b.feature(1, "h", 8, "c"), b.filter(3, 3, 4, 2))
    b.Split(b.input("n"), 2)
    assert sorted(b.conditions()) == ["c == 4", "h >= 3", "n % 2 == 0"]


FAULTS = [
    (lambda b: b.EltwiseAdd(b.input(2, 3), b.input(4)), "do not broadcast"),
    (lambda b: b.EltwiseAdd(b.input(2), indices(b, 2)), "dtypes differ"),
    (lambda b: b.EltwiseAdd(b.feature(1, 1, 1, 1), b.input(1)), "FeatureEncode"),
    (lambda b: b.Equal(b.feature(1, 1, 1, 1), b.filter(1, 1, 1, 1)), "must be a feature"),
    (lambda b: b.EltwiseAdd(*[b.input(2, 2, layout=x) for x in ("HW", "WH")]), "layouts differ"),
    (lambda b: b.Tanh(indices(b, 2)), "must hold float"),
    (lambda b: b.LogicalAnd(b.input(2), b.input(2)), "must hold bool"),
    (lambda b: b.Cast(b.input(2), "int32"), "dtype must be DType"),
    (lambda b: b.FeatureEncode(b.input(1, 2, 3), "NHWC"), "must have rank 4"),
    (lambda b: b.FeatureEncode(b.input(1, 2, 3, 4), "NHWW"), "letters NCHW"),
    (lambda b: b.FeatureEncode(b.input(1, 2, 3, 4, layout="NCHW"), "NHWC"), "laid out as NCHW"),
    (lambda b: b.FeatureDecode(b.filter(1, 2, 3, 4), "NHWC"), "FilterDecode and FeatureEncode"),
    (lambda b: b.TensorConcat([b.feature(1, 1, 1, 1)] * 2), "FeatureDecode"),
    (lambda b: b.Conv2D(b.feature(1, 4, 4, 3), b.filter(1, 1, 2, 4)), "depths .* 3 and 2"),
    (lambda b: b.Conv2D(b.feature(1, 4, 4, 4), b.filter(1, 1, 2, 3), groups=2), "multiple of 2"),
    (lambda b: b.Conv2D(b.feature(1, 4, 4, 4), b.filter(1, 1, 2, 3), groups=0), "divided by 0"),
    (lambda b: b.Conv2D(b.feature(1, 2, 4, 3), b.filter(3, 3, 3, 4)), "does not fit"),
    (lambda b: b.DepthwiseConv2D(b.feature(1, 4, 4, 3), depthwise(b, 2, 2, 4, 1)), "depths"),
    (lambda b: b.TransposedConv2D(b.feature(1, 4, 4, 3), b.filter(1, 1, 4, 3)), "depths"),
    (lambda b: b.MaxPool2D(b.feature(1, 4, 4, 3), 2, stride=0), "must be positive"),
    (lambda b: b.MaxPool2D(b.feature(1, 4, 4, 3), (2, 2, 2)), "window needs 2 values"),
    (lambda b: b.MaxPool2D(b.feature(1, 4, 4, 3), 2, pad=-1), "negative"),
    (lambda b: b.MaxPool2D(b.feature(1, 4, 4, 3), 2, pad=2), "nothing but padding"),
    (lambda b: b.MaxPool2D(b.feature(1, 4, 4, 3), 2, pad="full"), "'same', 'valid'"),
    (lambda b: b.AvgPool2D(b.feature(1, 4, 4, 3), 2, convention="all"), "'valid', 'full'"),
    (lambda b: b.MatMul(b.input(2, 2), b.input(2, 2)), "MatrixEncode"),
    (lambda b: b.BatchMatMul(b.input(2, 3), b.input(2, 3)), "contracted dims"),
    (lambda b: b.FeatureBiasAdd(b.feature(1, 2, 2, 3), b.BiasEncode(b.input(2))), "the bias"),
    (lambda b: b.TensorBiasAdd(b.input(2, 3), b.BiasEncode(b.input(1))), "the bias"),
    (lambda b: b.FixedReshape(b.input(2, 3), (4, 2)), "element counts differ"),
    (lambda b: b.FixedReshape(b.input("n"), ("n", 1)), "shape must be tuple"),
    (lambda b: b.Reshape(b.input(4), np.ones(2)), "must hold int"),
    (lambda b: b.Squeeze(b.input(2, 1), 0), "must have size 1"),
    (lambda b: b.TensorTranspose(b.input(2, 3), (0, 0)), "twice"),
    (lambda b: b.TensorBroadcast(b.input(2, 3), {0: 4}), "do not broadcast"),
    (lambda b: b.TensorReduce(b.input(2), 0, "median"), "func must be .*'mean'"),
    (lambda b: b.TensorConcat([b.input(2)], "0"), "axis must be int, not '0'"),
    (lambda b: b.TensorSoftmax(b.input(2), 1), "out of range"),
    (lambda b: b.TensorConstantPad(b.input(2), ((-1, 0),)), "0 or more"),
    (lambda b: b.TensorConstantPad(b.input(2), ((1, 0),), b.input(1)), "rank 0"),
    (lambda b: b.Split(b.input(5), 2), "multiple of 2"),
    (lambda b: b.Split(b.input(5), (2, 3)), "count must be int"),
    (lambda b: b.Split(b.input(5), 2, sizes=ints(2, 2)), "sum of its pieces"),
    (lambda b: b.Slice(b.input(5), 0, step=0), "cannot be zero"),
    (lambda b: b.Slice(b.input(5), 0, ints(1, 2)), "length 1, not 2"),
    (lambda b: b.Gather(b.input(50), ints(50)), "out of range"),
    (lambda b: b.Scatter(b.input(5), ints(1), b.input(2)), "the updates"),
    (lambda b: b.Range(np.int64(0), np.int64(3), np.int64(0)), "cannot be zero"),
    (lambda b: b.Fill(ints(-1), np.int64(0)), "cannot have size -1"),
    (lambda b: b.Sigmoid(blocked(b)), "blocked layout NC1HWC0"),
    (lambda b: b.Cast(blocked(b), loco.int8), "blocked layout"),
    (lambda b: b.EltwiseDiv(blocked(b), blocked(b)), "blocked layout"),
    (lambda b: b.TensorConcat([blocked(b), blocked(b)], 1), "blocked layout"),
    (lambda b: b.Unsqueeze(blocked(b), 0), "blocked layout"),
    (lambda b: b.TensorReduce(blocked(b)), "blocked layout"),
]


@pytest.mark.parametrize(("build", "reason"), FAULTS)
def test_faults_are_named(build, reason):
    b = Builder()
    node = build(b)
    with pytest.raises(loco.ShapeError, match=reason) as caught:
        b.conditions()
    assert caught.value.node is node


def size(b, name):
    return b.Squeeze(shape_of(b, name))


VALUES = [
    (lambda b: b.EltwiseFloorDiv(shape_of(b, "2*n", 7), np.int64(2)), ["n", "3"]),
    (lambda b: b.TensorReduce(shape_of(b, "n", "m", 2), func="prod"), ["2*n*m"]),
    (lambda b: b.TensorReduce(shape_of(b, "n", 2), func="max"), ["max(n, 2)"]),
    (lambda b: b.Gather(shape_of(b, "n", "m"), ints(-1, 0)), ["m", "n"]),
    (lambda b: b.Scatter(shape_of(b, "n", "m"), ints(0), ints(-1)), ["-1", "m"]),
    (lambda b: b.Slice(shape_of(b, "n", "m", 3), 0, step=-2), ["3", "n"]),
    (lambda b: b.Tile(shape_of(b, "n", 1), ints(2)), ["n", "1", "n", "1"]),
    (lambda b: b.Fill(ints(2), size(b, "n")), ["n", "n"]),
    (
        lambda b: b.Range(n := size(b, "n"), b.EltwiseAdd(n, np.int64(2)), np.int64(1)),
        ["n", "n + 1"],
    ),
    (lambda b: b.TensorConstantPad(shape_of(b, "n"), ((1, 0),)), ["0", "n"]),
    (lambda b: b.Cast(shape_of(b, "n"), loco.int32), ["n"]),
    (lambda b: b.Select(b.Less(s := shape_of(b, "n"), ints(0)), ints(9), s), ["n"]),
]


@pytest.mark.parametrize(("build", "items"), VALUES)
def test_symbolic_values(build, items):
    b = Builder()
    assert [item.replace("m*n", "n*m") for item in b.items(build(b))] == items


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.Tile(shape_of(b, "n"), ints(10**9)),
        lambda b: b.Fill(shape_of(b, "n"), np.int64(1)),
        lambda b: b.EltwiseAdd(b.input(2), np.float32(1)),
        lambda b: b.EltwiseDiv(np.int8(1), np.int8(0)),
    ],
)
def test_a_kernel_that_declines_leaves_the_shape(build):
    b = Builder()
    type_ = b.infer(build(b))
    assert type_.known_dims is not None
    assert type_.items is None
