"""Models of several operators against LiteRT: size arithmetic, subgraphs, state, quantisation."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import loco
from dialects.tflite.models import (
    SIZES,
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
    types,
)


def size(graph, x, axis):
    shape = graph.op("SHAPE", x, out="int32", options=options("Shape", outType=2))
    masks = options("StridedSlice", shrinkAxisMask=1)
    return graph.op("STRIDED_SLICE", shape, [axis], [axis + 1], [1], out="int32", options=masks)


def pack(graph, *parts):
    return graph.op("PACK", *parts, out="int32", options=options("Pack", valuesCount=len(parts)))


def concat(graph, *parts):
    return graph.op("CONCATENATION", *parts, options=options("Concatenation"))


def outputs(graph):
    return [str(loco.type_of(output)) for output in graph.outputs]


def test_sizes_flow_through_arithmetic_into_shapes():
    model = Model()
    x = model.input(floats("n", "h", "w", 4))
    n, h, w = (size(model, x, axis) for axis in range(3))
    area = model.op("REDUCE_PROD", pack(model, h, w), [0], out="int32", options=options("Reducer"))
    half = model.op("FLOOR_DIV", h, 2, out="int32")
    scaled = model.op("CAST", model.op("MUL", model.op("CAST", w), 1.5), out="int32")
    spare = model.op("FLOOR_MOD", model.op("NEG", h, out="int32"), 4, out="int32")
    pads = model.op("RESHAPE", pack(model, 0, 0, 0, spare, 0, 0, 0, 0), [4, 2], out="int32")
    model.returns(
        model.op("RESHAPE", x, pack(model, n, area, -1)),
        model.op("RESIZE_BILINEAR", x, pack(model, model.op("ADD", h, h, out="int32"), scaled)),
        model.op("SLICE", x, pack(model, 0, half, 0, 0), pack(model, n, -1, w, 2)),
        model.op("FILL", pack(model, half, w), 0.0),
        model.op("RANGE", 0, w, 2, out="int32"),
        model.op("PAD", x, pads),
        model.op("RANGE", 0.0, model.op("CAST", h), 2.0),
    )
    assert outputs(agree(model))[:2] == ["float32[n, h*w, 4]", "float32[n, 2*h, w + w//2, 4]"]


def test_a_table_of_positions_bounds_the_sequence():
    model = Model()
    positions = model.op("RANGE", 0, size(model, model.input(ints("n", "h")), 1), 1, out="int32")
    model.returns(
        model.op("GATHER", ones(16, 4), model.op("EXPAND_DIMS", positions, 0, out="int32"))
    )
    assert [str(each.condition) for each in loco.conditions(agree(model))] == ["h <= 16"]
    with pytest.raises(RuntimeError):
        run(model, {"n": 1, "h": 17})


def test_a_valid_window_is_assumed_to_fit():
    model = Model()
    pool = options("Pool2D", padding=1, strideH=2, strideW=2, filterHeight=3, filterWidth=1)
    model.returns(model.op("MAX_POOL_2D", floats(1, "h", 4, 1), options=pool))
    graph = agree(model)
    assert [(c.kind, str(c.condition)) for c in loco.conditions(graph)] == [("assumes", "h >= 3")]
    assert outputs(graph) == ["float32[1, (h - 1)//2, 2, 1]"]


def test_a_loop_that_grows_a_tensor_gets_a_closed_form():
    model = Model()
    x = model.input(floats("n", 3))
    trips = size(model, model.input(floats("h")), 0)
    cond, body = model.subgraph("cond"), model.subgraph("body")
    count, limit, _ = (cond.input(spec) for spec in (ints(), ints(), floats("rows", 3)))
    cond.returns(cond.op("LESS", count, limit, out="bool"))
    count, limit, rows = (body.input(spec) for spec in (ints(), ints(), floats("rows", 3)))
    body.returns(body.op("ADD", count, 1, out="int32"), limit, concat(body, rows, ones(2, 3)))
    loop = options("While", condSubgraphIndex=cond.index, bodySubgraphIndex=body.index)
    finals = model.op("WHILE", 0, trips, x, out=["int32", "int32", "float32"], options=loop)
    model.returns(*finals)
    assert loco.shape_get(agree(model).outputs[2]).dims[0] == loco.symbolic.parse_dim("n + 2*h")


def branching(model, condition, x):
    same, doubled = model.subgraph("same"), model.subgraph("doubled")
    same.returns(same.op("ABS", floats("rows", 3)))
    doubled.returns(doubled.op("TILE", floats("rows", 3), [2, 1]))
    branches = options("If", thenSubgraphIndex=same.index, elseSubgraphIndex=doubled.index)
    model.returns(model.op("IF", condition, x, options=branches))
    return model


def test_a_branch_on_a_size_is_exact():
    model = Model()
    x = model.input(floats("n", 3))
    agree(branching(model, model.op("LESS", size(model, x, 0), 3, out="bool"), x))


def test_a_branch_on_data_keeps_what_both_sides_share():
    graph = agree(branching(Model(), bools(1), floats("n", 3)), exact=False)
    assert outputs(graph) == ["float32[unk0, 3]"]


def test_a_composite_is_its_decomposition_at_each_use():
    model = Model()
    twice = model.subgraph("twice")
    twice.returns(twice.op("TILE", floats("rows", 3), [2, 1]))
    composite = schema.StableHLOCompositeOptionsT("my.twice", twice.index, [0], 0, 1)
    once = model.op("STABLEHLO_COMPOSITE", floats("n", 3), options=composite)
    model.returns(model.op("STABLEHLO_COMPOSITE", once, options=composite))
    graph = agree(model)
    assert outputs(graph) == ["float32[4*n, 3]"]
    assert graph.outputs[0].value.node.composite_name == "my.twice"
    assert [types(graph)[name] for name in ("t1_0", "twice/t1_0")] == [
        "float32[n, 3]",
        "float32[2*n, 3]",
    ]


def handle(graph):
    return graph.op("VAR_HANDLE", out="resource", options=options("VarHandle", sharedName="v"))


@pytest.mark.parametrize("dims", [(2, 3), ()])
def test_a_variable_is_read_with_its_stored_shape(dims):
    model = Model()
    start = model.subgraph("start")
    start.op("ASSIGN_VARIABLE", handle(start), ones(*dims), out=[])
    model.op("CALL_ONCE", out=[], options=options("CallOnce", initSubgraphIndex=start.index))
    variable = handle(model)
    old = model.op("READ_VARIABLE", variable, out=model.tensor(dims=dims, hasRank=True))
    model.op("ASSIGN_VARIABLE", variable, model.op("NEG", old), out=[])
    model.returns(model.op("ADD", old, floats("n", 1, 1)))
    graph = agree(model)
    assert {"CallOnce", "AssignVariable"} <= {type(n).__name__ for n in graph.active_nodes()}


def test_hashtables():
    model = Model()
    kinds = options("Hashtable", tableId=1, keyDtype=4, valueDtype=5)
    table = model.op("HASHTABLE", out="resource", options=kinds)
    model.op("HASHTABLE_IMPORT", table, np.array([1, 2]), np.array([b"a", b"bc"]), out=[])
    found = model.op("HASHTABLE_FIND", table, Input(("n", "h"), "int64"), [b""], out="string")
    model.returns(found, model.op("HASHTABLE_SIZE", table, out="int64"))
    assert outputs(agree(model)) == ["string[n, h]", "int64[1]"]


def test_quantised_ops_give_the_dtype_that_the_model_asks_for():
    model = Model()
    x = model.op("QUANTIZE", floats("n", 4), out=model.tensor("int8", scale=0.5))
    weights = model.constant(ones(3, 4, dtype="int8"), scale=0.5)
    logits = model.op("FULLY_CONNECTED", x, weights, None, out=model.tensor("int8", scale=0.5))
    wide = model.tensor("int16", scale=2**-16)
    wide.quantization.zeroPoint = [-32768]
    model.op("SOFTMAX", logits, out=wide, options=options("Softmax", beta=1.0))
    model.returns(wide, model.op("DEQUANTIZE", logits))
    assert outputs(agree(model)) == ["int16[n, 3]", "float32[n, 3]"]


@pytest.mark.parametrize("name", ["ADD", "MUL", "PAD"])
def test_quantised_elements_are_not_taken_at_face_value(name):
    model = Model()
    x = model.constant(np.array([10, 20], "int8"), scale=0.5)
    x.quantization.zeroPoint = [3]
    result = model.tensor("int8", quantization=x.quantization)
    model.returns(model.op(name, x, [[1, 1]] if name == "PAD" else x, out=result))
    assert loco.type_of(agree(model).outputs[0]).items is None


def test_sparse_weights_have_their_dense_shape():
    model = Model()
    rows = schema.DimensionMetadataT(denseSize=2)
    columns = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT([0, 1, 2]), 1, schema.Int32VectorT([0, 2])
    )
    weights = model.constant(
        [1.0, 2.0], sparsity=schema.SparsityParametersT([0, 1], None, [rows, columns])
    )
    weights.shape = [2, 3]
    model.returns(model.op("DENSIFY", weights))
    graph = infer(model)
    assert loco.type_of(graph.outputs[0]).dims == (2, 3)
    assert loco.type_of(graph.outputs[0]).items == (1, 0, 0, 0, 0, 2)


def test_state_fixes_the_batch_of_a_recurrent_layer():
    model = Model()
    operands = floats("n", "h", 3), ones(5, 3), ones(5, 5), ones(5), model.state(2, 5)
    model.returns(
        model.op("UNIDIRECTIONAL_SEQUENCE_RNN", *operands, options=options("SequenceRNN"))
    )
    assert [str(each.condition) for each in loco.conditions(agree(model, SIZES[:1]))] == ["n == 2"]
    with pytest.raises(RuntimeError):
        run(model, SIZES[1])


def detector(custom_options):
    model = Model()
    operands = floats(1, "h", 4), floats(1, "h", 3), floats("h + 1", 4)
    name, out = "TFLite_Detection_PostProcess", ["float32"] * 4
    model.returns(*model.op(name, *operands, out=out, customOptions=list(custom_options)))
    return model


@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_processing_needs_no_stored_shapes(regular):
    settings = {f"{axis}_scale": 10.0 for axis in "xyhw"} | {
        "max_detections": 5,
        "max_classes_per_detection": 2,
        "num_classes": 2,
        "nms_score_threshold": 0.0,
        "nms_iou_threshold": 0.5,
        "use_regular_nms": regular,
    }
    assert outputs(agree(detector(flexbuffers.Dumps(settings))))[0] == "float32[1, 10, 4]"


@pytest.mark.parametrize("content", [b"", b"junk", flexbuffers.Dumps([1]), flexbuffers.Dumps({})])
def test_detection_post_processing_needs_its_options(content):
    with pytest.raises(loco.FormatError, match=r"not a FlexBuffers map|no max_detections"):
        infer(detector(content))


def test_a_read_keeps_its_stored_shape_when_the_variable_grows():
    model = Model()
    variable = handle(model)
    model.op("ASSIGN_VARIABLE", variable, floats("h", 3), out=[])
    model.returns(model.op("READ_VARIABLE", variable, out=model.tensor(dims=(2, 3))))
    assert outputs(agree(model)) == ["float32[2, 3]"]


def test_an_edit_is_inferred_again():
    model = Model()
    pool = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    model.returns(model.op("MAX_POOL_2D", floats(1, 8, 8, 3), options=pool))
    graph = infer(model)
    graph.outputs[0].value.stride_h = 4
    loco.apply(graph.outputs[0].value.dialect.service(loco.ShapeInferenceRule)).to(graph)
    assert outputs(graph) == ["float32[1, 2, 4, 3]"]
