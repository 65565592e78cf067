"""Ops that random models do not reach, with symbolic dims, against onnxruntime."""

import pytest
from writing import agrees_with_runtime, inferred, model

from loco.dialects.onnx import infer_shapes

IMAGE = "float[n, 4, h, 6] x"
TOKENS = "float[n, s, 16] x"
QUANTIZED = "uint8[n, 2, h, 4] x"
SCALES = "float k = {0.5}, uint8 z = {1}"
PAST = "float[n, 2, p, 8] pk, float[n, 2, p, 8] pv"

STANDARD = [
    model(
        "float[s, n, 3] x, float[2, 8, 3] w, float[2, 8, 2] r",
        'y, a, b = LSTM<hidden_size=2, direction="bidirectional">(x, w, r)',
        outputs="y a b",
    ),
    model(
        "float[s, n, 3] x, float[1, 6, 3] w, float[1, 6, 2] r",
        "y, a = GRU<hidden_size=2>(x, w, r)",
        outputs="y a",
    ),
    model(f"{TOKENS}, float[16] g", "y, a, b = LayerNormalization(x, g)", outputs="y a b"),
    model(
        f"{TOKENS}, {PAST}",
        "y, a, b, c = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, , pk, pv)",
        opset=23,
        outputs="y a b c",
    ),
    model(f"{IMAGE}, float[n, a, 3, 2] g", "y = GridSample(x, g)"),
    model(
        f"{IMAGE}, float[r, 4] b, int64[r] i",
        "y = RoiAlign<output_height=2, output_width=3>(x, b, i)",
    ),
    model(
        IMAGE,
        "p, i = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x) y = "
        "MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(p, i)",
    ),
    model(IMAGE, "y = CenterCropPad<axes=[2]>(x, t)", "int64[1] t = {5}"),
    model("int64[n, s] x", "y = OneHot<axis=1>(x, d, v)", "int64 d = {5}, float[2] v = {0, 1}"),
    model("float[n, s, 1] x", "y = DFT<onesided=1>(x)"),
    model(TOKENS, "y, a, b = DynamicQuantizeLinear(x)", outputs="y a b"),
    model(
        "float[n, 5, s] x, int64[n, s] t",
        'y, a = SoftmaxCrossEntropyLoss<reduction="none">(x, t)',
        outputs="y a",
    ),
    model("float[n, 2, 2] x", "y = Det(x)"),
    model(
        "float[4] x, float[n, s, 4] z",
        "y, a = Scan(x, z) <num_scan_inputs=1, scan_input_axes=[1], "
        "scan_output_axes=[-1], body = b (float[] acc, float[] row) => (float[] next, "
        "float[] each) { next = Neg(acc) each = Add(row, acc) }>",
        outputs="y a",
    ),
    model(
        TOKENS,
        "q = SplitToSequence<axis=1>(x) m = SequenceMap(q) <body = b (float[] t) => "
        "(float[] u) { u = Concat<axis=0>(t, t) }> y = ConcatFromSequence<axis=1>(m)",
    ),
    model(TOKENS, "o = Optional(x) y = OptionalGetElement(o)"),
]
ML = [
    model(
        "float[n, 2] x",
        "y, a = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0], intercepts=[0.0], "
        "classlabels_ints=[0, 1]>(x)",
        outputs="y a",
    ),
    model(
        "float[n, 1] x",
        "y, a = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0, 3.0], "
        'intercepts=[0.0, 0.0, 0.0], classlabels_strings=["a", "b", "c"]>(x)',
        outputs="y a",
    ),
    model(
        "float[n, 1] x",
        "y = ai.onnx.ml.LinearRegressor<coefficients=[1.0, 2.0], intercepts=[0.0, 0.0], "
        "targets=2>(x)",
    ),
    model(
        "float[n, 1] x",
        "y = ai.onnx.ml.SVMRegressor<coefficients=[1.0], rho=[0.0], kernel_params=[1.0, "
        "0.0, 1.0]>(x)",
    ),
    model(
        "float[n, 1] x",
        "y, a = ai.onnx.ml.SVMClassifier<classlabels_ints=[0, 1, 2, 3], "
        "vectors_per_class=[1, 1, 1, 1], support_vectors=[1.0, 2.0, 3.0, 4.0], "
        f"coefficients={[1.0] * 12}, rho={[0.0] * 6}, kernel_params=[1.0, 0.0, 1.0]>(x)",
        outputs="y a",
    ),
    model("int64[n, 2] x", "y = ai.onnx.ml.OneHotEncoder<cats_int64s=[0, 1, 2]>(x)"),
    model("int64[n] x", 'y = ai.onnx.ml.LabelEncoder<keys_int64s=[1], values_strings=["a"]>(x)'),
    model("int64[n] x", 'y = ai.onnx.ml.CategoryMapper<cats_int64s=[1], cats_strings=["a"]>(x)'),
    model("float[n, 3] x, int64[m] i", "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)"),
    model("float[3] x, int64[m] i", "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)"),
    model(
        "float[n, 2] x, float[n, 3] z",
        "y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[2, 3]>(x, z)",
    ),
    model("int64[n, 2] x", "y = ai.onnx.ml.Scaler<offset=[0.0], scale=[2.0]>(x)"),
]
MICROSOFT = [
    model(
        f"{TOKENS}, float[16, 48] w, float[48] b, float[2, n, 2, p, 8] c",
        "y, a = com.microsoft.Attention<num_heads=2>(x, w, b, , c)",
        outputs="y a",
    ),
    model(
        f"{TOKENS}, float[16, 20] w, float[20] b",
        "y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[4, 4, 12]>(x, w, b)",
    ),
    model(
        "uint8[n, s, 16] x, uint8[16, 48] w, float[48] b",
        "y = com.microsoft.QAttention<num_heads=2>(x, w, b, k, k)",
        "float k = {1}",
    ),
    model(
        f"{TOKENS}, {PAST}",
        "y, a, b = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , , , pk, pv)",
        outputs="y a b",
    ),
    model(
        f"{TOKENS}, float[n, 2, p, 8] k",
        "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, k, k)",
    ),
    model(
        "float[1, s, 16] x, float[1, s, 8] k, float[1, 1, p, 8] pk",
        "a = Shape<start=1, end=2>(x) b = Shape<start=2, end=3>(pk) c = Add(a, b) t = "
        "Cast<to=6>(c) l = Sub(t, one) "
        "y, u, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, k, "
        "k, pk, pk, l, t)",
        "int32 one = {1}",
        outputs="y u v",
    ),
    model(
        f"{TOKENS}, int64[n, s] i, float[12, 4] c", "y = com.microsoft.RotaryEmbedding(x, i, c, c)"
    ),
    model(
        f"{TOKENS}, float[16] g",
        "y, , , a = com.microsoft.SkipLayerNormalization(x, x, g)",
        outputs="y a",
    ),
    model(f"{TOKENS}, float[16] g", "y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, g)"),
    model(f"{TOKENS}, float[16] g", "y = SimplifiedLayerNormalization(x, g)"),
    model(
        "int32[n, s] x, float[5, 4] w, float[8, 4] p, float[4] g",
        "y, a = com.microsoft.EmbedLayerNormalization(x, , w, p, , g, g)",
        outputs="y a",
    ),
    model(
        f"{TOKENS}, float[16] b",
        "a = com.microsoft.BiasGelu(x, b) c = com.microsoft.FastGelu(a) y = "
        "com.microsoft.QuickGelu(c)",
    ),
    model(
        f"{IMAGE}, float[2, 4, 3, 3] w",
        'y = com.microsoft.FusedConv<activation="Relu", strides=[2, 2]>(x, w)',
    ),
    model(
        "float[n, 3] x, float[5, 3] w",
        'y = com.microsoft.FusedGemm<activation="Relu", transB=1>(x, w)',
    ),
    model(
        "float[s, n, 3] x, float[m, n, 3] w",
        "y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(x, w)",
    ),
    model(
        f"{TOKENS}, uint8[3, 1, 8] w, float[3] k",
        "y = com.microsoft.MatMulNBits<K=16, N=3, bits=4, block_size=16>(x, w, k)",
    ),
    model(
        "uint8[5, 8] x, int64[n, s] i, float[5, 1] k",
        "y = com.microsoft.GatherBlockQuantized<block_size=16>(x, i, k)",
    ),
    model(
        f"{TOKENS}, uint8[16, 3] w",
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, k)",
        "float k = {1}",
    ),
    model(
        "uint8[n, 4] x, uint8[4, 3] w",
        "y = com.microsoft.MatMulIntegerToFloat(x, w, k, k)",
        "float k = {1}",
    ),
    model(
        "uint8[n, 4] x, uint8[3, 4] w",
        "y = com.microsoft.QGemm<transB=1>(x, k, z, w, k, z, , k, z)",
        SCALES,
    ),
    model(
        f"{QUANTIZED}, uint8[2, 1, 1] b",
        "y = com.microsoft.QLinearAdd(x, k, z, b, k, z, k, z)",
        SCALES,
    ),
    model(QUANTIZED, "y = com.microsoft.QLinearConcat<axis=2>(k, z, x, k, z, x, k, z)", SCALES),
    model(
        QUANTIZED,
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, k, z, k, z)",
        SCALES,
    ),
    model(
        QUANTIZED,
        "y = com.microsoft.QLinearAveragePool<kernel_shape=[2, 2], channels_last=1>(x, k, z, k, z)",
        SCALES,
    ),
    model(QUANTIZED, "y = com.microsoft.QLinearSoftmax<opset=13>(x, k, z, k, z)", SCALES),
    model(QUANTIZED, "y = com.microsoft.NhwcMaxPool<kernel_shape=[2, 2]>(x)"),
    model(
        f"{QUANTIZED}, uint8[3, 4, 1, 1] w",
        "y = com.microsoft.QLinearConv<channels_last=1>(x, k, z, w, k, z, k, z)",
        SCALES,
    ),
    model(
        "float[s, n, 3] x, uint8[1, 3, 8] w, uint8[1, 2, 8] r",
        "y, a = com.microsoft.DynamicQuantizeLSTM<hidden_size=2>(x, w, r, , , , , , k, z, k, z)",
        "float[1] k = {1}, uint8[1] z = {0}",
        outputs="y a",
    ),
]


@pytest.mark.parametrize("proto", STANDARD + ML + MICROSOFT, ids=lambda m: m.graph.node[-1].op_type)
def test_exact_and_as_onnxruntime_runs_it(proto):
    agrees_with_runtime(proto, sizes=(2, 3, 4))


@pytest.mark.parametrize(
    ("body", "dims"),
    [
        ("y = NonZero(c)", [1, 200]),
        ("y = Unique(c)", [3]),
        ("m = Cast<to=9>(d) y = Compress(x, m)", [2]),
    ],
)
def test_selections_from_constants_have_known_sizes(body, dims):
    constants = f"int64[300] c = {{{', '.join('012' * 100)}}}, int64[3] d = {{1, 0, 1}}"
    proto = model("float[3] x", body, constants)
    agrees_with_runtime(proto)
    assert inferred(proto) == dims


def test_the_dtype_survives_an_unknown_rank():
    proto = model("float[] x", "a = Relu(x) b = ReduceSum(a) c = ArgMax(b) y = Shape(c)")
    annotated = {info.name: info.type.tensor_type for info in infer_shapes(proto).graph.value_info}
    assert [annotated[name].elem_type for name in "abc"] == [1, 1, 7]
    assert not annotated["c"].HasField("shape")
