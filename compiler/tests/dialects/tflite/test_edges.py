"""What LiteRT runs although TensorFlow would not, with its own kernels and its default delegate."""

import itertools

import numpy as np
import pytest

import loco
from dialects.tflite.models import (
    Input,
    Model,
    agree,
    bools,
    floats,
    infer,
    ints,
    ones,
    options,
    run,
)
from dialects.tflite.test_programs import pack, size
from dialects.tflite.test_rules import SAME, VALID, Case, State, rnn_weights, window
from loco.symbolic import evaluate

JOIN, REDUCE = options("Concatenation"), options("Reducer")
KEEP = options("FullyConnected", keepNumDims=True)
POOL = window("Pool2D", VALID, filterHeight=5, filterWidth=3)


def real_dims(model, sizes=None, *, delegate=False):
    return tuple(run(model, sizes or {}, delegate=delegate).get_output_details()[0]["shape"])


EXACT = [
    Case("CONCATENATION", 1, 2, 3, out="int32", options=JOIN),
    Case("CONCATENATION", 1, 2.0, out="int32", options=JOIN),
    *[Case("RESHAPE", floats(0, 12), to) for to in ([-1, 0], [0, -1], [0, 5, -1], [-1, 5], [0, 5])],
    *[Case("FULLY_CONNECTED", floats(*x), floats(5, 0)) for x in [(2, 3, 0), (2, 3), (0,), ()]],
    Case("FULLY_CONNECTED", floats(2, 3), floats(5, 0), ones(2), options=KEEP),
    Case("FULLY_CONNECTED", floats(2, 5), ones(4, 3)),
    Case("CONV_2D", floats(1, 2, 3, 1), ones(1, 5, 1, 1), ones(1), options=window("Conv2D", VALID)),
    Case("ATAN2", floats(1, 3), floats(2, 3)),
    Case("TOPK_V2", floats(2, 3), -2, out=["float32", "int32"]),
    Case("TRANSPOSE", ones(3, 1, 2), [0, 1, 1]),
    Case("SPLIT", [1, 0], [[1, 2]], out=["int32"] * 2, options=options("Split", numSplits=2)),
    Case("GATHER", ints(0, 3), [7], out="int32", options=options("Gather", axis=1)),
    Case("BROADCAST_ARGS", [-2, 1], [3], out="int32"),
    Case("SPACE_TO_BATCH_ND", floats(1, 6, 1), [2], [[0, -2]]),
    Case("RNN", floats(2, 3, 1), *rnn_weights(3, 5, 2), options=options("RNN")),
    Case(
        "SVDF",
        *(floats(2, 3, 1), ones(8, 3, 1), ones(8, 5, 1), None, State((2, 40))),
        options=options("SVDF", rank=2),
    ),
    # The file's dtype is not the one that the operands or the options suggest.
    Case("RESHAPE", [1, 2], [2, 1]),
    Case("SQUEEZE", [[1, 2]], options=options("Squeeze")),
    Case("CUMSUM", ints(2), 0),
    Case("SEGMENT_SUM", ints(2), [0, 1]),
    Case("UNSORTED_SEGMENT_SUM", ints(2), [0, 1], 2),
    Case("MUL", [1, 2], [3, 4]),
    Case("GATHER", [1, 2], [0]),
    Case("DEQUANTIZE", Input((2,), "float16"), out="int32"),
    Case("ARG_MAX", floats(2, 3), 1, out="int32", options=options("ArgMax", outputType=4)),
    Case("SHAPE", floats(2, 3), out="int64", options=options("Shape", outType=2)),
]


@pytest.mark.parametrize("case", EXACT, ids=repr)
def test_the_type_is_what_litert_gives(case):
    agree(case.model(), [{}])


def test_a_reduction_has_its_stored_dtype():
    """LiteRT 2.4.1 gives this type. From 2.5 on it refuses the model."""
    [output] = infer(Case("SUM", [1, 2], [0], options=REDUCE).model()).outputs
    assert loco.type_of(output) is loco.TensorType(loco.float32, ())


OPEN = [
    Case("MAX_POOL_2D", floats(1, 2, 3, 1), options=POOL),
    Case("L2_POOL_2D", floats(1, 0, 3, 1), options=POOL),
    Case("MAX_POOL_2D", floats(1, 2, 3, 1), options=window("Pool2D", SAME, filterHeight=1)),
    Case("TRANSPOSE", floats(2, 3), np.array([0, 1])),
    Case("BATCH_TO_SPACE_ND", floats(4, 6, 2), [2], np.array([[1, 2]])),
]


@pytest.mark.parametrize("case", OPEN, ids=repr)
def test_a_size_that_has_no_meaning_is_left_open(case):
    assert not loco.conditions(agree(case.model(), [{}], exact=False))


def stored_as(case, dims):
    """The delegate takes only operators whose result is stored with the right rank."""
    model = case.model()
    model.table.tensors[model.table.outputs[0]].shape = [*dims]
    return model


SLICE, OFFSET = options("StridedSlice"), options("StridedSlice", offset=True)
DISPUTED = [
    (Case("MAX_POOL_2D", floats(1, 2, 3, 1), options=POOL), (1, 1, 1, 1)),
    (Case("STRIDED_SLICE", floats(4, 2), [1, 0], [0, 2], [1, 1], options=SLICE), (3, 2)),
    (Case("STRIDED_SLICE", floats(3), [2], [2], [1], options=OFFSET), (1,)),
    (Case("RESHAPE", floats(2, 6), [[2, -1]], options=options("Reshape", newShape=[3, 4])), (2, 6)),
]


