"""Quantised, spectral, generating and selecting ops: lowered and written, against onnxruntime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from random_models import session

import loco
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import read_model, write_model
from loco.dialects.onnx.ops.gguf import FORMATS
from loco.interpreter import run
from loco.passes import lower

RANDOM = np.random.default_rng(0)
f32, i64, u8 = np.float32, np.int64, np.uint8


def floats(*shape):
    return RANDOM.normal(size=shape).astype(f32)


def scales(*shape):
    return RANDOM.uniform(0.02, 0.1, shape).astype(f32)


def codes(*shape, dtype=u8, high=256):
    return RANDOM.integers(0, high, shape).astype(dtype)


def coded(*shape):
    return codes(*shape), scales(), codes(high=50) + u8(100)


def model_of(name, *operands, outputs=1, opset=21, **attributes):
    """One node, whose first operand is an input of symbolic dims. The others are constants."""
    domain, _, op_type = name.rpartition(":")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op_type, names, results, domain=domain and "com.microsoft")
    node.attribute.extend(map(helper.make_attribute, attributes, attributes.values()))
    first = np.asarray(operands[0])
    dims = [f"d{axis}" for axis in range(first.ndim)]
    dims = first.shape if op_type == "ConstantOfShape" else dims
    graph = helper.make_graph(
        [node],
        op_type,
        [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(first.dtype), dims)],
        [onnx.ValueInfoProto(name=result) for result in results],
        [
            numpy_helper.from_array(np.asarray(x), x_name)
            for x, x_name in zip(operands[1:], names[1:], strict=True)
            if x_name
        ],
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), {"x0": first}


def lowered(model):
    graph = read_model(model)
    lower(graph)
    assert not loco.verify(graph, [CANONICAL])
    return graph


def case(name, *operands, tolerance=1e-4, **options):
    return pytest.param(*model_of(name, *operands, **options), tolerance, id=name)


BOXES, SCORES = abs(floats(2, 20, 4)), floats(2, 3, 20)
OUT = f32(0.07), u8(120)
UNIT = f32(1 / 256), u8(0)
NBITS = {"K": 40, "N": 3, "block_size": 16}
CASES = [
    case("QuantizeLinear", floats(2, 3) * 9, scales(3), codes(3)),
    case("QuantizeLinear", floats(2, 5), scales(2, 3), block_size=2, output_dtype=3),
    case("QuantizeLinear", floats(9).astype(np.float16), np.float16(1e-3), np.int16(3)),
    case("DequantizeLinear", codes(2, 3), scales(2), codes(2), axis=0),
    case("DequantizeLinear", codes(4, dtype=np.int32), scales(1)),
    case("DynamicQuantizeLinear", floats(3, 4), outputs=3),
    case("DynamicQuantizeLinear", np.zeros(3, f32), outputs=3),
    case("MatMulInteger", codes(2, 3, 4), codes(4, 5), u8(7), codes(5)),
    case("QLinearMatMul", *coded(3, 4), *coded(4, 5), f32(0.5), u8(128)),
    case("Gemm", floats(4, 3), floats(5, 4), floats(5), transA=1, transB=1, alpha=2.0, beta=0.5),
    case("Einsum", floats(2, 3), floats(3, 4), equation="ij,jk"),
    case("Det", floats(2, 4, 4)),
    case("ConstantOfShape", i64([2, 3]), value=numpy_helper.from_array(np.int32([7]))),
    case("Range", f32(0.1), f32(900), f32(0.3)),
    case("OneHot", i64([[0, -1], [5, -4]]), i64(3), f32([2, 7]), axis=1),
    case("OneHot", f32([1, 1.5, -1]), f32(3.5), f32([2, 7])),
    case("EyeLike", floats(3, 4), k=-1, dtype=7),
    case("NonZero", codes(3, 4, high=2)),
    case("Compress", floats(3, 2), np.array([True, False, True, True]), axis=0),
    case("Compress", floats(3, 2), np.array([False, True, True])),
    case("Unique", codes(3, 4, dtype=i64, high=4), outputs=4, sorted=0),
    case("Unique", codes(9, 2, dtype=f32, high=2), outputs=4, axis=0),
    case("TopK", codes(2, 9, dtype=f32, high=3), i64([4]), outputs=2, largest=0),
    case("NonMaxSuppression", BOXES, SCORES, i64([9]), f32([0.2]), f32([-0.5])),
    case("NonMaxSuppression", BOXES, SCORES, i64([9]), center_point_box=1),
    case("NonMaxSuppression", BOXES, SCORES),
    case("HannWindow", i64(7), periodic=0),
    case("HammingWindow", i64(7)),
    case("BlackmanWindow", i64(8), output_datatype=11),
    case("MelWeightMatrix", i64(20), i64(128), i64(16000), f32(50), f32(7600)),
    case("DFT", floats(2, 6, 3, 1), i64(8), onesided=1, opset=17),
    case("DFT", floats(2, 6, 5, 2), None, i64(-2), inverse=1),
    case("DFT", floats(2, 5, 2), inverse=1, onesided=1),
    case("STFT", floats(2, 30), i64(4), floats(8)),
    case("STFT", floats(1, 30, 2), i64(5), None, i64(6), onesided=0),
    case("ms:QuantizeLinear", floats(2, 3), *OUT),
    case("ms:QLinearSigmoid", *coded(2, 9), *UNIT),
    case("ms:QLinearLeakyRelu", *coded(2, 9), *OUT, alpha=0.3),
    case("ms:QLinearGlobalAveragePool", *coded(2, 3, 3, 4), *OUT, channels_last=1),
    case("ms:QLinearAveragePool", *coded(1, 2, 5, 5), *OUT, kernel_shape=[3, 3], pads=[1] * 4),
    case("ms:QLinearAveragePool", *coded(1, 5, 5, 2), *OUT, kernel_shape=[3, 3], channels_last=1),
    case("ms:QLinearConv", *coded(1, 4, 4, 2), *coded(3, 2, 2, 2), f32(1), u8(99), channels_last=1),
    case("ms:QLinearAdd", *coded(2, 3), *coded(3), *OUT),
    case("ms:QLinearMul", *coded(2, 3), *coded(3), *OUT),
    case("ms:QLinearWhere", floats(2, 3) > 0, *coded(2, 3), *coded(3), *OUT),
    case("ms:QLinearConcat", *OUT, *coded(2, 3), *coded(1, 3), axis=0),
    case("ms:QGemm", *coded(2, 3), *coded(4, 3), codes(4, dtype=np.int32), transB=1, alpha=0.5),
    case("ms:QGemm", *coded(3, 2), *coded(3, 4), None, f32(0.5), u8(128), transA=1),
    case("ms:DynamicQuantizeMatMul", floats(2, 3), codes(3, 4), scales(4), codes(4), floats(4)),
    case("ms:MatMulIntegerToFloat", codes(2, 3), codes(3, 4), scales(), scales(4), u8(9)),
    case("ms:MatMulNBits", floats(2, 40), codes(3, 3, 8), scales(3, 3), **NBITS),
    case("ms:MatMulNBits", floats(2, 40), codes(3, 3, 8), scales(9), codes(6), **NBITS),
    case("ms:MatMulNBits", floats(2, 40), codes(3, 3, 8), scales(9), floats(9), **NBITS),
    case("ms:MatMulNBits", floats(2, 40), codes(3, 3, 4), scales(9), codes(3), bits=2, **NBITS),
    case(
        "ms:MatMulNBits",
        *(floats(2, 32), codes(3, 2, 8), scales(6), floats(6), codes(32, dtype=np.int32, high=2)),
        floats(3),
        **NBITS | {"K": 32},
    ),
    case("ms:MatMulBnb4", floats(2, 40), codes(60), scales(8), quant_type=0, **NBITS),
    case("ms:MatMulBnb4", floats(2, 40), codes(60), scales(8), quant_type=1, **NBITS),
    case("ms:GatherBlockQuantized", codes(5, 16), i64([[4, -2]]), scales(5, 2), block_size=16),
    case(
        "ms:GatherBlockQuantized",
        *(codes(5, 24), i64([0, 3, 7]), scales(5, 3), codes(5, 2)),
        block_size=16,
    ),
    case(
        "ms:DynamicQuantizeLSTM",
        *(floats(3, 2, 4), codes(1, 4, 8), codes(1, 2, 8), *[None] * 5),
        *(scales(1, 8) / 9, np.full((1, 8), 128, u8), scales(1) / 9, u8([128])),
        hidden_size=2,
        outputs=3,
        tolerance=0.02,  # onnxruntime rounds the activations too
    ),
]


@pytest.mark.parametrize(("model", "feeds", "tolerance"), CASES)
def test_an_op_agrees_with_onnxruntime(model, feeds, tolerance):
    graph, expected = lowered(model), session(model).run(None, feeds)
    written = [session(write_model(graph, opset=opset)).run(None, feeds) for opset in (18, None)]
    for results in (run(graph, feeds), *written):
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=tolerance, strict=True)


@pytest.mark.parametrize("version", [11, 13])
def test_quantised_softmax_follows_the_version_that_it_names(version):
    model, feeds = model_of("ms:QLinearSoftmax", *coded(2, 3, 4), *UNIT, axis=1)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", version))
    [found], [expected] = run(lowered(model), feeds), session(model).run(None, feeds)
    np.testing.assert_allclose(found.astype(int), expected, atol=1)


def test_blocks_are_gathered_along_their_own_axis():
    table, steps = codes(32, 2, dtype=ml_dtypes.int4, high=8), scales(2, 2)
    options = {"block_size": 16, "quantize_axis": 0}
    model, feeds = model_of("ms:GatherBlockQuantized", table, i64([-1, 3]), steps, **options)
    [found] = run(lowered(model), feeds)
    np.testing.assert_allclose(found, table[[31, 3]].astype(f32) * steps[::-1])


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_the_axis_of_a_transform_may_be_an_input(axis):
    model, feeds = model_of("DFT", floats(2, 3, 4, 2), None, i64(0))
    del model.graph.initializer[:]
    model.graph.input.append(helper.make_tensor_value_info("x2", onnx.TensorProto.INT64, []))
    feeds["x2"] = np.array(axis)
    np.testing.assert_allclose(
        run(lowered(model), feeds), session(model).run(None, feeds), atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "x", "attributes", "mean"),
    [
        ("RandomUniformLike", np.zeros(9999, np.float16), {"low": 2.0, "high": 4.0}, 3),
        ("RandomNormalLike", np.zeros(9999), {"mean": 5.0, "scale": 2.0}, 5),
        ("Bernoulli", np.full(9999, 0.8, f32), {}, 0.8),
        ("Multinomial", np.log(f32([[1, 1, 2]])), {"sample_size": 9999}, 1.25),
    ],
)
def test_random_numbers_have_their_mean(name, x, attributes, mean):
    model, feeds = model_of(name, x, seed=3.0, **attributes)
    graph = lowered(model)
    for [found] in (run(graph, feeds), session(write_model(graph)).run(None, feeds)):
        assert found.size == 9999
        assert found.astype(float).mean() == pytest.approx(mean, rel=0.03)


@pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="onnx lacks the op")
@pytest.mark.parametrize("name", FORMATS)
def test_gguf_blocks_are_decoded_as_onnx_does(name):
    count, size, _ = FORMATS[name]
    options = {"format": name, "shape": [5, count], "opset": 29}
    model, feeds = model_of("DequantizePacked", codes(5 * size), **options)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(run(lowered(model), feeds), expected)
