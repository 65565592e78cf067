"""Reading archives, with no torch. numpy is the oracle."""

import io
import json

import numpy as np
import onnx
import pytest
from archives import Program
from random_models import session

import loco
from loco import testing
from loco.cli import main
from loco.dialects.torch import archive, read_program, torch_op
from loco.interpreter import run
from loco.text import from_text, to_text

X = np.arange(12, dtype=np.float32).reshape(4, 3)
W = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
TRACE = """File "net.py", line 3, in forward
  File "layer.py", line 9, in forward
    return self.linear(x)
  File "/lib/torch/nn/modules/linear.py", line 125, in forward"""


def layer():
    program = Program()
    program.input("x", ["s0", 3])
    program.buffer("w", W, strides=[1, 2])
    program.call("y", ["s0", 2], "aten.linear.default", input="x", weight="w", trace=TRACE)
    return program


def test_dims_take_the_users_names_or_readable_ones():
    program = layer()
    program.input("mask", ["Add(Mul(Integer(2), Symbol('s0')), Integer(-1))", "s1"])
    for given, mask in (({}, "2*x_dim0 - 1"), ({"x": ["past + seq", 3]}, "2*past + 2*seq - 1")):
        graph = read_program(program.stream("y"), inputs=given)
        assert str(graph.inputs[1].type) == f"float32[{mask}, mask_dim1]"
    with pytest.raises(loco.FormatError, match="no input 'z'; there are: x, mask"):
        read_program(program.stream("y"), inputs={"z": [1]})


def test_it_runs_and_survives_the_text_form():
    graph = read_program(layer().stream("y"))
    np.testing.assert_array_equal(run(graph, [X])[0], X @ W.T)
    assert graph.outputs[0].value.location == ("layer.py", 9)
    testing.assert_same_graph(from_text(to_text(graph)), graph)


def test_the_commands_take_it(tmp_path, capsys):
    (path := tmp_path / "m.pt2").write_bytes(layer().stream("y").getvalue())
    assert main(["infer", str(path), "--input", "x=2*h,3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tensors"]["y"]["shape"] == ["2*h", 2]
    for command in (["explain", str(path), "y"], ["print", str(path)]):
        assert main(command) == 0
    assert main(["convert", str(path), "--input", "x=n,3", "-o", str(tmp_path / "m.onnx")]) == 0
    model = onnx.load(tmp_path / "m.onnx")
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"
    np.testing.assert_array_equal(session(model).run(None, {"x": X})[0], X @ W.T)


def test_numbers_that_python_holds_equal_promote_differently():
    program = Program()
    program.input("x", [2], dtype="bool")
    for name, number in (("a", True), ("b", 1), ("c", 1.0)):
        program.call(name, [2], "aten.add.Tensor", x="x", other=number)
    results = run(read_program(program.stream("a", "b", "c")), [[True, False]])
    assert [x.dtype.name for x in results] == ["bool", "int64", "float32"]


def test_a_write_through_a_view_reaches_the_other_views_and_is_an_output():
    program = Program()
    program.input("x", ["s0", 3])
    program.call("column", ["s0"], "aten.select.int", x="x", dim=1, index=0)
    program.call("rows", [2, 3], "aten.slice.Tensor", x="x", dim=0, start=1, end=3)
    program.call("before", ["s0"], "aten.neg.default", x="column")
    program.call("written", [2, 3], "aten.mul_.Tensor", x="rows", other=10)
    graph = read_program(program.stream("before", "column"))
    expected = X.copy()
    expected[1:3] *= 10
    assert [push.name for push in graph.outputs] == ["before", "column", "x_updated"]
    for found, wanted in zip(run(graph, [X]), (-X[:, 0], expected[:, 0], expected), strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_write_that_strides_decide_is_refused_only_if_it_matters():
    program = Program()
    program.input("x", [4, 3])
    program.call("a", [4, 3], "aten.neg.default", x="x")
    program.call("t", [3, 4], "aten.t.default", x="a", strides=[1, 3])
    program.call("flat", [12], "aten.reshape.default", x="t", shape=[12])
    program.call("y", [12], "aten.add_.Tensor", x="flat", other=1)
    [y] = run(read_program(program.stream("y")), [X])
    np.testing.assert_array_equal(y, 1 - X.T.ravel())
    with pytest.raises(loco.FormatError, match="may or may not share"):
        read_program(program.stream("y", "a"))


def test_an_unknown_op_keeps_its_stored_type_until_a_plugin_defines_it():
    program = Program()
    program.input("x", ["s0", 3])
    twice = "Mul(Integer(2), Symbol('s0'))"
    program.call("y", [twice, "__import__('os')"], "testing.twice.default", x="x", sign=-1)
    graph = read_program(program.stream("y"), inputs={"x": ["n", 3]})
    loco.apply(*loco.provided_rules()).to(graph)
    assert str(loco.type_of(graph.outputs[0])) == "float32[2*n, unk0]"
    assert graph.outputs[0].value.node.op_type == "testing.twice"

    @torch_op("testing.twice")
    def stacked_twice(b: loco.Builder, input: loco.Var, sign: int = 1) -> loco.Var:
        return b.concat([input, sign * input])

    np.testing.assert_array_equal(run(read_program(program.stream("y")), [X])[0], [*X, *-X])
    del graph.outputs[0].value.node.dialect.ops["StackedTwice"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: setattr(p, "version", 9), "schema version 9.0"),
        (lambda p: p.weights["m.w"].update(use_pickle=True), "'m.w' is pickled"),
        (lambda p: p.files.update({"data/weights/w": b"short"}), "past the end"),
        (lambda p: p.files.pop("data/weights/w"), "has no data/weights/w"),
        (lambda p: p.files.update({"models/model.json": "{"}), "not valid JSON"),
        (lambda p: p.files.update({"byteorder": "big"}), "big-endian"),
        (lambda p: p.graph["nodes"][0].pop("inputs"), "malformed"),
    ],
)
def test_a_bad_archive_gets_a_clear_error(damage, message):
    damage(program := layer())
    with pytest.raises(loco.FormatError, match=message):
        read_program(program.stream("y"))


def test_a_cut_or_oversized_archive_is_refused(monkeypatch):
    with pytest.raises(loco.FormatError, match="damaged"):
        read_program(io.BytesIO(layer().stream("y").getvalue()[:-30]))
    monkeypatch.setattr(archive, "MAX_JSON_BYTES", 100)
    with pytest.raises(loco.LimitError, match="limit is 100"):
        read_program(layer().stream("y"))


def test_an_argument_of_an_unknown_kind_is_not_taken_for_none():
    program = Program()
    program.input("x", [4, 3])
    program.call("y", [4, 3], "aten.clamp.default", x="x", min={"as_fraction": [1, 2]}, max=1.0)
    with pytest.raises(loco.LocoError, match="clamp has no kernel"):
        run(read_program(program.stream("y")), [X])
