"""Stored shapes serve ops that have no rule, and only while they can be true."""

import pytest

import loco
from dialects.tflite.models import Model, floats, infer, ints, options, types
from loco.dialects.tflite import Custom, TFLiteShapeInferenceRule, read_model


def mystery(given, stored, name="Mystery", **fields):
    model = Model()
    x = model.op("ABS", model.input(floats(*given), name="x"), out=model.tensor(dims=given))
    model.returns(model.op(name, x, None, out=model.tensor(dims=stored, name="y"), **fields))
    return model


@pytest.mark.parametrize(
    ("given", "stored", "override", "expected"),
    [
        ((1, 4), (1, 7), None, "[1, 7]"),
        ((1, 4), (1, 7), (1, 4), "[1, 7]"),
        ((1, 4), (1, 7), (2, 4), "[...]"),
        ((1, 4), (1, 7), ("n", 4), "[...]"),
        ((1, 4), ("any", 7), None, "[unk0, 7]"),
        ((1, 4), (), None, "[...]"),
        (("n", 4), (1, 7), None, "[...]"),
        (("n", 4), (1, 7), (1, 4), "[1, 7]"),
        (("n", 4), ("any", 7), None, "[unk0, 7]"),
        (("n", 4), ("any", 7), (3, 4), "[unk0, 7]"),
        (("n", 4), ("any", 7), (3, 5), "[...]"),
    ],
)
def test_a_stored_shape_is_used_only_where_it_holds(given, stored, override, expected):
    graph = infer(mystery(given, stored), inputs=override and {"x": override})
    assert types(graph)["y"] == f"float32{expected}"


def test_a_pinned_dim_does_not_revive_a_stale_shape():
    graph = read_model(mystery(("n", 4), (1, 7)).content())
    graph.declare("x_dim0 == 3")
    loco.apply(TFLiteShapeInferenceRule()).to(graph)
    assert (types(graph)["x"], types(graph)["y"]) == ("float32[3, 4]", "float32[...]")


def test_an_edit_makes_a_stored_shape_stale():
    graph = infer(mystery((1, 4), (1, 7)))
    graph.inputs[0].shape = [2, 4]
    loco.apply(TFLiteShapeInferenceRule()).to(graph)
    assert types(graph)["y"] == "float32[...]"


def test_staleness_follows_values_and_spares_other_inputs():
    model = Model()
    x = model.input(floats(2, 4), name="x")
    shape = model.op(
        "SHAPE", x, out=model.tensor("int32", [2]), options=options("Shape", outType=2)
    )
    model.returns(
        model.op("FlexFill", shape, out=model.tensor(dims=(2, 4), name="filled")),
        model.op("Mystery", ints(3), out=model.tensor(dims=[5], name="other")),
    )
    assert types(infer(model))["filled"] == "float32[2, 4]"
    found = types(infer(model, inputs={"x": [3, 4]}))
    assert (found["filled"], found["other"]) == ("float32[...]", "float32[5]")


@pytest.mark.parametrize("name", ["SKIP_GRAM", "Add", "FlexErf"])
def test_the_node_says_what_the_operator_was(name):
    node = read_model(mystery([1], [1], name).content()).outputs[0].value.node
    assert (type(node), node.op_type) == (Custom, name)


def test_options_and_unknown_codes_are_kept():
    model = mystery([1], [1], customOptions=list(b"abc"))
    assert read_model(model.content()).outputs[0].value.node.options == b"abc"
    model.root.operatorCodes[1].builtinCode = 999
    assert read_model(model.content()).outputs[0].value.node.op_type == "BUILTIN_999"
