import copy

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from parsed_models import parsed, saved_with_weights
from random_models import session

import loco
from loco.dialects import canonical
from loco.dialects.onnx import load_model, read_model, save_model, write_model
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.broadcasting import Add
from loco.dialects.onnx.ops.reshaping import Transpose

EVERYTHING = """
g (float[n, 4] x, bool c, float[4] bias) => (float[n, 4] y, float[n, 4] x, float[?] z)
<float[4] bias = {1, 2, 3, 4}, int64[1] unused = {7}, float[n, 4] a, float[3] never_defined> {
    k = Constant<value_floats = [1.0, -0.0]>()
    [first] a = LeakyRelu<alpha = 0.01>(x)
    b = Relu<from_the_future = 3>(a)
    d = Clip(b, , )
    e, "" = Dropout(d)
    f = local.twice<scale = 2.0>(e)
    y = If(c) <
        then_branch = yes () => (float[n, 4] y) <float[1] one = {1}> { y = Add(f, one) },
        else_branch = no () => (float[n, 4] t) { t = Add(a, bias) }
    >
    z = vendor.Magic<mode = "fast", body = inner () => (float[n, 4] u) { u = Neg(a) }>(k, , y)
}
<domain: "local", opset_import: ["": 18]>
twice<scale>(p) => (q) { s = Constant<value_float: float = @scale>() q = Mul(p, s) }
"""


def everything():
    model = parsed(EVERYTHING, imports=', "local": 1, "vendor": 1')
    model.doc_string, model.producer_name, model.model_version = "about", "someone", 3
    model.metadata_props.add(key="labels", value="cat,dog")
    graph = model.graph
    graph.node[1].doc_string = graph.input[0].doc_string = graph.initializer[0].doc_string = "doc"
    graph.node[1].metadata_props.add(key="line", value="12")
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="unused"
    )
    values = numpy_helper.from_array(np.ones(1, "f"), "sparse")
    indices = numpy_helper.from_array(np.array([2]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [5]))
    absent = graph.initializer.add(name="absent", data_type=TensorProto.FLOAT, dims=[2**20, 2**20])
    absent.data_location = TensorProto.EXTERNAL
    absent.external_data.add(key="location", value="nowhere.bin")
    unknown_field = b"\xf8\x7f\x01"
    for message in (model, graph, graph.node[1]):
        message.MergeFromString(unknown_field)
    return model


def test_a_round_trip_keeps_every_byte():
    model = everything()
    content = model.SerializeToString()
    assert write_model(read_model(model)).SerializeToString() == content
    assert write_model(read_model(model).clone()).SerializeToString() == content
    assert model.SerializeToString() == content


def test_an_old_model_keeps_its_initializers_among_the_inputs():
    model = parsed(
        "g (float[1] w, float[n] x) => (float[n] y) <float[1] w = {2}> { y = Mul(x, w) }", 7, 3
    )
    assert write_model(read_model(model)) == model


def test_edits_are_written():
    model = parsed("""
        g (float[2, 2] x) => (float[2, 2] y) <float[1] w = {2}> {
            k = Constant<value_float = 1.0>()
            a = Mul(x, w)
            b = Add(a, k)
            y = Softmax<axis = 0>(b)
        }""")
    graph = read_model(model)
    nodes = {node.name: node for node in graph.nodes if not isinstance(node, loco.Push)}
    nodes["w"].tensor = loco.Tensor([3], loco.float32)
    nodes["k"].tensor = loco.Tensor([5, 6], loco.float32)
    nodes["y"].axis = 1
    turned = graph.add(Transpose(nodes["b"], (1, 0)))
    shifted = graph.add(Add(turned, graph.add(Initializer(loco.Tensor(np.float32(1)), name="a"))))
    graph.output("z", shifted)
    graph.output("copy", shifted)
    x = np.array([[1, 2], [3, 5]], "f")
    y, z, copy = session(write_model(graph)).run(None, {"x": x})
    b = 3 * x + [5, 6]
    np.testing.assert_allclose(y, np.exp(b) / np.exp(b).sum(1, keepdims=True), rtol=1e-5)
    assert z.tolist() == copy.tolist() == (b.T + 1).tolist()


def test_a_new_input_shape_clears_the_old_sizes():
    model = parsed("g (float[1, 4] x) => (float[1, 4] y) <float[1, 4] a> { a = Neg(x) y = Abs(a) }")
    written = write_model(read_model(model, inputs={"x": ["n", 8]}))
    onnx.checker.check_model(written, full_check=True)
    assert session(written).run(None, {"x": np.ones((3, 8), "f")})[0].shape == (3, 8)


def test_a_graph_of_mixed_dialects_is_lowered_to_be_written():
    mixed = read_model(parsed("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    mixed.output("z", mixed.add(canonical.ReLU(mixed.outputs[0].value)))
    assert [node.op_type for node in write_model(mixed).graph.node] == ["Neg", "Relu"]


def test_what_cannot_be_written_is_refused():
    model = parsed("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    clashing = read_model(model)
    clashing.outputs[0].name = "x"
    with pytest.raises(loco.GraphError, match="needs a name"):
        write_model(clashing)


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    path, _ = saved_with_weights(tmp_path / "inner")
    model = load_model(path)
    expected = numpy_helper.to_array(onnx.load(path).graph.initializer[2])
    weights = [n for n in read_model(model, folder=path.parent) if isinstance(n, Initializer)]
    assert np.array_equal(weights[2].tensor.array, expected)
    (tmp_path / "beside").mkdir()
    model.graph.initializer[0].external_data[0].value = "../inner/model.onnx.data"
    outside = next(n for n in read_model(model, folder=tmp_path / "beside") if n.name == "w")
    with pytest.raises(loco.Declined, match="outside"):
        _ = outside.tensor.array


def test_saving_elsewhere_keeps_data_files_apart(tmp_path):
    path, _ = saved_with_weights(tmp_path, "a/b")
    model = load_model(path)
    (tmp_path / "a_b").write_bytes(bytes(3 * 200 * 200 * 4))
    model.graph.initializer[1].external_data[0].value = "a_b"
    before = model.SerializeToString()
    (tmp_path / "out").mkdir()
    save_model(model, tmp_path / "out" / "m.onnx", tmp_path)
    w, zeros, _ = map(numpy_helper.to_array, onnx.load(tmp_path / "out/m.onnx").graph.initializer)
    assert w.any() and not zeros.any()
    assert model.SerializeToString() == before


def test_a_copy_of_a_node_gets_a_name_of_its_own():
    graph = read_model(parsed("g (float[2] x) => (float[2] y) { [flip] y = Neg(x) }"))
    [push] = graph.outputs
    twice = copy.copy(push.value)
    twice.x = push.value
    push.value = graph.add(twice)
    [y] = session(write_model(graph)).run(None, {"x": np.float32([1, 2])})
    assert y.tolist() == [1, 2]
