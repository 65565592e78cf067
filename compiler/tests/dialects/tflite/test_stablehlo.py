"""The StableHLO ops against LiteRT: their inferred types, and what they compute once lowered."""

import numpy as np
import pytest

import loco
from dialects.tflite.models import SIZES, Input, Model, agree, floats, infer, options
from dialects.tflite.test_lowering import assert_runs_alike, noise
from dialects.tflite.test_rules import Case, each
from loco.testing import assert_same_graph
from loco.text import from_text, to_text

X, WHOLE = noise("n", 5, 6), noise("n", 6, dtype="int32", spread=50)


def check(model, sizes=SIZES):
    graph = agree(model, sizes)
    assert_same_graph(graph, from_text(to_text(graph, whole=True)))
    assert_runs_alike(model, sizes)


def gather(indices, **fields):
    return Case("STABLEHLO_GATHER", X, indices, options=options("StablehloGather", **fields))


CASES = [
    *each(
        "STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", X, floats("n", 5, 6)
    ),
    *each(
        "STABLEHLO_AND STABLEHLO_SHIFT_LEFT", WHOLE, Input(("n", 6), "int32", range(6)), out="int32"
    ),
    Case(
        "STABLEHLO_PAD",
        *(X, 9.0),
        options=options(
            "StablehloPad",
            edgePaddingLow=[1, -2, 0],
            edgePaddingHigh=[0, 3, -1],
            interiorPadding=[2, 1, 0],
        ),
    ),
    gather(
        [[[0, 1], [9, 0], [2, 1]]],
        offsetDims=[2, 3],
        collapsedSliceDims=[0],
        startIndexMap=[1, 0],
        indexVectorDim=2,
        sliceSizes=[1, 2, 3],
    ),
    gather(
        [[4], [1]],
        offsetDims=[0, 2],
        collapsedSliceDims=[2],
        startIndexMap=[2],
        indexVectorDim=1,
        sliceSizes=[2, 5, 1],
    ),
    *[
        Case(
            "REDUCE_WINDOW",
            *(X, 0.5, *np.array([[1, 2, 3], [1, 2, 1], [1, 1, 2]])),
            options=options("ReduceWindow", reduceFunction=function),
        )
        for function in (1, 2, 3, 4)
    ],
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_an_op_is_what_litert_runs(case):
    model = case.model()
    rank = loco.type_of(infer(model).outputs[0]).rank
    model.table.tensors[model.table.outputs[0]].shape = [1] * rank  # the gather's kernel checks it
    check(model)


def function_of(model, name):
    body = model.subgraph()
    old, new = body.input(floats()), body.input(floats())
    return body.returns(body.op(name, old, new) if name else new)


@pytest.mark.parametrize("name", ["STABLEHLO_ADD", "STABLEHLO_MAXIMUM", None])
def test_a_scatter_drops_what_falls_outside(name):
    model = Model()
    settings = options(
        "StablehloScatter",
        updateWindowDims=[1, 2],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=[1, 0],
        indexVectorDim=1,
        updateComputationSubgraphIndex=function_of(model, name),
    )
    indices = [[0, 1], [1, 1], [4, 0], [0, 9]]
    model.returns(model.op("STABLEHLO_SCATTER", X, indices, noise(4, 2, 3), options=settings))
    check(model)


@pytest.mark.parametrize("name", ["STABLEHLO_ADD", "STABLEHLO_MINIMUM"])
def test_windows_are_folded_after_spreading_and_padding(name):
    model = Model()
    settings = options(
        "StablehloReduceWindow",
        windowDimensions=[2, 2, 3],
        windowStrides=[1, 2, 1],
        baseDilations=[2, 1, 2],
        windowDilations=[1, 2, 1],
        padding=[1, 0, 2, 1, -1, 0],
        bodySubgraphIndex=function_of(model, name),
    )
    model.returns(model.op("STABLEHLO_REDUCE_WINDOW", X, 0.5, options=settings))
    check(model)


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
@pytest.mark.parametrize(("algorithm", "length"), [(0, 2), (1, 3), (2, 2)])
def test_random_bits_are_those_of_litert(algorithm, length, dtype):
    model = Model()
    state = Input((length,), "uint64", [2**63 + 5, 2**32 - 2, 77][:length])
    out, settings = (
        [model.tensor("uint64", [length]), model.tensor(dtype, [3, 3])],
        options("StablehloRngBitGenerator", algorithm=algorithm),
    )
    model.returns(*model.op("STABLEHLO_RNG_BIT_GENERATOR", state, out=out, options=settings))
    check(model, [{}])


@pytest.mark.parametrize(("count", "index"), [(1, 0), *[(5, index) for index in range(-1, 6)]])
def test_a_case_runs_the_branch_at_its_index_or_else_the_last(count, index):
    model = Model()
    branches = [model.subgraph() for _ in range(count)]
    for number, branch in enumerate(branches):
        branch.returns(branch.op("ADD", floats("n"), float(number)))
    settings = options("StablehloCase", branchSubgraphIndices=[each.index for each in branches])
    model.returns(
        model.op("STABLEHLO_CASE", Input((), "int32", index), floats("n"), options=settings)
    )
    assert str(loco.type_of(infer(model).outputs[0])) == "float32[n]"
    assert_runs_alike(model)
