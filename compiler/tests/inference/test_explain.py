import numpy as np
import pytest
from hypothesis import given

import loco
import toy
from loco import Graph, Location, Tensor, float32, testing
from loco.dialects import canonical as ops
from loco.symbolic import evaluate

RULES = loco.apply(ops.CanonicalShapeInferenceRule(), toy.ToyRule())


def inputs(*shapes):
    graph = Graph()
    return graph, *[graph.input(f"x{i}", float32, shape) for i, shape in enumerate(shapes)]


def constant(graph, data):
    return graph.add(ops.ConstGen(Tensor(np.array(data, np.int64))))


def places(origins):
    return [tuple(origin.place) for origin in origins]


def explained(value):
    RULES.check(value.node.graph)
    return loco.explain(value)


def test_an_error_says_where_both_dims_came_from():
    graph = Graph()
    with graph.located(Location("model.py", 3)):
        x, w = graph.input("x", float32, ["n", 4]), graph.input("w", float32, [4, 4])
    with graph.located(Location("model.py", 7)):
        wide = graph.add(ops.TensorConcat((x, graph.add(ops.ReLU(x))), 1, name="wide"))
    with graph.located(Location("model.py", 8)):
        turned = graph.add(ops.TensorTranspose(w, (1, 0), name="turned"))
        graph.add(ops.BatchMatMul(wide, turned, name="y"))
    [error] = RULES.check(graph)
    assert str(error).splitlines() == [
        "model.py:8: BatchMatMul 'y': the contracted dims differ: 8 and 4",
        "  operand wide: float32[n, 8]",
        "  operand turned: float32[4, 4]",
        "  8 is computed by TensorConcat 'wide' (model.py:7), where",
        "    4 is axis 1 of input 'x' (model.py:3)",
        "  4 is axis 1 of input 'w' (model.py:3)",
    ]
    assert [(o.dim, o.kind, o.node) for o in error.origins] == [
        (8, "computed", wide),
        (4, "input", w),
    ]
    assert (error.origins[1].place, error.origins[1].through) == ((w, "axis", 1), [turned])


def test_equal_sizes_are_not_mistaken_for_each_other():
    graph, x, y = inputs([3, 3, 3], [4, 3, 4])
    graph.add(
        ops.BatchMatMul(
            graph.add(ops.TensorTranspose(x, (2, 0, 1))),
            graph.add(ops.TensorTranspose(y, (1, 2, 0))),
        )
    )
    with pytest.raises(loco.ShapeError) as caught:
        RULES.to(graph)
    assert places(caught.value.origins) == [(x, "axis", 1), (y, "axis", 2)]


def test_origins_follow_an_edit_that_changes_no_type():
    graph, x, twin, y = inputs([2], [2], [3])
    moved = graph.add(ops.ReLU(x))
    graph.add(ops.EltwiseAdd(moved, y))
    assert [origin.node for origin in RULES.check(graph)[0].origins] == [x, y]
    moved.input = twin
    assert [origin.node for origin in RULES.check(graph)[0].origins] == [twin, y]


def test_a_dim_that_the_faulty_node_brings_itself():
    graph, x = inputs([2, 3])
    push = graph.output("y", x, float32, [2, 5])
    [error] = RULES.check(graph)
    assert [(origin.dim, origin.node) for origin in error.origins] == [(3, x), (5, push)]


def test_dims_are_traced_through_shape_chains():
    graph, x, like = inputs([8, 8, 8], [2, 8])
    size = graph.add(ops.Gather(graph.add(ops.Shape(like)), constant(graph, [1])))
    rest = constant(graph, [4, -1])
    y = graph.add(ops.Reshape(x, graph.add(ops.TensorConcat((size, rest)))))
    first, second, third = explained(y).origins
    assert places([first, second]) == [(like, "axis", 1), (rest, "element", 0)]
    names = [type(node).__name__ for node in first.through]
    assert names == ["Shape", "Gather", "TensorConcat", "Reshape"]
    assert (third.dim, third.kind, third.node) == (16, "computed", y)
    assert loco.explain(y.shape).origins[-1].place == (rest, "element", 1)


