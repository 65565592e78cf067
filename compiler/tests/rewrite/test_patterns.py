import numpy as np
import pytest

import loco
from loco.rewrite import PatternPass, RewriteError, Rewriter
from toy import Add, Concat, Const, Halves, If, Relu, Squeeze, ToyRule, Unique, infer, region
from toy import dims as dims_of


def run(graph, *patterns):
    return PatternPass("test", patterns).run(graph, ToyRule())


def kinds(graph):
    return [type(node).__name__ for node in graph.nodes]


def start(shape=("n", 4)):
    graph = loco.Graph()
    return graph, graph.input("x", loco.float32, shape)


def skip_second_relu(node: Relu, rewriter: Rewriter):
    return node.x if type(node) is type(node.x) is Relu else None


def relu_to_add(node: Relu, rewriter):
    return rewriter.add(Add(node.x, node.x))


def test_a_long_chain_collapses():
    graph, value = start()
    for _ in range(3000):
        value = graph.add(Relu(value))
    graph.output("y", value)
    assert run(graph, skip_second_relu)
    assert kinds(graph) == ["Pull", "Relu", "Push"]
    assert not run(graph, skip_second_relu)


def test_a_replacement_keeps_the_name_and_location():
    graph, x = start()
    place = loco.Location("model.py", 7)
    out = graph.output("y", graph.add(Relu(x, name="act", location=place)))
    run(graph, relu_to_add)
    assert (type(out.value), out.value.name, out.value.location) == (Add, "act", place)


def test_new_nodes_are_matched_in_turn():
    def add_to_operand(node: Add | Concat, rewriter):
        return node.operands[0]

    graph, x = start()
    graph.output("y", graph.add(Relu(x)))
    run(graph, relu_to_add, add_to_operand)
    assert kinds(graph) == ["Pull", "Push"]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda x: Concat((x, x), 1), "dims differ: 4 and 8"),
        (lambda x: Concat((x, x), 0), r"dims differ: n and 2\*n"),
        (lambda x: Const(loco.Tensor([[1]])), "dtypes differ"),
        (lambda x: Const(loco.Tensor([1], loco.float32)), "ranks differ"),
        (lambda x: Concat((x, x), 5), "inconsistent"),
    ],
)
def test_a_change_of_type_is_refused(make, reason):
    def wrong(node: Relu, rewriter):
        return rewriter.add(make(node.x))

    graph, x = start()
    graph.output("y", graph.add(Relu(x)))
    before = graph.nodes
    with pytest.raises(RewriteError, match=f"Relu.*wrong failed.*{reason}"):
        run(graph, wrong)
    assert graph.nodes == before


def test_a_data_dependent_size_keeps_its_symbol():
    def rebuild(node: Unique, rewriter):
        return None if node.x.name == "again" else rewriter.add(Unique(again(node.x, rewriter)))

    def again(x, rewriter):
        return rewriter.add(Add(x, x, name="again"))

    def check(node: Concat, rewriter):
        seen.append(rewriter.dims(node.parts[0])[0] * 2 == rewriter.dims(node)[0])

    graph, x = start()
    unique, seen = graph.add(Unique(x)), []
    graph.output("y", graph.add(Concat((unique, unique))))
    assert run(graph, rebuild, check)
    assert seen == [True]


def test_declining_removes_what_was_added():
    def hesitant(node: Relu, rewriter):
        return rewriter.dims(rewriter.add(Add(node.x, node.x)))

    graph, x = start(None)
    graph.output("y", graph.add(Relu(x)))
    assert not run(graph, hesitant)
    assert kinds(graph) == ["Pull", "Relu", "Push"]


def test_only_an_unused_result_may_go_without_replacement():
    def first_half(node: Halves, rewriter):
        return [rewriter.add(Const(loco.Tensor(np.zeros(2, "f")))), None]

    for index in (0, 1):
        graph, x = start([4])
        graph.output("y", graph.add(Halves(x)).results[index])
        if index:
            with pytest.raises(RewriteError, match="result 1 is in use"):
                run(graph, first_half)
        else:
            assert run(graph, first_half)
            assert kinds(graph) == ["Pull", "Const", "Push"]


