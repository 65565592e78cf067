"""Each rule against LiteRT, on a model of one operator: with named dims, and with constants."""

from dataclasses import dataclass

import numpy as np
import pytest

import loco
from dialects.tflite.models import (
    SIZES,
    Input,
    Model,
    agree,
    bools,
    feed,
    floats,
    infer,
    ints,
    ones,
    options,
    run,
)
from loco.dialects.tflite import TFLITE, TFLiteShapeInferenceRule, read_model
from loco.testing import assert_same_graph
from loco.text import from_text, to_text

SAME, VALID = 0, 1
IMAGE, VOLUME = floats("n", "h", "w", 4), floats("n", 5, "h", "w", 2)
TINY = {"n": 2, "h": 4, "w": 2, "k": 1}


@dataclass
class State:
    dims: tuple


class Case:
    def __init__(self, name, *operands, out="float32", exact=True, sizes=SIZES, **fields):
        self.name, self.operands, self.out = name, operands, out
        self.exact, self.sizes, self.options = exact, sizes, fields.get("options")

    def model(self, change=lambda operand: operand):
        model = Model()
        operands = [model.state(*x.dims) if isinstance(x, State) else x for x in self.operands]
        results = model.op(self.name, *map(change, operands), out=self.out, options=self.options)
        model.returns(*(results if isinstance(results, list) else [results]))
        return model

    def __repr__(self):
        return self.name


def each(names, *operands, **fields):
    return [Case(name, *operands, **fields) for name in names.split()]


def window(kind, padding, **fields):
    return options(kind, padding=padding, strideH=2, strideW=3, **fields)


def lstm_weights(depth, cells, width):
    """One direction's 17 operands, with a projection if `width` differs from `cells`."""
    gates = [ones(cells, depth)] * 4 + [ones(cells, width)] * 4 + [None] * 3 + [ones(cells)] * 4
    return [*gates, ones(width, cells) if width != cells else None, None]


def rnn_weights(depth, units, batch):
    return ones(units, depth), ones(units, units), ones(units), State((batch, units))


def sequence(time_major):
    return floats("h", 2, 3) if time_major else floats(2, "h", 3)


ELEMENTWISE = [
    *each(
        "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 "
        "RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH ZEROS_LIKE GELU LEAKY_RELU "
        "L2_NORMALIZATION",
        floats("n", "h"),
    ),
    *each("ABS NEG SIGN ZEROS_LIKE", [-3, 0, 2], out="int32"),
    *each("CEIL FLOOR RELU", [-1.5, 0.5, 2.0]),
    *each("COMPLEX_ABS IMAG REAL", Input(("n", "h"), "complex64")),
    Case("LOGICAL_NOT", bools("n", 3), out="bool"),
    Case("SOFTMAX", floats("n", "h"), options=options("Softmax", beta=1.0)),
    Case("LOCAL_RESPONSE_NORMALIZATION", IMAGE, options=options("LocalResponseNormalization")),
    Case("FAKE_QUANT", floats("n"), options=options("FakeQuant", max=1.0, numBits=8)),
    Case("DEQUANTIZE", Input(("n", "h"), "float16")),
    Case("CUMSUM", floats("n", "h"), 1),
    Case("BUCKETIZE", floats("n"), out="int32", options=options("Bucketize", boundaries=[1.0])),
    *[Case("CAST", ints("n", 2), out=dtype) for dtype in ("float32", "int64", "bool", "uint8")],
    Case("CAST", [-1.5, 2.75], out="int32"),
    *each("ADD SUB MUL DIV MAXIMUM MINIMUM POW SQUARED_DIFFERENCE", floats("n", 1), floats("w")),
    *each("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD", [[-7], [7]], [2, -2, 3], out="int32"),
    *each("BITWISE_XOR RIGHT_SHIFT POW", ints("n", 1, "w"), ints("h", 1), out="int32"),
    Case("PRELU", floats("n", "w"), floats("w")),
    Case("ATAN2", floats("n", "h"), floats("n", "h")),
    *[
        Case("SUB", [1, 9], [3, 1], out="int32", options=options("Sub", fusedActivationFunction=f))
        for f in (1, 2, 3)
    ],
    *each(
        "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ints("n", 1), ints("h"), out="bool"
    ),
    *each("LOGICAL_AND LOGICAL_OR", bools("n", 1), bools("h"), out="bool"),
    Case("ADD_N", *[ints("n", "h")] * 3, out="int32"),
    *[
        Case("SELECT", bools(*dims), ints("n", "w"), Input(("n", "w"), "int32", 0), out="int32")
        for dims in [("n", "w"), ("n",), ()]
    ],
    Case("SELECT_V2", bools("w"), ints("n", 1), ints("h", 1, 1), out="int32"),
]

