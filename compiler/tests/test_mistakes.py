"""Mistakes in using the API are reported, and nothing is lost."""

import copy
import pickle

import attrs
import ml_dtypes
import numpy as np
import pytest

import loco
from loco import passes
from loco.dialects import canonical as c
from loco.interpreter import run
from loco.rewrite import PatternPass, RewriteError

OWN = loco.Dialect("mistakes")


@loco.op(OWN)
class Doubled(c.Unary):
    def compute(self, run):
        return np.tile(run[self.input], 2)


@loco.op(OWN)
class Unruled(loco.Op):
    x: loco.Value
    count: int = attrs.field(default=1, validator=attrs.validators.gt(0))


class Rules(loco.ShapeInferenceRule, dialect=OWN):
    def visit_Doubled(self, node, context):
        return context.tensor(node.input).with_dims([2 * context.dims(node.input)[0]])


OWN.provide(loco.ShapeInferenceRule, Rules())


def chain(op, length=1, shape=("n",)):
    graph = loco.Graph()
    value = graph.input("x", loco.float32, shape)
    for _ in range(length):
        value = graph.add(op(value))
    graph.output("y", value)
    return graph, value


def test_nodes_whose_annotations_differ_are_not_merged():
    graph, first = chain(c.Tanh)
    same, other = (graph.add(c.Tanh(first.input)) for _ in range(2))
    for node, note in ((first, "a"), (same, "a"), (other, "b")):
        node.annotate(note)
    passes.MergeDuplicates().run(graph)
    assert [node.annotation(str) for node in graph if isinstance(node, c.Tanh)] == ["a", "b"]


def test_a_dialects_name_cannot_be_taken_from_it():
    with pytest.raises(loco.GraphError, match="already has a dialect called 'canonical'"):
        loco.Dialect("canonical")


def test_the_interpreter_uses_the_rule_of_an_ops_own_dialect():
    assert run(chain(Doubled)[0], [np.float32([1, 2])])[0].tolist() == [1, 2, 1, 2]


def test_a_declaration_about_no_input_dim_is_refused():
    graph, _ = chain(c.Tanh, shape=["batch"])
    graph.declare("bacth <= 2")
    with pytest.raises(loco.GraphError, match="no input has bacth; the dims are batch"):
        loco.apply().to(graph)


def test_a_pattern_may_ask_loco_for_types():
    def swap(node: c.Tanh, rewriter):
        return rewriter.add(c.Sigmoid(node.input)) if loco.shape_get(node).rank == 1 else None

    graph, _ = chain(c.Tanh, 4)
    PatternPass("Swap", [swap]).run(graph)
    assert sum(isinstance(node, c.Sigmoid) for node in graph) == 4


def test_a_replacement_of_unknown_type_is_refused():
    def hide(node: c.Tanh, rewriter):
        return rewriter.add(Unruled(node.input))

    with pytest.raises(RewriteError, match="is there a rule for Unruled"):
        PatternPass("Hide", [hide]).run(chain(c.Tanh)[0])


def test_a_replacement_may_pass_through_a_blocked_layout():
    def block(node: c.Tanh, rewriter):
        if len(rewriter.dims(node)) != 4:
            return None
        inner = rewriter.add(c.Tanh(rewriter.add(c.LayoutTransfer(node.input, "NCHW", "NC1HWC0"))))
        shape = rewriter.add(c.Shape(node.input))
        return rewriter.add(c.LayoutTransfer(inner, "NC1HWC0", "NCHW", shape))

    graph, _ = chain(c.Tanh, 2, ["n", 20, 2, 2])
    assert PatternPass("Block", [block]).run(graph)
    x = np.linspace(-1, 1, 80, dtype=np.float32).reshape(1, 20, 2, 2)
    np.testing.assert_allclose(run(graph, [x])[0], np.tanh(np.tanh(x)), rtol=1e-6)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_graph_is_copied_together_with_a_table_of_its_values(duplicate):
    graph, y = chain(c.Tanh)
    half = graph.add(c.Split(y, 2)).results[1]
    twin, table = duplicate((graph, {y: "tanh", half: "half"}))
    assert table == {twin.outputs[0].value: "tanh", twin.nodes[-1].results[1]: "half"}


def test_an_edit_runs_the_fields_validator():
    graph, node = chain(Unruled)
    for edit in (lambda: setattr(node, "count", 0), lambda: graph.update(node, count=0)):
        with pytest.raises(ValueError, match="count"):
            edit()
    assert node.count == 1


def test_a_size_that_would_fix_itself_is_no_dim():
    class Traced:
        def __index__(self):
            raise AssertionError("the size was made static")

    with pytest.raises(loco.FormatError, match="is not a dim"):
        loco.Graph().input("x", loco.float32, [Traced()])
    with pytest.raises(loco.FormatError, match="is not a dim"):
        loco.TensorType(loco.float32, [Traced()])


def test_unused_bits_do_not_count():
    assert loco.Tensor(np.int8([-2]).view(ml_dtypes.int4)) == loco.Tensor([-2], loco.int4)
    assert loco.Tensor(np.uint8([2]).view(bool)) == loco.Tensor([True])


def test_an_array_that_dlpack_cannot_carry_is_read_by_numpy():
    class Nibbles:
        def __array__(self, dtype=None, copy=None):
            return np.array([1, -2], ml_dtypes.int4)

        def __dlpack__(self, **options):
            raise BufferError("no such dtype")

    assert loco.Tensor(Nibbles()) == loco.Tensor([1, -2], loco.int4)