def test_patterns_reach_regions_and_see_their_types():
    def on_four_columns(node: Relu, rewriter):
        return relu_to_add(node, rewriter) if rewriter.dims(node.x)[1] == 4 else None

    graph, x = start()
    branches = [region(1, lambda g, v: [g.add(Relu(v))]) for _ in range(2)]
    graph.output("y", graph.add(If(graph.input("c", loco.bool_, []), (x,), *branches)))
    assert run(graph, on_four_columns)
    assert [kinds(branch) for branch in branches] == [["Pull", "Add", "Push"]] * 2


def test_a_fact_outlives_the_node_that_stated_it():
    def first_part(node: Halves, rewriter):
        return [node.bias, None]

    def ask(node: Relu, rewriter):
        answers.append(rewriter.proves(loco.symbolic.equal(rewriter.dims(node)[0] % 2, 0)))

    graph, x = start(["n"])
    half, answers = graph.input("half", loco.float32, ["n // 2"]), []
    graph.output("y", graph.add(Halves(x, half)).results[0])
    graph.output("z", graph.add(Relu(x)))
    run(graph, first_part, ask)
    assert answers == [True]
    assert [str(condition) for condition in graph.declared] == ["n % 2 == 0"]


def test_a_condition_that_is_stated_again_is_not_declared():
    def swap(node: Concat, rewriter):
        return rewriter.add(Concat(node.parts[::-1], 1)) if node.parts[0] is x else None

    graph, x = start()
    out = graph.output("y", graph.add(Concat((x, graph.input("w", loco.float32, ["m", 4])), 1)))
    assert run(graph, swap)
    infer(graph)
    assert (graph.declared, dims_of(out)) == ((), ["n", "8"])


def test_nothing_is_assumed():
    def ask(node: Squeeze, rewriter):
        answers.append(rewriter.builder.reasoner.assume(rewriter.dims(node.x)[0] >= 1))

    graph, x = start()
    answers = []
    graph.output("y", graph.add(Squeeze(x)))
    run(graph, ask)
    assert answers == [False]


def test_a_pattern_that_never_settles_is_named():
    def forever(node: Relu, rewriter):
        return rewriter.add(Relu(node.x))

    graph, x = start()
    graph.output("y", graph.add(Relu(x)))
    with pytest.raises(RewriteError, match="test never settles: forever"):
        run(graph, forever)


def test_faulty_patterns_are_explained():
    def crashes(node: Concat, rewriter):
        return node.parts[5]

    def edits(node: Concat, rewriter):
        node.axis = 1

    def chatty(node: Concat, rewriter):
        return True

    for pattern, reason in ((crashes, "IndexError"), (edits, "not edit"), (chatty, "True")):
        graph, x = start()
        graph.output("y", graph.add(Concat((x,))))
        with pytest.raises(RewriteError, match=f"{pattern.__name__} failed.*{reason}"):
            run(graph, pattern)
    with pytest.raises(RewriteError, match="annotated with an op"):
        PatternPass("test", [lambda node, rewriter: None])


@pytest.mark.parametrize("width", [3, 300])
def test_every_operand_of_a_wide_node_is_replaced_twice(width):
    def add_to_squeeze(node: Add, rewriter):
        return rewriter.add(Squeeze(node.x))

    def plain_relu(node: Relu, rewriter):
        return relu_to_add(node, rewriter) if type(node) is Relu else None

    graph = loco.Graph()
    inputs = [graph.input(f"x{i}", loco.float32, [2]) for i in range(width)]
    parts = [graph.add(Relu(x)) for x in inputs]
    joined = [graph.add(Concat(order)) for order in (parts, parts[::-1])]
    graph.output("y", graph.add(Concat(joined)))
    run(graph, plain_relu, add_to_squeeze)
    assert [part.x for part in joined[0].parts] == inputs
    assert joined[1].parts == joined[0].parts[::-1]
    assert kinds(graph).count("Squeeze") == width == len(graph) - width - 4