REDUCTIONS = [
    *[
        Case(
            name, ints("n", "h", "w"), axes, out="int32", options=options("Reducer", keepDims=keep)
        )
        for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")
        for axes, keep in [([0, -1, 2], False), (1, True), ([], False)]
    ],
    Case("SUM", floats(), [0], options=options("Reducer")),
    *each("REDUCE_ALL REDUCE_ANY", bools("n", "h"), [0], out="bool", options=options("Reducer")),
    Case("ARG_MAX", IMAGE, -1, out="int64", options=options("ArgMax", outputType=4)),
    Case("ARG_MIN", IMAGE, [1], out="int32", options=options("ArgMin", outputType=2)),
    Case("TOPK_V2", floats("n", "h"), 3, out=["float32", "int32"]),
    Case("TOPK_V2", floats("n", "h"), Input((), "int32", 2), out=["float32", "int16"], exact=False),
    Case("UNIQUE", floats("h"), out=["float32", "int32"], options=options("Unique"), exact=False),
    Case("WHERE", bools("n", "h"), out="int64", exact=False),
    Case("SEGMENT_SUM", floats(3, "h"), [0, 0, 1]),
    Case("SEGMENT_SUM", floats("n", "h"), Input(("n",), "int32", 0), exact=False),
    *each(
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
        *(floats("n", "h", "w"), ints("n", "h"), 9),
    ),
    Case("NON_MAX_SUPPRESSION_V4", floats("h", 4), floats("h"), 5, 0.5, 0.0, out=["int32"] * 2),
    Case(
        "NON_MAX_SUPPRESSION_V5",
        *(floats("h", 4), floats("h"), 5, 0.5, 0.0, 0.0),
        out=["int32", "float32", "int32"],
    ),
]

EVEN = [{"n": 2, "h": 8, "w": 12}, {"n": 3, "h": 4, "w": 6}]
WINDOWS = [
    case
    for padding in (SAME, VALID)
    for case in [
        Case("CONV_2D", IMAGE, ones(6, 3, 2, 4), ones(6), options=window("Conv2D", padding)),
        Case(
            "CONV_2D",
            *(IMAGE, ones(6, 3, 2, 2), ones(6)),
            options=window("Conv2D", padding, dilationHFactor=2, dilationWFactor=3),
        ),
        Case(
            "DEPTHWISE_CONV_2D",
            *(IMAGE, ones(1, 2, 3, 8), ones(8)),
            options=window("DepthwiseConv2D", padding, depthMultiplier=2, dilationHFactor=3),
        ),
        Case(
            "CONV_3D",
            *(VOLUME, ones(2, 3, 1, 2, 6), None),
            options=window("Conv3D", padding, strideD=1, dilationDFactor=2),
        ),
        *each(
            "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
            IMAGE,
            options=window("Pool2D", padding, filterHeight=3, filterWidth=2),
        ),
        Case(
            "TRANSPOSE_CONV",
            *([1, 8, 9, 6], ones(6, 2, 3, 4), floats(1, 4, 3, 4)),
            options=window("TransposeConv", padding),
        ),
        Case(
            "CONV_3D_TRANSPOSE",
            *([1, 2, 8, 9, 6], ones(1, 2, 3, 6, 4), floats(1, 2, 4, 3, 4)),
            options=window("Conv3D", padding, strideD=1),
        ),
    ]
] + [
    *each("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", IMAGE, [5, 9]),
    Case("SPACE_TO_DEPTH", IMAGE, options=options("SpaceToDepth", blockSize=2), sizes=EVEN),
    Case("DEPTH_TO_SPACE", IMAGE, options=options("DepthToSpace", blockSize=2)),
    Case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[0, 2], [2, 1]], sizes=EVEN),
    Case("SPACE_TO_BATCH_ND", floats("n", "h", 3), [2], [[1, 1]], sizes=EVEN),
    Case("BATCH_TO_SPACE_ND", floats(12, "h", "w", "n"), [2, 3], [[0, 1], [2, 0]]),
    Case("BATCH_TO_SPACE_ND", floats(4, "h", "n"), [2], [[1, 2]]),
]

