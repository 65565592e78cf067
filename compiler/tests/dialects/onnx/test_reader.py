"""Models as people have them, and what annotating changes."""

import numpy as np
import onnx
import pytest
from checking import conditions_of, dims_by_name
from onnx import helper, numpy_helper
from writing import agrees_with_runtime, inferred, model, reported

import loco
from loco.dialects.onnx import OnnxOp, infer_shapes

ROWS = "float[n, 4] x"
LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def test_the_argument_is_unchanged_and_only_annotations_differ():
    proto = model(ROWS, "m = Relu(x) y = Reshape(m, t)", "int64[2] t = {-1, 8}, float[9] m")
    proto.graph.value_info[0].doc_string = "kept"
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    proto.metadata_props.add(key="author", value="someone")
    before = proto.SerializeToString()
    annotated = infer_shapes(proto)
    assert proto.SerializeToString() == before
    onnx.checker.check_model(annotated, full_check=True)
    assert infer_shapes(annotated) == annotated
    assert (annotated.graph.value_info[0].doc_string, annotated.graph.input) == (
        "kept",
        proto.graph.input,
    )
    assert (annotated.graph.node, annotated.metadata_props[0]) == (
        proto.graph.node,
        proto.metadata_props[0],
    )
    assert conditions_of(annotated) == [{"kind": "requires", "expr": "n % 2 == 0", "node": "y"}]


def test_nodes_out_of_order_with_captured_values():
    branch = "b () => (float[] p) { p = Neg(q) q = Abs(late) }"
    body = (
        f"y = If(c) <then_branch = {branch}, else_branch = {branch}> late = Concat<axis=0>(m, "
        "m) m = Abs(x)"
    )
    annotated = infer_shapes(model(f"{ROWS}, bool c", body))
    assert dims_by_name(annotated.graph)["y"] == ["2*n", 4]
    assert dims_by_name(annotated.graph.node[0].attribute[0].g)["q"] == ["2*n", 4]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Abs(nothing)", "'nothing', which nothing defines"),
        ("y = Abs(z) z = Abs(y)", "cycle"),
        ("y = Abs(x) y = Neg(x)", "second time"),
        ("z = Abs(x)", "output 'y'"),
        ("y = Concat(x, x)", "Concat 'y': attribute 'axis' is missing"),
        ("y = Concat<axis=0.5>(x, x)", "cannot be 0.5"),
        ("y = Add(x)", "Add 'y'"),
        ("y = Abs(x, x)", "Abs 'y'"),
        ("y, z = Abs(x)", "one output"),
        ("y = Sum(x, , x)", "left out"),
    ],
)
def test_a_malformed_graph_is_named(body, message):
    with pytest.raises(loco.GraphError, match=message):
        infer_shapes(model(ROWS, body))


def test_input_dims_as_exporters_write_them():
    proto = model("", "y = Concat<axis=1>(x, z)")
    for name, dims in [
        ("x", ["batch size", "past", -1]),
        ("z", ["batch size", "seq", "?"]),
        ("m", [None, "past + seq"]),
    ]:
        proto.graph.input.append(helper.make_tensor_value_info(name, 1, dims))
    dims = dims_by_name(infer_shapes(proto).graph)
    assert (dims["y"], dims["m"]) == (
        ["batch_size", "(past + seq)", "x_dim2"],  # a runtime must not take it for the dim of m
        ["m_dim0", "past + seq"],
    )


def external(folder, location):
    proto = model(ROWS, "y = Reshape(x, t)")
    tensor = numpy_helper.from_array(np.array([-1, 2]), "t")
    (folder / "t.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    proto.graph.initializer.append(tensor)
    return proto


def test_a_shape_constant_may_be_external_or_missing(tmp_path):
    proto = external(tmp_path, "t.bin")
    assert inferred(proto, folder=tmp_path) == ["2*n", 2]
    assert "unk" in inferred(proto)[1]


@pytest.mark.parametrize("location", ["../t.bin", "{outside}/t.bin", "link.bin"])
def test_external_data_is_never_read_from_outside_the_folder(tmp_path, location):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "t.bin")
    proto = external(tmp_path, location.format(outside=tmp_path))
    assert "unk" in inferred(proto, folder=tmp_path / "model")[1]


