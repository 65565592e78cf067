import itertools

import pytest

import loco
from loco import Graph, ShapeError, Tensor, TensorType, float32
from toy import (
    TOY,
    Add,
    Concat,
    Const,
    Halves,
    If,
    Less,
    Relu,
    Size,
    Squeeze,
    ToyRule,
    Unique,
    While,
    dims,
    infer,
    region,
)


def inputs(*shapes):
    graph = Graph()
    return graph, *[graph.input(f"x{i}", float32, shape) for i, shape in enumerate(shapes)]


def contract(graph):
    return [(c.kind, str(c.condition)) for c in loco.conditions(graph)]


def test_a_requirement_simplifies_both_sides_everywhere():
    graph, x, y = inputs(["a", "n"], ["b", "m"])
    earlier = graph.add(Relu(y))
    joined = graph.add(Concat((x, y), axis=1))
    assert infer(graph)
    assert (dims(earlier), dims(joined)) == (["a", "m"], ["a", "m + n"])
    assert contract(graph) == [("requires", "a == b")]
    assert loco.conditions(graph)[0].node is joined
    assert not infer(graph)


def test_a_later_fact_lets_an_earlier_rule_find_the_rank():
    graph, x, y = inputs(["n", 1], [5, 1])
    twins = [graph.add(Relu(graph.add(Squeeze(x)))) for _ in range(2)]
    graph.add(Concat((x, y), axis=1))
    infer(graph)
    assert [dims(twin) for twin in twins] == [["5"], ["5"]]


def test_each_data_dependent_size_has_its_own_symbol():
    graph, x = inputs(["n"])
    first, second = graph.add(Unique(x)), graph.add(Unique(x))
    twice = graph.add(Concat((first, first)))
    infer(graph)
    assert dims(first) != dims(second)
    assert dims(twice) == [f"2*{dims(first)[0]}"]


def test_implied_conditions_are_dropped():
    graph, x = inputs(["h"])
    for _ in range(3):
        x = graph.add(Halves(x)).results[0]
    infer(graph)
    assert (dims(x), contract(graph)) == (["h//8"], [("requires", "h % 8 == 0")])


def test_broadcasting_assumes_only_if_allowed():
    graph, x, y = inputs(["n"], ["m"])
    total = graph.add(Add(x, y))
    infer(graph)
    assert dims(total) == ["max(m, n)"]
    infer(graph, assume=False)
    assert [kind for kind, _ in contract(graph)] == ["requires"]
    for n, m, size in [(0, 1, 0), (1, 0, 0), (3, 1, 3), (2, 2, 2)]:
        assert eval(dims(total)[0], {"n": n, "m": m}) == size


def test_independent_errors_are_collected_without_noise():
    graph, x, y = inputs([2, 3], [4, 5])
    bad = [graph.add(Concat((x, y))), graph.add(Add(x, y))]
    graph.add(Add(graph.add(Relu(bad[0])), x))
    errors = loco.apply(ToyRule()).check(graph)
    assert [(e.node, e.clash) for e in errors] == [(bad[0], (3, 5)), (bad[1], (2, 4))]
    assert str(errors[0]).startswith(__file__)
    assert dims(x) == ["2", "3"]


def test_an_op_without_a_rule_has_unknown_results():
    graph, x = inputs(["n"])
    after = graph.add(Relu(x))
    loco.apply().to(graph)
    assert not loco.shape_known(after)
    assert not loco.dtype_known(after)
    with pytest.raises(loco.LocoError, match="could not be inferred"):
        loco.shape_get(after)


def test_a_crashing_rule_is_named():
    class Broken(ToyRule):
        def visit_Relu(self, node, context):
            return context.dims(node.x)[7]

    graph, x = inputs(["n"])
    graph.add(Relu(x, name="act"))
    with pytest.raises(loco.RuleError, match=r"Relu 'act': Broken\.visit_Relu raised IndexError"):
        loco.apply(Broken()).to(graph)


