import copy
import pickle

import attrs
import networkx as nx
import pytest

import loco
from loco import Graph, GraphError, float32
from toy import TOY, Add, Concat, Halves, If, Relu, region


def chain(length):
    graph = Graph()
    nodes = [graph.input("x", float32, ["n", 4])]
    for _ in range(length):
        nodes.append(graph.add(Relu(nodes[-1])))
    graph.output("y", nodes[-1])
    return graph, nodes


def snapshot(graph):
    return [(node, node.operands, graph.users(node)) for node in graph.nodes]


def test_assigning_an_operand_rewires():
    graph, (x, a, b) = chain(2)
    b.x = x
    assert (graph.users(x), graph.users(a), b.operands) == ([a, b], [], (x,))
    assert set(graph.dag.edges) == {(x, a), (x, b), (b, graph.outputs[0])}


def test_a_node_may_come_to_read_a_later_one():
    graph, (x, a, _) = chain(2)
    for _ in range(200):  # more insertions at one place than floats can separate
        a.x = graph.add(Relu(a.x))
    order = {node: index for index, node in enumerate(graph.nodes)}
    assert all(order[u] < order[v] and u.position < v.position for u, v in graph.dag.edges)
    assert len(graph.users(x)) == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g, n: setattr(n[1], "x", n[3]), "cycle"),
        (lambda g, n: setattr(n[1], "x", n[1]), "cycle"),
        (lambda g, n: g.replace(n[1], n[3]), "cycle"),
        (lambda g, n: setattr(n[1], "x", chain(1)[1][1]), "another graph"),
        (lambda g, n: g.add(Add(n[0], Relu(n[0]))), "was not added"),
        (lambda g, n: g.add(Add(n[0], 3)), "must be a Value"),
        (lambda g, n: g.add(Concat(n[0])), "sequence"),
        (lambda g, n: g.add(n[1]), "already in a graph"),
        (lambda g, n: g.remove(n[1]), "while"),
        (lambda g, n: g.update(n[1], y=n[0]), "no field"),
        (lambda g, n: g.add(If(n[0], (), g, Graph())), "holds it"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, message):
    graph, nodes = chain(3)
    before = snapshot(graph)
    with pytest.raises(GraphError, match=message):
        edit(graph, nodes)
    assert snapshot(graph) == before
    assert nodes[1].x is nodes[0]


def test_replace_can_spare_the_new_node():
    graph, (x, a, b) = chain(2)
    inserted = graph.add(Add(a, x))
    graph.replace(a, inserted, keep=[inserted])
    assert (b.x, graph.users(a)) == (inserted, [inserted])


def test_results_optional_and_variadic_operands():
    graph, (x,) = chain(0)
    halves = graph.add(Halves(x))
    first, second = halves.results
    joined = graph.add(Concat([second, second]))
    assert (halves.operands, joined.parts) == ((x,), (second, second))
    assert (graph.users(first), graph.users(second), graph.users(halves)) == (
        [],
        [joined],
        [joined],
    )
    with pytest.raises(GraphError, match="results"):
        graph.add(Relu(halves))


def test_active_nodes_postorder_and_removal():
    graph, (x, a) = chain(1)
    dead = graph.add(Relu(a))
    assert graph.active_nodes() == loco.postorder(graph.outputs) == [x, a, *graph.outputs]
    graph.remove(dead)
    assert (dead in graph, dead.graph, graph.users(a)) == (False, None, [*graph.outputs])


@pytest.mark.parametrize(
    "duplicate", [Graph.clone, copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))]
)
def test_long_graphs_with_regions_are_copied(duplicate):
    graph, nodes = chain(5000)
    branch = region(1, lambda g, x: [g.add(Relu(x))])
    graph.add(If(nodes[0], [nodes[1]], branch, branch.clone())).annotate("note")
    graph.declare("n <= 9")
    twin = duplicate(graph)
    assert [type(node) for node in twin] == [type(node) for node in graph]
    assert not set(twin.nodes) & set(graph.nodes)
    assert twin.nodes[-1].then_branch.owner is twin.nodes[-1]
    assert (twin.nodes[-1].annotation(str), twin.declared) == ("note", graph.declared)
    assert twin.nodes[1].location == nodes[1].location


def test_the_dag_is_read_only():
    graph, (x, a) = chain(1)
    with pytest.raises(nx.NetworkXError):
        graph.dag.remove_edge(x, a)
    assert nx.is_directed_acyclic_graph(graph.dag)


def test_a_plain_attrs_class_is_refused():
    @attrs.define(eq=False)
    class Plain(Relu):
        other: loco.Value

    graph, (x,) = chain(0)
    with pytest.raises(GraphError, match=r"loco\.op"):
        graph.add(Plain(x, x))


def test_a_misspelt_field_or_visit_method_fails():
    with pytest.raises(AttributeError):
        chain(1)[1][1].axis = 1
    with pytest.raises(loco.RuleError, match="did you mean visit_Concat"):

        class Misspelt(loco.Visitor, dialect=TOY):
            def visit_Concta(self, node): ...


def test_visitors_follow_the_mro_and_fall_back():
    class Namer(loco.Visitor):
        def visit_Relu(self, node):
            return "relu"

        def fallback(self, node):
            return "other"

    assert [Namer().visit(node) for node in chain(1)[0]] == ["other", "relu", "other"]


def test_nodes_know_where_they_were_made():
    graph, (x, a) = chain(1)
    assert x.location.file == a.location.file == __file__
    with graph.located(loco.Location("model.py", 7)):
        assert str(graph.add(Relu(x)).location) == "model.py:7"


def test_the_verifier_reports_every_fault():
    graph, (x, a) = chain(1)
    graph.output("y", a)
    graph.add(Concat([x], axis="1"))
    reasons = [fault.reason for fault in loco.verify(graph, dialects=[])]
    assert len(reasons) == 5
    assert "axis must be int, not '1'" in reasons
    assert loco.verify(chain(2)[0], [TOY]) == []


def test_regions_nest_to_a_limit():
    def wrapped(inner):
        return region(1, lambda g, x: [g.add(If(x, [x], inner, Graph()))])

    inner = Graph()
    with pytest.raises(loco.LimitError, match="nest"):
        for _ in range(40):
            inner = wrapped(inner)