def test_an_unknown_op_has_its_declared_type_while_that_can_be_true():
    proto = model(ROWS, "m = local.Mystery(x) y = Concat<axis=0>(m, m)", "float[n, 7, other] m")
    assumed = [("assumes", "m_dim0 == n"), ("assumes", "m_dim1 == 7")]
    assert reported(proto) == (["2*n", 7, "unk0"], assumed)
    assert inferred(proto) == ["2*unk0", "unk1", "unk2"]  # a runtime would build on it
    assert inferred(proto, "m") == ["n", 7, "other"]
    assert inferred(proto, inputs={"x": [3, 9]}) == ["2*unk0", "unk1", "unk2"]


def test_a_standard_op_with_an_attribute_of_the_future_is_unknown():
    assert inferred(model(ROWS, "y = Relu<widen=2>(x)")) is None


def test_functions_take_attributes_defaults_and_absent_inputs():
    functions = f"""{LOCAL} Join <axis: int = 1> (a, low) => (r)
    {{ c = Clip(a, low) r = Concat<axis: int = @axis>(c, c) }}
    {LOCAL} Outer <along> (a) => (r) {{ r = local.Join<axis: int = @along>(a) }}"""
    proto = model(ROWS, "m = local.Join(x) y = local.Outer<along=0>(m)", functions=functions)
    assert dims_by_name(agrees_with_runtime(proto).graph)["y"] == ["2*n", 8]


def test_functions_that_recurse_or_multiply_are_refused():
    with pytest.raises(loco.GraphError, match="calls itself"):
        infer_shapes(
            model(ROWS, "y = local.F(x)", functions=f"{LOCAL} F (a) => (r) {{ r = local.F(a) }}")
        )
    doubling = [
        f"{LOCAL} F{i} (a) => (r) {{ b = local.F{i + 1}(a) r = local.F{i + 1}(b) }}"
        for i in range(28)
    ]
    with pytest.raises(loco.LimitError, match="expand"):
        infer_shapes(model(ROWS, "y = local.F0(x)", functions="\n".join(doubling)))


def test_nested_loops_get_closed_forms():
    def loop(name, trips, start, step):
        signature = (
            f"(int64 i{name}, bool c{name}, float[] a{name}) => (bool d{name}, float[] r{name})"
        )
        body = f"d{name} = Identity(c{name}) r{name} = {step}"
        return f"Loop({trips}, yes, {start}) <body = {name} {signature} {{ {body} }}>"

    inner = loop("in", "three", "aout", "Concat<axis=0>(ain, x)")
    proto = model(
        f"{ROWS}, float[m] z",
        "k = Size(z) y = " + loop("out", "k", "x", inner),
        "int64 three = {3}, bool yes = {1}",
    )
    assert dims_by_name(agrees_with_runtime(proto, sizes=(0, 1, 3)).graph)["y"] == ["3*m*n + n", 4]


def test_a_custom_op_gets_its_rule_as_any_dialect_does():
    dialect = loco.Dialect("local")

    @loco.op(dialect)
    class Repeat(OnnxOp):
        x: loco.Value
        times: int = 2

    class Rules(loco.ShapeInferenceRule, dialect=dialect):
        def visit_Repeat(self, node, context):
            rows, columns = context.dims(node.x, rank=2)
            return context.tensor(node.x).with_dims([rows * node.times, columns])

    dialect.provide(loco.ShapeInferenceRule, Rules())
    try:
        assert inferred(model(ROWS, "y = local.Repeat<times=3>(x)")) == ["3*n", 4]
    finally:
        del loco.Dialect.by_name["local"]