@pytest.mark.parametrize(("case", "stored"), DISPUTED, ids=repr)
def test_a_size_is_open_where_the_delegate_and_the_kernels_disagree(case, stored):
    model = stored_as(case, stored)
    built_in, delegated = real_dims(model), real_dims(model, delegate=True)
    assert built_in != delegated
    for dim, *real in zip(
        loco.type_of(infer(model).outputs[0]).dims, built_in, delegated, strict=True
    ):
        assert isinstance(dim, loco.Symbol) or real == [dim, dim]


IMAGE, FILTER = floats(1, 4, 3, 4), ones(6, 2, 3, 4)
DELEGATED = [
    (Case("RESHAPE", floats(2, 6), [3, 0]), (3, 4)),
    (Case("SLICE", floats(0, 6), [1, 1], [-1, 2]), (1, 2)),
    (Case("SLICE", floats(2, 1), [1, 0], [1, 2]), (1, 2)),
    (Case("PRELU", ones(2, 1), ones(6)), (2, 6)),
    (Case("CONV_2D", IMAGE, FILTER, ones(7), options=window("Conv2D", SAME)), (1, 2, 1, 6)),
    (
        Case(
            "DEPTHWISE_CONV_2D",
            *(IMAGE, ones(2, 1, 1, 4), ones(5)),
            options=window("DepthwiseConv2D", SAME, depthMultiplier=1),
        ),
        (1, 2, 1, 4),
    ),
    (
        Case(
            "TRANSPOSE_CONV",
            [2, 8, 9, 6],
            FILTER,
            IMAGE,
            ones(7),
            options=window("TransposeConv", VALID),
        ),
        (1, 8, 9, 6),
    ),
]


@pytest.mark.parametrize(("case", "stored"), DELEGATED, ids=repr)
def test_what_only_the_delegate_runs_has_its_shape(case, stored):
    model = stored_as(case, stored)
    assert loco.type_of(infer(model).outputs[0]).dims == real_dims(model, delegate=True)


def test_a_transposed_convolution_that_misfits_its_input_is_open_on_that_axis():
    settings = window("TransposeConv", VALID)
    model = stored_as(
        Case("TRANSPOSE_CONV", [1, 7, 9, 6], FILTER, IMAGE, options=settings), [1] * 4
    )
    batch, height, *rest = real_dims(model, delegate=True)
    assert height != 7
    first, unknown, *others = loco.type_of(infer(model).outputs[0]).dims
    assert isinstance(unknown, loco.Symbol)
    assert (first, *others) == (batch, *rest)


def reshaped(*target):
    """An input of [n, h, 4], reshaped to numbers and to the sizes that have these names."""
    model = Model()
    x = model.input(floats("n", "h", 4))
    named = {"n": size(model, x, 0), "k": size(model, model.input(floats("k")), 0)}
    model.returns(model.op("RESHAPE", x, pack(model, *[named.get(dim, dim) for dim in target])))
    return model


SYMBOLIC = {
    "shared": reshaped("n", -1),
    "shared and fixed": reshaped("n", -1, 8),
    "foreign": reshaped("k", -1),
    "zero": reshaped(0, -1),
    "rows": Case("FULLY_CONNECTED", floats("n", "h"), ones(5, 2)).model(),
    "depth": Case("FULLY_CONNECTED", floats("n", "h"), floats(5, "k"), options=KEEP).model(),
    "window": Case(
        "CONV_2D",
        floats(1, "h", "n", 1),
        ones(1, 4, 1, 1),
        ones(1),
        options=window("Conv2D", VALID),
    ).model(),
    "gather": Case("GATHER", floats("n", "h"), [2], options=options("Gather", axis=1)).model(),
}


@pytest.mark.parametrize("assume", [True, False])
@pytest.mark.parametrize("model", SYMBOLIC.values(), ids=SYMBOLIC)
def test_small_and_empty_runs_break_no_requirement_and_no_formula(model, assume):
    graph, compared = infer(model, assume=assume), 0
    for values in itertools.product(range(4), repeat=3):
        sizes = dict(zip("nhk", values, strict=True))
        try:
            real = real_dims(model, sizes)
        except RuntimeError:
            continue
        broken = {c.kind for c in loco.conditions(graph) if not eval(str(c.condition), {}, sizes)}
        assert broken <= ({"assumes"} if assume else set()), sizes
        if not broken:
            compared += 1
            dims = loco.type_of(graph.outputs[0]).dims
            assert tuple(evaluate(dim, sizes) for dim in dims) == real, sizes
    assert compared


def test_a_size_that_depends_on_data_may_be_zero_beside_minus_one():
    model = Model()
    hits = model.op("WHERE", Input((3,), "bool", False), out="int64")
    rows = model.op("GATHER_ND", floats(3, 4, 3), hits)
    flat = model.op("RESHAPE", rows, pack(model, size(model, rows, 0), -1))
    model.returns(model.op("STRIDED_SLICE", flat, [0], [1], [1], options=SLICE))
    assert real_dims(model) == (0, 12)
    agree(model, [{}], exact=False)


def test_single_elements_may_be_selected_under_any_ranks():
    model = Case("SELECT", bools("n", 1), floats("h"), floats()).model()
    run(model, {"n": 1, "h": 1})
    assert {str(c.condition) for c in loco.conditions(infer(model))} == {"n == 1", "h == 1"}
