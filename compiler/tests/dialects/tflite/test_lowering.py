"""Each expansion against LiteRT: a model is lowered with named dims, and then run at each size."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import loco
from dialects.tflite import test_edges, test_rules
from dialects.tflite.models import SIZES, Input, Model, feed, floats, infer, ints, options, run
from dialects.tflite.test_rules import Case, each
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import write_model
from loco.dialects.tflite import ops, read_model
from loco.interpreter import run as interpret
from loco.passes import lower
from loco.text import from_text, to_text


def lowered(model):
    graph = read_model(model.content(), inputs=model.named_dims())
    lower(graph)
    assert loco.verify(graph, [CANONICAL]) == []
    return graph


def outputs(model, graph, sizes):
    """Pairs of what the graph gives and what LiteRT does."""
    engine = run(model, sizes)
    found = interpret(graph, [feed(spec, sizes) for spec in model.specs.values()])
    real = [  # LiteRT does not hand out an empty tensor
        engine.get_tensor(d["index"]) if all(d["shape"]) else np.empty(d["shape"], d["dtype"])
        for d in engine.get_output_details()
    ]
    return zip(found, real, strict=True)


def assert_runs_alike(model, sizes=SIZES, *, atol=1e-4):
    graph = lowered(model)
    for named in sizes:
        for found, real in outputs(model, graph, named):
            assert (found.dtype, found.shape) == (real.dtype, real.shape)
            np.testing.assert_allclose(found, real, rtol=1e-5, atol=atol)
    return graph


def noise(*dims, dtype="float32", spread=3):
    """An input of both signs, which changes along its last axes."""
    fixed = [dim if isinstance(dim, int) else 1 for dim in dims]
    return Input(dims, dtype, np.random.default_rng(sum(fixed)).uniform(-spread, spread, fixed))


NOISE, WHOLE = noise("n", 5, 6), noise("n", 5, 6, dtype="int32", spread=50)
SLICES = [
    ([1, -1, 4], [9, 0, -9], [1, -2, -1], {}),
    ([0, 1, 0], [0, 3, 0], [1, 1, -1], {"beginMask": 5, "endMask": 5}),
    ([0, 0, -2], [0, 0, -1], [1, 1, 1], {"ellipsisMask": 1, "newAxisMask": 2, "shrinkAxisMask": 4}),
    ([-1, -9], [0, 0], [1, 1], {"shrinkAxisMask": 3}),
    ([0, 1, -2], [1, 3, -3], [1, 2, -1], {"offset": True}),
]
CORNERS = np.random.default_rng(0).random((12, 4), "float32")
BOXES = Input((12, 4), data=CORNERS), noise(12)
MORE = [
    Case("NON_MAX_SUPPRESSION_V4", *BOXES, 9, 0.2, -1.0, out=["int32"] * 2),
    Case("NON_MAX_SUPPRESSION_V5", *BOXES, 9, 0.6, 0.1, 0.1, out=["int32", "float32", "int32"]),
    *each(
        "ABS CEIL ELU FLOOR HARD_SWISH RELU6 RELU_0_TO_1 RELU_N1_TO_1 SIGN GELU L2_NORMALIZATION",
        NOISE,
    ),
    Case("ROUND", Input((4,), data=[-1.5, -0.5, 2.5, 2.6])),
    Case("GELU", NOISE, options=options("Gelu", approximate=True)),
    Case("LEAKY_RELU", NOISE, options=options("LeakyRelu", alpha=1.5)),
    Case("SOFTMAX", NOISE, options=options("Softmax", beta=0.5)),
    Case(
        "LOCAL_RESPONSE_NORMALIZATION",
        noise("n", 2, 2, 7),
        options=options("LocalResponseNormalization", radius=2, bias=2.0, alpha=0.3, beta=0.6),
    ),
    Case("FAKE_QUANT", NOISE, options=options("FakeQuant", min=-1.1, max=2.0, numBits=4)),
    Case("CUMSUM", NOISE, -1, options=options("Cumsum", exclusive=True, reverse=True)),
    *each("COMPLEX_ABS IMAG REAL CAST", Input(("n", 2), "complex64", [3 - 4j, -1 + 2j])),
    *[
        Case("ADD", NOISE, noise(6), options=options("Add", fusedActivationFunction=code))
        for code in range(5)
    ],
    *each("PRELU FLOOR_DIV FLOOR_MOD", NOISE, noise(6)),
    Case("RIGHT_SHIFT", WHOLE, [0, 1, 2, 31, 40, -1], out="int32"),
    Case("MEAN", WHOLE, [1], out="int32", options=options("Reducer")),
    Case("UNSORTED_SEGMENT_MAX", noise(4, 2), [2, -1, 0, 2], 4),
    Case(
        "REVERSE_SEQUENCE",
        noise(5, "n", 3),
        [2, 5, 0],
        options=options("ReverseSequence", batchDim=2),
    ),
    Case("DYNAMIC_UPDATE_SLICE", noise(4, 5), noise(4, 2), Input((2,), "int32", [1, 9])),
    Case("DYNAMIC_UPDATE_SLICE", noise(4, 5), noise(2, 2), Input((2,), "int32", [-1, 2])),
    Case("MATRIX_SET_DIAG", noise(2, 3, 4), noise(2, 3)),
    Case("MATRIX_SET_DIAG", noise(4, 3), noise(3)),
    Case("SLICE", WHOLE, Input((3,), "int32", 1), Input((3,), "int32", [-1, 2, -1]), out="int32"),
    Case(
        "GATHER",
        noise(2, 3, 4, 2),
        [[[3, 0]], [[1, 1]]],
        options=options("Gather", axis=2, batchDims=1),
    ),
    Case(
        "SPARSE_TO_DENSE", [[0, 1], [2, 0]], [3, 2], floats(), 9.0, options=options("SparseToDense")
    ),
    Case(
        "FULLY_CONNECTED",
        NOISE,
        noise(4, 3),
        noise(4),
        options=options("FullyConnected", fusedActivationFunction=1),
    ),
    *[
        Case("STRIDED_SLICE", WHOLE, *bounds, out="int32", options=options("StridedSlice", **masks))
        for *bounds, masks in SLICES
    ],
    *[
        case
        for case in test_edges.EXACT
        if case.name in ("FULLY_CONNECTED", "ATAN2", "TOPK_V2", "SPLIT", "BROADCAST_ARGS")
    ],
]
RANDOM = [case for case in test_rules.SOURCES if case.name.startswith(("RANDOM", "MULTI"))]
BASIC = test_rules.ELEMENTWISE + test_rules.REDUCTIONS + test_rules.PRODUCTS + test_rules.MOVES
TIED = [case for case in BASIC if case.name.startswith("NON_MAX")]  # in no order that LiteRT keeps
CASES = [case for case in BASIC + test_rules.SOURCES if case not in RANDOM + TIED] + MORE


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_a_lowered_op_computes_what_litert_does(case):
    assert_runs_alike(case.model(), case.sizes)


@pytest.mark.parametrize("case", RANDOM, ids=repr)
def test_random_numbers_have_the_type_that_litert_gives(case):
    model = case.model()
    for found, real in outputs(model, lowered(model), SIZES[0]):
        assert (found.dtype, found.shape) == (real.dtype, real.shape)


def scaled(tensor, scale, zero_point=0, axis=0):
    tensor.quantization = schema.QuantizationParametersT(
        scale=np.atleast_1d(scale).tolist(),
        zeroPoint=[zero_point] * np.size(scale),
        quantizedDimension=axis,
    )
    return tensor


def quantized(name, *others, dtype="int8", out=(0.11, -7), **fields):
    """An op on a quantised input. A pair of an array and its scale is a quantised constant."""
    model = Model()
    x = scaled(model.input(noise("n", 5, 6, dtype=dtype, spread=120)), 0.05, 3)
    rest = [scaled(model.constant(y[0]), y[1]) if isinstance(y, tuple) else y for y in others]
    result = out if isinstance(out, str) else scaled(model.tensor(dtype), *out)
    model.returns(model.op(name, x, *rest, out=result, **fields))
    return model


BYTES = np.arange(-12, 12, dtype="int8").reshape(4, 6)
SCALES, BIAS = np.array([0.01, 0.02, 0.03, 0.04]), np.array([900, -900, 0, 50], "int32")
QUANTIZED = {
    "add": quantized("ADD", (BYTES[0], 0.2), options=options("Add", fusedActivationFunction=3)),
    "mean": quantized("MEAN", [1], options=options("Reducer")),
    "softmax": quantized("SOFTMAX", out=(1 / 256, -128), options=options("Softmax", beta=1.0)),
    "requantize": quantized("QUANTIZE"),
    "dequantize": quantized("DEQUANTIZE", out="float32"),
    "less": quantized("LESS", (BYTES[0], 0.21), out="bool"),
    "channels": quantized("FULLY_CONNECTED", (BYTES, SCALES), (BIAS, SCALES * 0.05)),
    "product": quantized("BATCH_MATMUL", (BYTES.T, 0.01), options=options("BatchMatMul")),
}


@pytest.mark.parametrize("model", QUANTIZED.values(), ids=QUANTIZED)
def test_quantized_arithmetic_is_within_a_step_of_litert(model):
    is_rounded = model.table.tensors[model.table.outputs[0]].quantization is not None
    graph = assert_runs_alike(model, atol=1 if is_rounded else 1e-5)
    assert graph.inputs[0].dtype is loco.int8


@pytest.mark.parametrize(
    ("name", "operand"),
    [("PAD", [[0, 1], [2, 0], [1, 1]]), ("TRANSPOSE", [2, 0, 1]), ("REDUCE_MAX", [1])],
)
def test_moving_quantized_elements_stays_in_integers(name, operand):
    graph = assert_runs_alike(quantized(name, operand, out=(0.05, 3)), atol=0)
    assert "float" not in to_text(graph)


def test_a_node_from_an_old_file_finds_the_quantisation_of_its_operands():
    graph = read_model(QUANTIZED["add"].content())
    expected, graph.outputs[0].value.operand_quantization = (
        graph.outputs[0].value.operand_quantization,
        (),
    )
    assert from_text(to_text(graph, whole=True)).outputs[0].value.operand_quantization == expected


def test_sizes_are_followed_through_rounding_gathering_and_dequantising():
    model = Model()
    halves = model.op("DEQUANTIZE", scaled(model.constant(np.array([5, 7, 13], "int8")), 0.5))
    picked = model.op("GATHER_ND", model.op("ROUND", halves), [[2], [0]])
    model.returns(model.op("FILL", model.op("CAST", picked, out="int32"), floats()))
    assert loco.type_of(infer(model).outputs[0]).dims == (6, 2)


def test_quantized_arithmetic_is_not_followed_since_litert_rounds_otherwise():
    model = Model()
    x = scaled(model.constant(np.array([5], "int8")), 0.5)
    model.returns(model.op("QUANTIZE", x, out=scaled(model.tensor("int8"), 1.0)))
    assert loco.type_of(infer(model).outputs[0]).items is None


def test_a_loop_with_a_branch_lowers():
    model = Model()
    test, body, grow, keep = (model.subgraph(name) for name in ("test", "body", "grow", "keep"))
    count, _ = test.input(ints()), test.input(floats("n"))
    test.returns(test.op("LESS", count, 4, out="bool"))
    x = grow.input(floats("n"))
    grow.returns(grow.op("CONCATENATION", x, x, options=options("Concatenation")))
    keep.returns(keep.op("NEG", keep.input(floats("n"))))
    count, x = body.input(ints()), body.input(floats("n"))
    branches = options("If", thenSubgraphIndex=grow.index, elseSubgraphIndex=keep.index)
    x = body.op("IF", body.op("LESS", count, 3, out="bool"), x, options=branches)
    body.returns(body.op("ADD", count, 1, out="int32"), x)
    loop = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    model.returns(*model.op("WHILE", ints(), floats("n"), out=["int32", "float32"], options=loop))
    assert_runs_alike(model)


@pytest.mark.parametrize(
    "case", [c for c in test_edges.EXACT if c.name in ("SUM", "CUMSUM")], ids=repr
)
def test_an_op_whose_bytes_change_their_dtype_stays(case):
    graph = read_model(case.model().content())
    lower(graph)
    assert isinstance(graph.outputs[0].value, ops.Sum | ops.Cumsum)


@pytest.mark.parametrize(("is_regular", "width"), [(False, 1), (False, 2), (True, 1)])
def test_the_detections_are_those_of_litert(is_regular, width):
    settings = {"max_detections": 4, "max_classes_per_detection": width, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    model = Model()
    results = model.op(
        "TFLite_Detection_PostProcess",
        *(noise(1, 12, 4), noise(1, 12, 4), CORNERS),
        out=["float32"] * 4,
        customOptions=list(flexbuffers.Dumps(settings | {"use_regular_nms": is_regular})),
    )
    model.returns(*results)
    assert_runs_alike(model, [{}])


def sparse_model(indices):
    """A [2, 6] matrix that stores three blocks of [1, 2]."""
    model, dense = Model(), schema.DimensionMetadataT
    columns = dense(1, 0, 1, schema.Int32VectorT([0, 2, 3]), 3, schema.Uint8VectorT(indices))
    levels = [dense(denseSize=2), columns, dense(denseSize=2)]
    sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    weights = model.constant(np.arange(1, 7, dtype="float32"), sparsity=sparsity, shape=[2, 6])
    model.returns(model.op("DENSIFY", weights))
    return model


def test_sparse_weights_are_decoded():
    assert_runs_alike(sparse_model([0, 2, 1]), [{}])


def test_sparse_weights_whose_indices_do_not_fit_have_no_elements():
    assert loco.type_of(infer(sparse_model([0, 3, 1])).outputs[0]).items is None


@pytest.mark.parametrize("name", ["add", "channels", "softmax"])
def test_a_quantized_model_is_written_as_onnx(name):
    model = QUANTIZED[name]
    graph = lowered(model)
    session = onnxruntime.InferenceSession(write_model(graph).SerializeToString())
    [(_, real)], [spec] = outputs(model, graph, SIZES[0]), model.specs.values()
    [found] = session.run(None, {graph.inputs[0].name: feed(spec, SIZES[0])})
    np.testing.assert_allclose(found, real, atol=1)
