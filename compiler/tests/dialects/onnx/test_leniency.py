"""What onnxruntime runs although the spec forbids it, or runs in a way of its own."""

import numpy as np
import onnx
import pytest
from checking import conditions_of, contradictions
from random_models import session
from writing import agrees_with_runtime, inferred, model, real_runs, reported

import loco
from loco.dialects.onnx import infer_shapes, simplify

IMAGE = "float[1, 2, 4, 5] x"
LAST = "y = SequenceAt(q, last)"
PIECES = "int64 last = {-1}, int64 one = {1}, int64[0] none = {}"

EXACT = [
    model("float[3] x, float[2, 1] w", "y = PRelu(x, w)"),
    model("float[3] x, float[3, 4] w", "y = Gemm(x, w)"),
    model("float[3] x, float[1, 4] w", "y = Gemm<transA=1>(x, w)"),
    model("float[1, 3, 7] x, int64[2, 4, 1] i", "y = GatherND<batch_dims=1>(x, i)"),
    model("float[1, 3, 2] x, int64[1] i", "y = GatherND<batch_dims=1>(x, i)"),
    model("float[0, 3] x, float[2, 4] z", "y = Concat<axis=0>(x, z)"),
    model("float[2, 4] x, float[0, 3] z", "y = Concat<axis=1>(x, z)"),
    model("float[3, 0] x, float[2, 0] z", "y = Concat<axis=1>(x, z)"),
    model("float[1, 0, 3] x, float[2, 4] z", "y = Concat<axis=0>(x, z)"),
    model("float[2, 3] x", "y = Reshape<allowzero=2>(x, s)", "int64[2] s = {0, 3}"),
    model("float[1, 1, 5] x", "y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=2>(x)"),
    model(
        "float[2, 0] x, float[2, 3] z",
        "q = SequenceConstruct(x, z) y = ConcatFromSequence<axis=2, new_axis=1>(q)",
    ),
    model("float[3, 2] x", f"q = SplitToSequence<keepdims=0>(x, one) {LAST}", PIECES),
    model("float[3, 2] x", f"q = SplitToSequence<keepdims=0>(x, none) {LAST}", PIECES),
    model("float[2, 2] x", "y = Pad(x, p, , a)", "int64[4] p = {5, 1, 5, 2}, int64[2] a = {1, -1}"),
    model("float[2, 3] x", "y = CenterCropPad<axes=[0, 1]>(x, s)", "int64[1] s = {5}"),
    model("float[2, 3] x", "y = ReduceMax<axes=[1], keepdims=2>(x)", opset=13),
    model("float[2, 3] x", "y = ArgMax<keepdims=2>(x)"),
    model("float x", "y = ReduceMax<axes=[1]>(x)", opset=13),
    model("float[0, 3] x", "y = Softmax<axis=3>(x)"),
    model("int64[0, 3] x", "y = CumSum(x, a)", "int64 a = {2}"),
    model(
        "float[2, 3, 4] x, int64[1, 4] t", 'y = NegativeLogLikelihoodLoss<reduction="none">(x, t)'
    ),
    model("float[2, 3] x", "m = Cast<to=9>(c) y = Compress(x, m)", "int64[1, 3] c = {1, 0, 1}"),
    model("float[2, 2, 3] x", "y = AffineGrid(x, s)", "int64[4] s = {2, -1, 3, 3}"),
    model("float[1, 8, 1] x, float[4, 1] w", "y = STFT(x, s, w)", "int64 s = {2}"),
    model("float[1, 2, 6] x, float[2, 2, 3] w", "y = Conv<pads=[-1, 0]>(x, w)"),
    model(
        "float[1, 2, 6] x, float[2, 2, 3] w", "y = Conv<strides=[2, 1], pads=[1, 0, 9, 9]>(x, w)"
    ),
    model("float[0, 2, 6] x, float[2, 2, 0] w", "y = Conv(x, w)"),
    model("float[1, 1, 0] x, float[1, 1, 3] w", "y = ConvTranspose(x, w)"),
    model("float[3, 2] x, float[2] s", "y = LayerNormalization<stash_type=0>(x, s)"),
    model("float16[2, 3, 4] x, float[12] s", "y = LayerNormalization<axis=1>(x, s)", opset=14),
    model(IMAGE, "y = Affine<alpha=2.0, beta=1.0>(x)", opset=7),
    model(IMAGE, "y = Crop<border=[1, 0, 2, 1]>(x)", opset=7),
    model(IMAGE, "y = Crop<border=[1, 0, 9, 9], scale=[1, 3]>(x)", opset=7),
    model(IMAGE, "y = DynamicSlice(x, a, b, b)", "int64[1] a = {1}, int64[1] b = {3}", opset=9),
    model(IMAGE, "y = ImageScaler<scale=2.0, bias=[1.0, 2.0]>(x)", opset=7),
    model(IMAGE, "y = MeanVarianceNormalization<across_channels=1>(x)", opset=7),
    model(IMAGE, "y = ParametricSoftplus<alpha=2.0, beta=1.0>(x)", opset=7),
    model(IMAGE, "y = Scale<scale=2.0>(x)", opset=7),
    model(IMAGE, "y = ScaledTanh<alpha=2.0, beta=1.0>(x)", opset=7),
    model(IMAGE, "y = ThresholdedRelu<alpha=2.0>(x)", opset=7),
]
OPEN = [
    model("float x", "y = NonZero(x)"),
    model("float[2, 3, 4] x, int64[2] a", "z = Sub(a, a) y = ReduceSum<keepdims=0>(x, z)"),
    model("float[1, 3, 4] x, int64[2] a", "z = Sub(a, a) y = Squeeze(x, z)"),
    model("float[1, 3, 4] x, float[1, 2, 3] s, int64[2] k", "y = NonMaxSuppression(x, s, k)"),
    model(
        "float[1, 1, 2] x",
        'y = Resize<axes=[-1], keep_aspect_ratio_policy="not_smaller">(x, , , s)',
        "int64[1] s = {3}",
    ),
]


