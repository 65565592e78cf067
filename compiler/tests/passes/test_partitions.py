"""Functions, partitions and targets."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import Function, testing
from loco.dialects import canonical as c
from loco.dialects.onnx import write_model
from loco.interpreter import run
from loco.passes import InlineCalls, Target, extract, legality, outline, partition
from loco.text import from_text, to_text


def doubling():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["rows", 2])
    b.declare("rows <= 100")
    b.output("y", b.concat([x, -x]))
    return Function(b.graph, "doubled")


def twice():
    b, function = loco.Builder(), doubling()
    [once] = b.call_function(function, b.input("x", loco.float32, ["n", 2]))
    b.output("y", b.call_function(function, once)[0])
    return b.graph


def test_a_function_is_inferred_for_each_call():
    graph = twice()
    loco.apply(*loco.provided_rules()).to(graph)
    calls = [node for node in graph if isinstance(node, c.Call)]
    assert [str(loco.type_of(call.results[0])) for call in calls] == [
        "float32[2*n, 2]",
        "float32[4*n, 2]",
    ]
    assert [str(each.condition) for each in loco.conditions(graph)] == ["n <= 50"]


@pytest.mark.parametrize(
    "copy",
    [
        lambda graph: from_text(to_text(graph)),
        lambda graph: pickle.loads(pickle.dumps(graph)),
        loco.Graph.clone,
    ],
)
def test_calls_still_share_their_function_in_a_copy(copy):
    graph, x = copy(twice()), np.float32([[1, 2]])
    first, second = (node.function for node in graph if isinstance(node, c.Call))
    assert first is second and first.name == "doubled"
    np.testing.assert_array_equal(run(graph, [x])[0], np.concatenate([x, -x, -x, x]))


def test_calls_inline_and_export():
    graph = twice()
    assert [node.op_type for node in write_model(graph).graph.node] == ["Neg", "Concat"] * 2
    assert InlineCalls().run(graph)
    assert not any(isinstance(node, c.Call) for node in graph)


def test_a_function_refuses_misfit_arguments_and_edits():
    b, function = loco.Builder(), doubling()
    with pytest.raises(loco.ShapeError, match="2 and 3"):
        b.call_function(function, b.input("x", loco.float32, ["n", 3]))
    with pytest.raises(loco.ShapeError, match="takes 1 arguments, not 0"):
        b.call_function(function)
    with pytest.raises(loco.GraphError, match="cannot be edited"):
        function.body.input("z", loco.float32, [1])


def inner_nodes(graph):
    return [n for n in graph if not isinstance(n, loco.Pull | loco.Push | loco.Literal)]


@given(testing.graphs(min_size=1), st.randoms(use_true_random=False))
def test_partitioning_outlining_and_inlining_keep_the_outputs(sample, random):
    graph = sample.graph
    taken = {node for node in inner_nodes(graph) if random.random() < 0.6}
    parts = partition(graph, taken.__contains__)
    assert sorted(itertools.chain(*parts), key=graph.index) == sorted(taken, key=graph.index)
    # Supported nodes with an unsupported one between them cannot share a part.
    dag = nx.DiGraph(graph.dag)
    apart = nx.DiGraph(
        (a, b)
        for between in set(inner_nodes(graph)) - taken
        for a in nx.ancestors(dag, between) & taken
        for b in nx.descendants(dag, between) & taken
    )
    assert len(parts) <= nx.dag_longest_path_length(apart) + 1
    calls = outline(graph, parts)
    assert len(calls) == len(parts) and not taken & set(graph)
    for step in (
        lambda: graph,
        lambda: from_text(to_text(graph, whole=True)),
        lambda: InlineCalls().run(graph) and graph,
    ):
        for found, wanted in zip(run(step() or graph, sample.inputs), sample.outputs, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)


@given(testing.graphs(min_size=1), st.randoms(use_true_random=False))
def test_a_part_has_the_same_formulas_alone(sample, random):
    graph, whole = sample.graph, loco.Analysis(sample.graph)
    for part in partition(graph, lambda node: random.random() < 0.6):
        alone = extract(graph, part)
        analysis = loco.Analysis(alone)
        for old, new in zip(part, inner_nodes(alone), strict=True):
            for before, after in zip(old.results, new.results, strict=True):
                dims = whole.tensor(before).known_dims
                if dims is not None and "unk" not in str(dims):
                    assert all(map(analysis.proves, map(loco.equal, dims, analysis.dims(after))))


def test_a_part_keeps_facts_that_were_stated_outside_it():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n"])
    b.output("pairs", x.reshape(-1, 2))
    halves = x[::2]
    b.output("y", whole := b.concat([halves, halves]))
    alone = extract(b.graph, [halves.value, whole.value])
    assert loco.Analysis(alone).dims(alone.outputs[0]) == whole.shape == (loco.Symbol("n"),)


def test_a_part_takes_a_size_that_depends_on_data_with_its_bound():
    b = loco.Builder()
    x = b.input("x", loco.float32, [8])
    kept = x[x > 0]
    b.output("y", y := b.concat([kept, kept]))
    alone = extract(b.graph, [y.value])
    analysis = loco.Analysis(alone)
    [size] = analysis.dims(alone.outputs[0])
    assert (str(size), analysis.bounds(size)) == (str(y.shape[0]), (0, 16))


def test_a_set_that_is_not_convex_is_refused_whole():
    b = loco.Builder()
    first = -b.input("x", loco.float32, [2])
    b.output("y", last := first + b.tanh(first).named("middle"))
    text = to_text(b.graph)
    for call in (lambda nodes: extract(b.graph, nodes), lambda nodes: outline(b.graph, [nodes])):
        with pytest.raises(loco.GraphError, match="leaves them through Tanh 'middle'"):
            call([first.value, last.value])
    assert to_text(b.graph) == text


def test_parallel_branches_share_parts():
    b = loco.Builder()
    x, weights = b.input("x", loco.float32, [2, 2]), b.asarray(np.eye(2, dtype=np.float32)).T
    b.output("y", sum(b.tanh(x + i) @ weights for i in range(1, 4)))
    first, second = partition(b.graph, lambda node: not isinstance(node, c.Tanh))
    assert len(first) == 3 and weights.value in second


def test_a_report_names_the_op_the_dtype_or_the_attribute():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n", 4, 8])
    grouped = b.conv(x, np.ones((4, 2, 1), np.float32), groups=2)
    wide = b.conv(b.silu(grouped), np.ones((4, 4, 1), np.float32)).astype(loco.float64)
    b.output("y", b.tanh(wide * wide))
    target = Target([c.EltwiseMul, c.Sigmoid], dtypes=[loco.float32])
    target.allow(c.Conv, groups=1)
    target.allow(c.Cast, [loco.float32, loco.float64])
    text = to_text(b.graph)
    assert {(each.op, each.reason) for each in legality(b.graph, target)} == {
        ("canonical.Conv", "the target lacks groups=2"),
        ("canonical.EltwiseMul", "the target lacks it for float64"),
        ("canonical.Tanh", "the target lacks the op"),
    }
    assert to_text(b.graph) == text