PRODUCTS = [
    Case("FULLY_CONNECTED", IMAGE, ones(5, 2), ones(5)),
    Case(
        "FULLY_CONNECTED", IMAGE, floats("k", 4), options=options("FullyConnected", keepNumDims=1)
    ),
    Case(
        "BATCH_MATMUL", floats("n", 1, "h", 3), floats("k", 3, "w"), options=options("BatchMatMul")
    ),
    Case(
        "BATCH_MATMUL",
        *(floats("n", 3, "h"), floats("w", 3)),
        options=options("BatchMatMul", adjX=True, adjY=True),
    ),
    Case("MATRIX_DIAG", floats("n", "h")),
    Case("MATRIX_SET_DIAG", floats("n", 3, 3), floats("n", 3)),
    Case("RFFT2D", floats("n", "h", "w"), [4, 8], out="complex64"),
]

GRID = ints("n", "h", "w")
MOVES = [
    *[
        Case(name, GRID, *rest, out="int32")
        for name, *rest in [
            ("RESHAPE", [-1, 1]),
            ("EXPAND_DIMS", -1),
            ("EXPAND_DIMS", [1]),
            ("TRANSPOSE", [2, 0, 1]),
            ("TRANSPOSE", [-1, 0, 1]),
            ("REVERSE_V2", [1]),
            ("TILE", [2, 1, 3]),
            ("DILATE", [1, 2, 3], 0),
            ("PAD", [[0, 1], [2, 0], [1, 1]]),
            ("PADV2", np.array([[0, 1], [2, 0], [1, 1]]), 5),
            ("SLICE", [1, 0, 1], [-1, 2, 1]),
            ("DYNAMIC_UPDATE_SLICE", ones(1, 2, 1, dtype="int32"), [0, 1, 0]),
            ("GATHER_ND", [[0, 1], [1, 1], [1, 0]]),
            ("RANK",),
        ]
    ],
    Case("RESHAPE", floats("n", 6), options=options("Reshape", newShape=[3, -1])),
    Case("RESHAPE", floats("n", 6), [2, -1], options=options("Reshape", newShape=[3, -1])),
    Case("RESHAPE", floats("n", 6), [[2], [-1]], options=options("Reshape", newShape=[3, -1])),
    Case("RESHAPE", floats(1, 1), options=options("Reshape", newShape=[0])),
    Case("RESHAPE", floats(1, 1), []),
    Case("RESHAPE", floats(2, 6), Input((2,), "int32", [3, -1]), exact=False),
    Case("SQUEEZE", floats(1, 3, 1), options=options("Squeeze")),
    Case("SQUEEZE", floats(1, "k", 1), options=options("Squeeze", squeezeDims=[-1, 2])),
    Case("BITCAST", floats("n"), out="uint8"),
    Case("BITCAST", floats("n"), out="int32"),
    Case("BITCAST", Input(("n", 2), "int16"), out="uint32"),
    Case(
        "REVERSE_SEQUENCE",
        *(floats("n", "h"), Input(("n",), "int32", 1)),
        options=options("ReverseSequence", seqDim=1),
    ),
    Case("BROADCAST_TO", ints(1, 2), [3, 4, 2], out="int32"),
    Case("MIRROR_PAD", floats("n", "h"), [[1, 0], [2, 3]], options=options("MirrorPad", mode=1)),
    Case(
        "CONCATENATION",
        *(ints("n", "h"), ints("n", "w"), ints("n", 1)),
        out="int32",
        options=options("Concatenation", axis=-1),
    ),
    *[
        Case("PACK", GRID, GRID, out="int32", options=options("Pack", valuesCount=2, axis=axis))
        for axis in (0, -1, 2)
    ],
    Case("UNPACK", ints("n", 3, "w"), out=["int32"] * 3, options=options("Unpack", num=3, axis=-2)),
    Case("UNPACK", ints(2), out=["int32"] * 2, options=options("Unpack", num=2)),
    Case("SPLIT", -2, GRID, out=["int32"] * 2, options=options("Split", numSplits=2), sizes=EVEN),
    Case("SPLIT_V", GRID, [1, -1, 2], 1, out=["int32"] * 3, options=options("SplitV", numSplits=3)),
    Case("GATHER", GRID, [[0, 1, 1]], out="int32", options=options("Gather", axis=-2)),
    Case("GATHER", GRID, 1, out="int32"),
    *[
        Case(
            "GATHER",
            *(floats("n", "h", "w"), Input(("n", "k"), "int32", 1)),
            options=options("Gather", axis=2, batchDims=batch_dims),
        )
        for batch_dims in (1, -1)
    ],
    Case("EMBEDDING_LOOKUP", ints("h"), ones(9, 4, 2)),
    Case("HASHTABLE_LOOKUP", ints("h"), [1, 2, 3], ones(3, 5), out=["float32", "uint8"]),
    Case("SCATTER_ND", ints("h", 1), floats("h", 2), [9, 2]),
    Case("SPARSE_TO_DENSE", ints("n"), [9], floats("n"), 0.0, options=options("SparseToDense")),
    *[
        Case("ONE_HOT", ints("n", "h"), 5, 1.0, 0.0, options=options("OneHot", axis=axis))
        for axis in (-1, 0, 1)
    ],
]

