"""An op that has only an expansion gets everything else from it."""

import numpy as np
import pytest

import loco
from loco import passes
from loco.dialects import canonical as c
from loco.interpreter import evaluate, run

OWN = loco.Dialect("expanding")


@loco.op(OWN)
class Pairs(loco.Op):
    x: loco.Value

    def expand(self, b):
        x = b[self.x]
        return b.sum(b.reshape(x, (x.shape[0] // 2, 2)), axis=1)


@loco.op(OWN)
class Quads(loco.Op):
    x: loco.Value

    def expand(self, b):
        return b.call(Pairs, b.call(Pairs, b[self.x]))


@loco.op(OWN)
class Forever(loco.Op):
    x: loco.Value

    def expand(self, b):
        return b.call(Forever, b[self.x])


def graph_of(op, shape=("n",), count=1):
    graph = loco.Graph()
    x = graph.input("x", loco.float32, shape)
    for index in range(count):
        graph.output(f"y{index}", node := graph.add(op(x, name=f"sums{index}")))
    return graph, node


def kinds(graph):
    return {type(node) for node in loco.ir.walk(graph) if node.dialect is OWN}


def test_it_is_inferred_and_explained():
    graph, node = graph_of(Quads)
    loco.apply().to(graph)
    assert str(loco.type_of(node)) == "float32[n//4]"
    assert [(str(c.condition), c.node) for c in loco.conditions(graph)] == [("n % 4 == 0", node)]
    [origin] = loco.explain(node).origins
    assert (origin.kind, origin.node, origin.sources[0].node.name) == ("computed", node, "x")


def test_it_is_run_and_folded():
    graph, node = graph_of(Quads)
    assert run(graph, [np.arange(8, dtype=np.float32)])[0].tolist() == [6, 22]
    assert evaluate(node, [np.ones(4, np.float32)])[0].tolist() == [4]
    graph.replace(node.x, graph.add(c.ConstGen(np.ones(40, np.float32))))
    assert passes.FoldConstants().run(graph)
    assert graph.outputs[0].value.tensor.array.tolist() == [4] * 10


def test_sizes_are_followed_through_it():
    graph = loco.Graph()
    node = graph.add(Pairs(graph.add(c.Shape(graph.input("x", loco.float32, ["a", "b", "c", 4])))))
    loco.apply(*loco.provided_rules()).to(graph)
    assert str(loco.type_of(node).items) == "(a + b, c + 4)"


def test_it_is_lowered_and_keeps_its_name_and_line():
    graph, node = graph_of(Quads, count=3)
    interface = graph.inputs, graph.outputs
    assert passes.lower(graph) and not passes.lower(graph)
    assert loco.verify(graph, [c.CANONICAL]) == [] and (graph.inputs, graph.outputs) == interface
    assert (graph.outputs[2].value.name, graph.outputs[2].value.location) == (
        "sums2",
        node.location,
    )
    assert run(graph, [np.arange(8, dtype=np.float32)])[2].tolist() == [6, 22]
    assert [str(c.condition) for c in loco.Analysis(graph).conditions()] == ["n % 4 == 0"]


def test_lowering_stops_at_what_is_supported():
    graph, _ = graph_of(Quads, [16])
    passes.lower(graph, lambda node: not isinstance(node, Quads))
    assert kinds(graph) == {Pairs}
    passes.lower(graph, lambda node: node.dialect is not OWN or loco.type_of(node).dims == (4,))
    assert sum(isinstance(node, Pairs) for node in graph) == 1


def test_lowering_enters_regions():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n"])
    b.output("y", b.cond(x[0] > 0, lambda: b.call(Pairs, x), lambda: b.call(Quads, x)))
    assert passes.lower(b.graph) and not kinds(b.graph)
    assert run(b.graph, [[1, 2, 3, 4]])[0].tolist() == [3, 7]
    assert run(b.graph, [[-1, 2, 3, 4]])[0].tolist() == [8]


@pytest.mark.parametrize("action", [lambda graph: loco.apply().to(graph), passes.lower])
def test_an_error_inside_names_the_op_and_the_users_line(action):
    graph, node = graph_of(Pairs, [5])
    with pytest.raises(loco.ShapeError, match="element counts differ: 5 and 4") as caught:
        action(graph)
    assert (caught.value.node, caught.value.location) == (node, node.location)
    assert f"in its expansion at {__file__}:" in str(caught.value)
    assert len(graph) == 3


def test_an_expansion_that_never_ends_is_named():
    with pytest.raises(loco.RuleError, match=r"Forever.* expands into itself"):
        loco.apply().to(graph_of(Forever)[0])


@loco.op(OWN)
class Collisions(loco.Op):
    """The square of the number of elements that are not zero, times a factor."""

    x: loco.Value
    factor: loco.Value

    def expand(self, b):
        count = b.asarray([b.argwhere(b[self.x]).shape[0]], loco.int32)
        return count * count * b[self.factor]


class CollisionRules(loco.ShapeInferenceRule, dialect=OWN):
    def visit_Collisions(self, node, context):
        return loco.TensorType(loco.int32, [1])


def test_following_elements_assumes_nothing_of_an_expansions_own_symbols():
    graph = loco.Graph()
    x, factor = graph.input("x", loco.float32, ["n"]), graph.add(c.ConstGen(np.int32(3)))
    graph.output("y", graph.add(Collisions(x, factor)))
    loco.apply(CollisionRules(), *loco.provided_rules()).to(graph)
    assert loco.conditions(graph) == []
