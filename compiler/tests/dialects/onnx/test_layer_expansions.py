"""Unary ops, reductions, norms and fusions, lowered with symbolic dims, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import loco
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import read_model, write_model
from loco.interpreter import run
from loco.passes import lower

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(0, 2, shape).astype(np.float32)


def ints(high, *shape, dtype=np.int64):
    return RNG.integers(0, high, shape).astype(dtype)


X, IMAGE, ROW, CHANNEL = floats(2, 6, 4), floats(2, 6, 5, 4), floats(4), abs(floats(6))
WHOLE, IDS = ints(9, 2, 6, 4, dtype=np.int32) - 4, ints(2, 2, 5, dtype=np.int32)
SPECIAL = np.float32([-np.inf, -7, 0, 3, np.inf])
EMBEDDED = [IDS, 1 - IDS, floats(3, 4), floats(7, 4), floats(2, 4), ROW, ROW, IDS]
BYTES = [ints(255, *shape, dtype=np.uint8) for shape in [(3, 4), (7, 4), (2, 4), (4,), (4,)]]


def case(op_type, *inputs, opset=21, outputs=1, **attributes):
    """The first input has symbolic dims, and the others are constants."""
    op_type, _, domain = op_type.partition("@")
    names = [f"x{index}" for index in range(len(inputs))]
    results = [f"y{index}" for index in range(outputs)]
    arrays = list(map(np.asarray, inputs))
    dtype = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        "case",
        [helper.make_tensor_value_info("x0", dtype, list("abcd")[: arrays[0].ndim])],
        [onnx.ValueInfoProto(name=name) for name in results],
        list(map(numpy_helper.from_array, arrays[1:], names[1:])),
    )
    imports = [helper.make_opsetid("", opset), *[helper.make_opsetid(domain, 1)] * bool(domain)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return pytest.param(model, {"x0": arrays[0]}, id=f"{op_type}-{opset}")


def fused(op_type, *inputs, **options):
    return case(f"{op_type}@com.microsoft", *inputs, **options)


REDUCTIONS = ["Max", "Min", "Prod", "Sum", "L1", "L2", "Mean", "SumSquare", "LogSumExp"]
CASES = [
    *[case(name, X, alpha=0.7) for name in ("Celu", "Elu", "LeakyRelu", "Selu", "HardSigmoid")],
    *[case(name, X) for name in ("HardSwish", "Mish", "Softplus", "Softsign", "ThresholdedRelu")],
    *[case("Gelu", X, approximate=kind) for kind in ("none", "tanh")],
    case("Swish", X, opset=24, alpha=0.5),
    case("Shrink", WHOLE, bias=1.5, lambd=1.5),
    case("PRelu", X, floats(3, 1, 1, 4)),
    case("IsInf", SPECIAL, detect_positive=0),
    case("Clip", SPECIAL, np.float32(-1)),
    case("Clip", SPECIAL, np.float32("nan"), np.float32(2)),
    case("Clip", X, opset=10, min=-1.0),
    case("Clip", WHOLE, np.int32(-1), np.int32(2)),
    *[case("Dropout", X, opset=opset, outputs=2) for opset in (7, 10, 13)],
    *[case(f"Reduce{name}", X, [-1, 2, 0], keepdims=0) for name in REDUCTIONS],
    *[case(f"Reduce{name}", X, noop_with_empty_axes=1) for name in REDUCTIONS],
    *[case(f"Reduce{name}", WHOLE, opset=11, axes=[1]) for name in REDUCTIONS[:-1]],
    case("ArgMax", WHOLE, axis=-2, select_last_index=1),
    case("ArgMin", X, keepdims=0),
    case("CumSum", WHOLE, 1, exclusive=1, reverse=1),
    *[
        case(name, X, opset=opset, axis=1)
        for name in ("Softmax", "LogSoftmax", "Hardmax")
        for opset in (11, 13)
    ],
    case("Hardmax", floats(2, 0)),
    case("LpNormalization", X * (X > 1), p=1),
    case("NegativeLogLikelihoodLoss", X, ints(6, 2, 4), CHANNEL, ignore_index=1),
    case("NegativeLogLikelihoodLoss", X, ints(6, 1, 3), reduction="none"),
    case("SoftmaxCrossEntropyLoss", X, ints(6, 2, 4), reduction="sum", outputs=2),
    case("BatchNormalization", X, *[CHANNEL] * 4),
    case("BatchNormalization", X, *[CHANNEL] * 4, training_mode=1, outputs=3),
    case("BatchNormalization", X, *[CHANNEL] * 4, opset=9, outputs=5),
    case("BatchNormalization", X, *[abs(X[0])] * 4, opset=7, spatial=0),
    case("InstanceNormalization", IMAGE, CHANNEL, -CHANNEL),
    case("GroupNormalization", IMAGE, CHANNEL, -CHANNEL, num_groups=3),
    case("LayerNormalization", X, ROW, ROW, outputs=3),
    case("LayerNormalization", X, X[0], axis=1, epsilon=0.5),
    case("SimplifiedLayerNormalization", X, ROW, outputs=2),
    case("RMSNormalization", X, ROW, opset=23),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("MeanVarianceNormalization", IMAGE),
    case("MeanVarianceNormalization", IMAGE, opset=8, across_channels=1, normalize_variance=0),
    fused("Gelu", X),
    fused("QuickGelu", X),
    fused("FastGelu", X, ROW),
    fused("BiasGelu", X, ROW),
    fused("SkipLayerNormalization", X, X[1], ROW, -ROW, ROW, outputs=4),
    fused("SkipSimplifiedLayerNormalization", X, X[:1], ROW, ROW),
    fused("EmbedLayerNormalization", *EMBEDDED, outputs=3),
    fused(
        "QEmbedLayerNormalization",
        *[IDS, IDS, *BYTES, IDS, *[np.float32(0.1)] * 5, *[np.uint8(99)] * 5],
        outputs=2,
    ),
    fused("FusedMatMul", X, floats(6, 3), transA=1, alpha=0.5),
    fused("FusedMatMul", X, floats(3, 6, 4), transB=1, transBatchA=1, transBatchB=1),
    fused("FusedGemm", X[0], X[1], transB=1, activation="LeakyRelu", activation_alpha=0.3),
    fused("FusedConv", IMAGE, floats(3, 6, 2, 2), activation="Clip", activation_params=[0.0, 6.0]),
    fused("FusedConv", X, floats(6, 6, 1), CHANNEL, X, activation="Relu"),
    fused("NhwcMaxPool", ints(255, 1, 5, 6, 2, dtype=np.uint8), kernel_shape=[2, 3]),
]


def in_runtime(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def lowered(model):
    graph = read_model(model)
    lower(graph)
    assert not loco.verify(graph, [CANONICAL])
    return graph


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(("model", "feeds"), CASES)
def test_a_lowered_op_runs_and_is_written_as_it_was(model, feeds):
    graph, expected = lowered(model), in_runtime(model, feeds)
    assert_same(run(graph, feeds), expected)
    for opset in (18, 24):
        assert_same(in_runtime(write_model(graph, opset=opset), feeds), expected)


def last(x):
    return np.moveaxis(x, 1, -1)


def grouped(x):
    groups = x.reshape(2, 3, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    return last(normal.reshape(x.shape)) * CHANNEL + CHANNEL


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def tanh_gelu(x):
    return x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))) / 2


SKIPPED = IMAGE + (X[..., 0] + CHANNEL)[..., None, None]
STEP = np.float32(0.5), 0, ROW + 1, ROW, ROW * ROW
WITHOUT_KERNELS = [
    (fused("GroupNorm", last(IMAGE), CHANNEL, CHANNEL, groups=3, activation=0), [grouped(IMAGE)]),
    (
        fused("SkipGroupNorm", last(IMAGE), CHANNEL, CHANNEL, X[..., 0], CHANNEL, groups=3),
        [grouped(SKIPPED)],
    ),
    (fused("BiasSoftmax", X, X[:, :1], axis=2, is_inner_broadcast=1), [softmax(X + X[:, :1])]),
    (fused("BiasSoftmax", X, X[:1], axis=2, is_inner_broadcast=0), [softmax(X + X[:1])]),
    (fused("BiasAdd", X, ROW, X), [X + ROW + X]),
    (fused("GemmFastGelu", X, X[0, :4], ROW), [tanh_gelu(X @ X[0, :4] + ROW)]),
    (fused("NhwcConv", IMAGE, X[0, :, None, None]), [IMAGE @ X[0].T]),
    (
        fused("NhwcFusedConv", IMAGE, X[0, :, :, None, None], activation="Relu"),
        [(IMAGE @ X[0].T).clip(0)],
    ),
    (case("LogCumSumExp", X * 50, opset=29, axis=1), [np.logaddexp.accumulate(X * 50, 1)]),
    (
        case("GroupNormalization", X, ROW[:1], ROW[:1], opset=18, num_groups=1),
        [(X - X.mean((1, 2), keepdims=True)) / X.std((1, 2), keepdims=True) * ROW[0] + ROW[0]],
    ),
    (
        case("Adagrad@ai.onnx.preview.training", *STEP, outputs=2),
        [ROW + 1 - np.sign(ROW) / 8**0.5, 2 * ROW * ROW],
    ),
    (
        case("Adam@ai.onnx.preview.training", *STEP[:4], ROW, ROW * ROW, outputs=3),
        [ROW + 1 - np.sign(ROW) / 2, ROW, ROW * ROW],
    ),
    (
        case(
            "Momentum@ai.onnx.preview.training",
            *STEP[:4],
            ROW,
            outputs=2,
            alpha=0.5,
            beta=0.1,
            mode="nesterov",
            norm_coefficient=0.0,
        ),
        [ROW / 8 + 1, 1.5 * ROW],
    ),
]


@pytest.mark.parametrize(
    ("model", "feeds", "expected"),
    [pytest.param(*given.values, expected, id=given.id) for given, expected in WITHOUT_KERNELS],
)
def test_an_op_that_the_runtime_lacks_follows_its_definition(model, feeds, expected):
    assert_same(run(lowered(model), feeds), expected)


@pytest.mark.parametrize(
    ("to", "attributes", "numbers"),
    [
        ("FLOAT8E4M3FN", {}, [-np.inf, -500, 0.3, 17, 1e6, np.nan]),
        ("FLOAT8E5M2", {"saturate": 0}, [-np.inf, -500, 0.3, 17, 1e6, np.nan]),
        ("INT4", {}, [-8, -2.5, -1.6, 0.4, 0.5, 7]),
        *[
            ("FLOAT8E8M0", {"round_mode": mode}, [0.3, 1, 1.5, 5, 7])
            for mode in ("up", "down", "nearest")
        ],
    ],
)
def test_a_cast_to_a_narrow_dtype_rounds_as_the_runtime_does(to, attributes, numbers):
    code = onnx.TensorProto.DataType.Value(to)
    model, feeds = case("Cast", np.float32(numbers), opset=24, to=code, **attributes).values
    model.graph.node.append(helper.make_node("Cast", ["y0"], ["wide"], to=onnx.TensorProto.FLOAT))
    model.graph.output[0].name = "wide"
    assert_same(run(lowered(model), feeds), in_runtime(model, feeds))


def test_dropout_in_training_scales_what_it_keeps():
    x = np.ones(4000, np.float32)
    model, feeds = case("Dropout", x, np.float32(0.75), True, outputs=2, seed=1).values
    y, kept = run(lowered(model), feeds)
    np.testing.assert_array_equal(y, 4 * kept)
    assert kept.mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("Gelu", X),
        case("HardSwish", X),
        case("Clip", X, np.float32(0), np.float32(6)),
        case("LogSoftmax", X),
        case("BatchNormalization", X, *[CHANNEL] * 4),
        case("InstanceNormalization", X, CHANNEL, CHANNEL),
        case("GroupNormalization", X, CHANNEL, CHANNEL, num_groups=2),
        case("LayerNormalization", X, ROW, ROW),
        case("RMSNormalization", X, ROW, opset=23),
        case("LRN", IMAGE, size=3),
    ],
)
def test_a_composite_is_written_whole(model, feeds):
    written = write_model(lowered(model))
    assert [node.op_type for node in written.graph.node] == [model.graph.node[0].op_type]