def test_what_cancels_is_no_source():
    graph, x = inputs(["b", "s", 768])
    sizes = graph.add(ops.Gather(graph.add(ops.Shape(x)), constant(graph, [0, 1])))
    heads = constant(graph, [12, -1])
    y = graph.add(ops.Reshape(x, graph.add(ops.TensorConcat((sizes, heads)))))
    assert places(explained(y).origins[3].sources) == [(x, "axis", 2), (heads, "element", 0)]


def test_broadcasting_is_traced_past_ones():
    graph, x, y = inputs([1, "n", "k"], [5, 1, "m"])
    first, second, third = explained(graph.add(ops.EltwiseAdd(x, y))).origins
    assert places([first, second]) == [(y, "axis", 0), (x, "axis", 1)]
    assert places(third.sources) == [(x, "axis", 2), (y, "axis", 2)]


def test_a_size_that_depends_on_data_names_its_node():
    graph, x = inputs(["n"])
    unique = graph.add(toy.Unique(x, name="kept"))
    explanation = explained(graph.add(toy.Relu(unique)))
    assert [(origin.kind, origin.node) for origin in explanation.origins] == [("unknown", unique)]
    assert "Unique 'kept'" in str(explanation)
    assert "at most n" in str(explanation)


def test_a_lost_shape_names_the_node_and_the_cause():
    graph, x, shapeless, odd = inputs(["n", 1], None, [3, 3])
    squeezed, failed = graph.add(toy.Squeeze(x)), graph.add(toy.Concat((x, odd)))
    for source, cause in [
        (squeezed, "float32[n, 1]"),
        (shapeless, "no declared"),
        (failed, "differ"),
    ]:
        explanation = explained(graph.add(toy.Add(x, graph.add(toy.Relu(source)))))
        assert explanation.lost_at is source
        assert cause in explanation.reason
    loco.apply().to(graph)
    assert "no rule" in str(loco.explain(squeezed))


def test_dims_are_traced_into_and_out_of_regions():
    graph, x = inputs(["n", 3])
    branches = [toy.region(1, lambda g, x: [g.add(toy.Concat((x, x)))]) for _ in range(2)]
    picked = graph.add(toy.If(graph.input("flag", loco.bool_, []), (x,), *branches))
    rows, columns = explained(picked).origins
    assert rows.node is branches[0].nodes[1]
    assert places([*rows.sources, columns]) == [(x, "axis", 0), (x, "axis", 1)]


def test_a_long_chain_gets_a_short_answer():
    graph, x, piece = inputs(["n", 3], ["m", 3])
    y = x
    for _ in range(2000):
        y = graph.add(toy.Relu(graph.add(toy.Concat((y, piece)))))
    text = str(explained(y))
    assert len(text.splitlines()) < 20
    assert "n is axis 0 of input 'x0'" in text
    assert "3995 more" in text


def test_a_stale_value_is_not_explained():
    _, x = inputs(["n"])
    explained(x)
    x.shape = [2]
    with pytest.raises(loco.Declined, match="run apply"):
        loco.explain(x)


@given(testing.graphs(min_size=1))
def test_each_origin_holds_the_traced_size_in_a_real_run(sample):
    RULES.to(sample.graph)
    for push in sample.graph.outputs:
        for origin, size in zip(
            loco.explain(push).origins, sample.arrays[push].shape, strict=False
        ):
            value, part, position = origin.place
            if value in sample.arrays:
                array = sample.arrays[value]
                assert (array.shape if part == "axis" else array.flat)[position] == size
            if origin.kind == "input":
                assert evaluate(origin.node.type.dims[position], sample.sizes) == size