SOURCES = [
    Case("SHAPE", IMAGE, out="int32", options=options("Shape", outType=2)),
    Case("SHAPE", floats(), out="int64", options=options("Shape", outType=4)),
    Case("BROADCAST_ARGS", [4, 1, 3], [2, 1], out="int32"),
    Case("FILL", [2, 3], 7, out="int32"),
    Case("FILL", Input((2,), "int32", 3), 7.0, exact=False),
    *[Case("RANGE", *bounds, out="int32") for bounds in [(1, 9, 3), (5, -2, -2), (4, 4, 1)]],
    *[Case("RANGE", *bounds) for bounds in [(0.0, 0.3, 0.1), (1.0, 0.0, -0.3), (0.1, 1.0, 0.3)]],
    *each("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", [2, 3], options=options("Random")),
    Case("MULTINOMIAL", floats("n", "h"), 5, out="int64", options=options("Random")),
]

TANH = {"fusedActivationFunction": 4}
RECURRENT = [
    Case(
        "SVDF",
        *(floats(2, 3), ones(8, 3), ones(8, 5), None, State((2, 40))),
        options=options("SVDF", rank=2),
    ),
    Case("RNN", floats(2, 3), *rnn_weights(3, 5, 2), options=options("RNN")),
    Case(
        "LSTM",
        *(floats(2, 3), *lstm_weights(3, 5, 4), State((2, 4)), State((2, 5))),
        options=options("LSTM", **TANH),
    ),
    Case(
        "LSTM",
        *(floats("n", 3), floats("n", 5), ones(20, 8), ones(20), floats("n", 5)),
        out=["float32"] * 4,
        options=options("LSTM", kernelType=1, **TANH),
    ),
]
for major in (False, True):
    RECURRENT += [
        Case(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            *(sequence(major), *rnn_weights(3, 5, 2)),
            options=options("SequenceRNN", timeMajor=major),
        ),
        Case(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            *(sequence(major), *lstm_weights(3, 5, 4), State((2, 4)), State((2, 5))),
            options=options("UnidirectionalSequenceLSTM", timeMajor=major, **TANH),
        ),
    ]
    for merge in (False, True):
        both = {"timeMajor": major, "mergeOutputs": merge, **TANH}
        RECURRENT += [
            Case(
                "BIDIRECTIONAL_SEQUENCE_RNN",
                *(sequence(major), *rnn_weights(3, 5, 2), *rnn_weights(3, 4, 2), None, None, None),
                out=["float32"] * (2 - merge),
                options=options("BidirectionalSequenceRNN", **both),
            ),
            Case(
                "BIDIRECTIONAL_SEQUENCE_LSTM",
                *(sequence(major), *lstm_weights(3, 5, 4), *lstm_weights(3, 5, 4)),
                *(State((2, 4)), State((2, 5)), State((2, 4)), State((2, 5)), *[None] * 9),
                out=["float32"] * (2 - merge),
                options=options("BidirectionalSequenceLSTM", **both),
            ),
        ]

CASES = ELEMENTWISE + REDUCTIONS + WINDOWS + PRODUCTS + MOVES + SOURCES + RECURRENT


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_formulas_equal_what_litert_computes(case):
    agree(case.model(), case.sizes, exact=case.exact)


@pytest.mark.parametrize("case", ELEMENTWISE + REDUCTIONS + MOVES + SOURCES, ids=repr)
def test_elements_equal_what_litert_computes(case):
    model = case.model(lambda x: feed(x, TINY) if isinstance(x, Input) else x)
    agree(model, [TINY], exact=case.exact)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_operands_of_unknown_rank_give_the_dtype_and_no_wrong_dim(case):
    model = case.model()
    graph = read_model(model.content())
    for pull in graph.inputs:
        pull.shape = None
    loco.apply(TFLiteShapeInferenceRule()).to(graph)
    for vague, precise in zip(graph.outputs, infer(model).outputs, strict=True):
        assert loco.dtype_get(vague) is loco.dtype_get(precise)
        if loco.shape_known(vague):
            pairs = zip(loco.shape_get(vague).dims, loco.shape_get(precise).dims, strict=True)
            assert all(dim == size for dim, size in pairs if isinstance(dim, int))