def name_of(proto):
    return proto.graph.node[-1].op_type


def unranked(proto):
    """On loading a model, onnxruntime holds it to the spec only where it can see the shapes."""
    hidden = onnx.ModelProto.FromString(proto.SerializeToString())
    for info in hidden.graph.input:
        info.type.tensor_type.ClearField("shape")
    return hidden


def result_of(proto):
    feeds = {}
    for info in proto.graph.input:
        tensor = info.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[info.name] = np.ones([dim.dim_value for dim in tensor.shape.dim], dtype)
    return session(unranked(proto)).run(None, feeds)[0]


@pytest.mark.parametrize("proto", EXACT, ids=name_of)
def test_the_type_is_onnxruntimes(proto):
    real = result_of(proto)
    assert not contradictions(infer_shapes(proto), {}, {"y": real})
    assert inferred(proto) == list(real.shape)


@pytest.mark.parametrize("proto", OPEN, ids=name_of)
def test_what_is_left_open_is_not_wrong(proto):
    assert not contradictions(infer_shapes(proto), {}, {"y": result_of(proto)})


@pytest.mark.parametrize("assume", [True, False])
@pytest.mark.parametrize("batch", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape=[2], strides=[2]",
        "kernel_shape=[3], strides=[2], pads=[1, 1]",
        "kernel_shape=[7], strides=[3], pads=[1, 0]",
        "kernel_shape=[3], strides=[2], dilations=[3]",
        "kernel_shape=[7], strides=[3], ceil_mode=1",
    ],
)
def test_a_pooling_window_may_overhang(window, batch, assume):
    proto = model(f"float[{batch}, 1, n] x", f"y = MaxPool<{window}>(x)")
    annotated, runs = infer_shapes(proto, assume=assume), list(real_runs(proto, range(12)))
    assert runs
    assert "unk" not in str(inferred(proto, assume=assume))
    for sizes, outputs in runs:
        assert not contradictions(annotated, sizes, outputs), sizes


def test_a_pooling_window_that_onnxruntime_refuses_is_refused():
    proto = model("float[1, 1, 1] x", "y = MaxPool<kernel_shape=[7], strides=[3]>(x)")
    with pytest.raises(Exception, match="MaxPool"):
        result_of(proto)
    with pytest.raises(loco.ShapeError, match="does not fit"):
        infer_shapes(proto)


def test_a_chain_of_pools_has_a_flat_formula():
    pool = "MaxPool<kernel_shape=[2], strides=[2]>"
    proto = model("float[1, 1, n] x", f"a = {pool}(x) b = {pool}(a) y = {pool}(b)")
    agrees_with_runtime(proto, sizes=range(1, 20))
    assert inferred(proto) == [1, 1, "max(n//8, min(n, 1))"]
    assert reported(proto)[0] == [1, 1, "max(n//8, 1)"]


@pytest.mark.parametrize("assume", [True, False])
def test_nothing_is_required_of_a_surely_empty_operand(assume):
    proto = model("float[0, a] x, float[n, b] z", "y = Concat<axis=0>(x, z)")
    annotated = infer_shapes(proto, assume=assume)
    assert "requires" not in [condition["kind"] for condition in conditions_of(annotated)]
    for sizes, outputs in real_runs(proto, (0, 1, 2)):
        assert not contradictions(annotated, sizes, outputs), sizes


def test_a_possibly_empty_operand_must_match():
    proto = model("float[m, a] x, float[n, b] z", "y = Concat<axis=0>(x, z)")
    assert [c["expr"] for c in conditions_of(infer_shapes(proto))] == ["a == b"]


def test_the_name_of_a_withdrawn_op_is_free_in_later_opsets():
    assert inferred(model(f"{IMAGE}, float[2] z", "y = Crop(x, z)")) is None


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("y = NonZero(c)", "float c = {1}"),
        ("y = NonZero(c)", "float c = {0}"),
        ("y = Clip(c, d)", "float[2] c = {inf, 1}, float d = {0}"),
        ("y = Clip(c, d, e)", "float[2] c = {3, 1}, float d = {0}, float e = {nan}"),
        ("y = Concat<axis=0>(c, d)", "int64[0] c = {}, int64[2] d = {3, 4}"),
    ],
)
def test_folded_values_are_onnxruntimes(body, constants):
    proto = model("", body, constants, opset=13)
    np.testing.assert_array_equal(result_of(simplify(proto)), result_of(proto), strict=True)


@pytest.mark.parametrize("size", ["ReduceProd<keepdims=0>(c)", "Pow(two, many)"])
def test_a_size_does_not_rest_on_how_integers_overflow(size):
    proto = model(
        "",
        f"s = {size} n = Min(s, two) y = Range(zero, n, one)",
        "int32[2] c = {65536, 65536}, int32 zero = {0}, int32 one = {1}, int32 two = {2}, "
        "int32 many = {40}",
    )
    agrees_with_runtime(proto, exact=False)
    assert isinstance(inferred(proto)[0], str)