def test_a_rule_that_never_settles_is_stopped_and_named():
    counter = itertools.count(1)

    class Restless(loco.ShapeInferenceRule, dialect=TOY):
        def visit_Relu(self, node, context):
            context.require(context.dims(node.x)[0] >= next(counter))
            return TensorType(float32, None)

    graph, x = inputs(["n"])
    graph.add(Relu(x))
    with pytest.raises(loco.RuleError, match="Restless never settles"):
        loco.apply(Restless()).to(graph)


def test_an_edit_hides_stale_shapes_and_reruns_only_what_it_reaches():
    seen = []

    class Counting(ToyRule):
        def visit_Concat(self, node, context):
            seen.append(node)
            return super().visit_Concat(node, context)

    graph, x, y = inputs(["a", 2], ["b", 2])
    first = graph.add(Concat((x, y), axis=1))
    last = graph.add(Concat((first, first)))
    loco.apply(Counting()).to(graph)
    seen.clear()
    last.axis = 1
    assert (loco.shape_known(first), loco.shape_known(last)) == (True, False)
    assert loco.apply(Counting()).to(graph)
    assert (set(seen), dims(last)) == ({last}, ["a", "8"])
    first.axis = 0
    assert (loco.shape_known(y), contract(graph)) == (False, [])
    loco.apply(Counting()).to(graph)
    assert (dims(y), dims(last)) == (["b", "2"], ["a + b", "4"])


def test_branches_join_and_their_facts_do_not_escape():
    graph, x, y = inputs(["a", 2], ["b", 2])
    flag = graph.input("flag", loco.bool_, [])
    wide = region(2, lambda g, x, y: [g.add(Concat((x, y), axis=1))])
    picked = graph.add(If(flag, (x, y), wide, region(2, lambda g, x, y: [x])))
    infer(graph)
    assert (dims(picked)[0], dims(y), contract(graph)) == ("a", ["b", "2"], [])
    assert dims(wide.outputs[0]) == ["a", "4"]


def test_a_branch_that_cannot_run_is_no_error_but_two_are():
    def broken():
        return region(2, lambda g, x, y: [g.add(Add(x, y))])

    graph, x, y = inputs([2], [3])
    flag = graph.input("flag", loco.bool_, [])
    picked = graph.add(If(flag, (x, y), broken(), region(2, lambda g, x, y: [y])))
    infer(graph)
    assert dims(picked) == ["3"]
    picked.else_branch = broken()
    with pytest.raises(ShapeError, match="inside If"):
        infer(graph)


@pytest.mark.parametrize(("doubles", "size"), [(False, "n*s + s"), (True, "unk")])
def test_a_counted_loop_gets_a_closed_form_if_it_grows_by_a_fixed_step(doubles, size):
    def body(g, i, acc, n, seed):
        one = g.add(Const(Tensor(1)))
        return [g.add(Add(i, one)), g.add(Concat((acc, acc if doubles else seed)))]

    graph, steps, seed = inputs(["n"], ["s", 3])
    test = region(4, lambda g, i, acc, n, seed: [g.add(Less(i, n))])
    start, count = graph.add(Const(Tensor(0))), graph.add(Size(steps))
    loop = graph.add(While((start, seed), (count, seed), test, region(4, body)))
    infer(graph)
    rows, columns = dims(loop.results[1])
    assert (rows.rstrip("0123456789"), columns) == (size, "3")


def test_a_requirement_holds_also_in_runs_that_break_an_assumption():
    graph, x, y, z = inputs(["n"], ["m"], [4])
    total = graph.add(Add(x, y))
    graph.add(Add(graph.add(Concat((total, z))), graph.input("w", float32, ["k"])))
    infer(graph)
    required = [text for kind, text in contract(graph) if kind == "requires"]
    for sizes in ({"n": 0, "m": 1, "k": 4}, {"n": 1, "m": 0, "k": 4}, {"n": 3, "m": 1, "k": 7}):
        assert all(eval(text, sizes) for text in required)
    assert not all(eval(text, {"n": 3, "m": 1, "k": 4}) for text in required)