def test_every_op_has_a_rule_and_a_test():
    tested = {type(node).__name__ for case in CASES for node in read_model(case.model().content())}
    elsewhere = {
        *("StridedSlice", "Quantize", "Densify", "Custom", "BlockConst", "QuantizedInput"),
        *("If", "While", "StablehloComposite", "CallOnce", "TFLiteDetectionPostProcess"),
        *("VarHandle", "ReadVariable", "AssignVariable"),
        *("Hashtable", "HashtableFind", "HashtableImport", "HashtableSize"),
        *("InstanceNorm", "RmsNorm", "RoPE", "BCQFullyConnected", "BCQGather"),
        *("ReduceWindow", *[name for name in TFLITE.ops if name.startswith("Stablehlo")]),
    }
    assert TFLITE.ops.keys() - tested == elsewhere
    without_rule = [
        name
        for name, cls in TFLITE.ops.items()
        if not (TFLiteShapeInferenceRule.method_for(cls) or cls.schema.has_expansion)
    ]
    assert sorted(without_rule) == ["Const", "QuantizedInput"]  # the engine knows their bases


def test_every_node_survives_the_text_form():
    for case in {case.name: case for case in CASES}.values():
        graph = read_model(case.model().content())
        assert_same_graph(graph, from_text(to_text(graph, whole=True)))


INVALID = [
    (Case("ADD", floats(2, 3), floats(4)), "do not broadcast"),
    (Case("ADD", floats(2), ints(2)), "dtypes differ"),
    (Case("CONV_2D", IMAGE, ones(6, 1, 1, 3), ones(6), options=window("Conv2D", SAME)), "multiple"),
    (Case("FULLY_CONNECTED", floats(2, 3), ones(6, 3), ones(5)), "5 and 6"),
    (
        Case(
            "CONV_2D",
            floats(1, 1, 3, 1),
            *[ones(1, 5, 1, 1), ones(1)],
            options=window("Conv2D", VALID),
        ),
        "a window of 5 does not fit in 1",
    ),
    (Case("RESHAPE", floats(2, 3), [0, -1]), "cannot be made empty"),
    (Case("CONCATENATION", 1.0, [2.0], options=options("Concatenation")), "ranks differ"),
    (Case("RESHAPE", floats(2, 3), [4, -1]), "do not fill"),
    (Case("BATCH_MATMUL", floats(2, 3), floats(4, 2), options=options("BatchMatMul")), "3 and 4"),
    (Case("SLICE", ints(4), [2], [3], out="int32"), "3 elements from 2 do not lie in 4"),
    (Case("SLICE", floats(4), [0], [-2]), "-2 is not a size"),
    (Case("PAD", floats(4), [[-1, 0]]), "cannot have size -1"),
    (Case("TOPK_V2", floats(2), 3, out=["float32", "int32"]), "top 3 of 2"),
    (Case("GATHER", floats(4, 9), [1, 4]), "index 4 is out of range"),
    (Case("SELECT", bools(3), floats(2, 3), floats(2, 3)), "the condition and the choices"),
    (Case("UNPACK", floats(3), out=["float32"] * 2, options=options("Unpack", num=2)), "3 and 2"),
    (Case("RNN", floats(3, 3), *rnn_weights(3, 5, 2), options=options("RNN")), "batch times"),
    (Case("GATHER", floats(4, 9), [-1]), "index -1 is out of range"),
    (Case("PRELU", floats(2, 3), floats(4)), "do not broadcast"),
    (Case("MIRROR_PAD", floats(2), [[0, 2]], options=options("MirrorPad")), "cannot mirror 2"),
    (Case("REDUCE_ALL", floats(2), [0], options=options("Reducer")), "must be bool"),
    (Case("RANGE", 5, 1, 1, out="int32"), "never reaches"),
]


@pytest.mark.parametrize(("case", "reason"), INVALID, ids=lambda x: x if type(x) is str else x.name)
def test_what_litert_refuses_is_an_error(case, reason):
    with pytest.raises((RuntimeError, ValueError)):
        run(case.model(), SIZES[0])
    with pytest.raises(loco.ShapeError, match=reason):
        infer(case.model())
