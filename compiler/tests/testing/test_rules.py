import numpy as np
import pytest

import loco
from loco import Graph, TensorType, testing
from loco.dialects import canonical
from toy import Add, Concat, Relu, ToyRule, Unique


def rule_with(answer):
    class Rule(ToyRule):
        def visit_Relu(self, node, context):
            return answer(context, context.tensor(node.x))

    return Rule()


def check(*arguments, **options):
    testing.check_rule(*arguments, **{"rule": ToyRule(), "examples": 40, **options})


def test_right_rules_pass():
    check(Add, np.add, testing.shapes(max_rank=2), testing.shapes(max_rank=2))
    check(Unique, np.unique, ["n"])
    check(lambda *xs: Concat(xs), lambda *xs: np.concatenate(xs), ["n", "d"], ["2*n + 1", "e"])
    check(canonical.Reshape, np.reshape, ["n", 4], np.array([-1, 2]), rule=None)
    check(canonical.Shape, lambda x: np.array(x.shape), TensorType(loco.bool_, [2]), rule=None)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda c, x: x.with_dims([x.dims[0] // 2]), "axis 0 is wrong"),
        (lambda c, x: x.with_dims([]), "rank is wrong"),
        (lambda c, x: x.with_dtype(loco.int8), "dtype is wrong"),
        (lambda c, x: x.with_dims([c.fresh(1)]), "axis 0 is wrong"),
        (lambda c, x: x.with_dims([c.fresh(0, x.dims[0] // 2)]), "axis 0 is wrong"),
        (lambda c, x: c.require(x.dims[0] <= 3) or x.with_dims(None), "requires n <= 3|refuses"),
        (lambda c, x: x.with_dims(None), "no shape was ever inferred"),
    ],
)
def test_each_kind_of_wrong_rule_is_caught(answer, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(Relu, lambda x: x[::2], ["n"], rule=rule_with(answer))


def test_a_wrong_kernel_is_caught():
    with pytest.raises(AssertionError, match="kernel of Add"):
        check(Add, np.subtract, ["n"], ["n"])


def test_a_check_without_one_valid_run_fails():
    with pytest.raises(AssertionError, match="refused every input"):
        check(Add, np.add, [2], [3])


@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: setattr(graph.nodes[2], "axis", 1),
        lambda graph: setattr(graph.nodes[2], "parts", graph.inputs[::-1]),
        lambda graph: setattr(graph.nodes[2], "name", "other"),
        lambda graph: graph.reorder(graph.inputs[::-1]),
        lambda graph: graph.declare("n >= 1"),
        lambda graph: graph.remove(graph.nodes[2]),
    ],
)
def test_graphs_that_differ_are_told_apart(edit):
    graph = Graph()
    graph.add(Concat([graph.input(name, loco.float32, ["n"]) for name in "xy"]))
    copy = graph.clone()
    testing.assert_same_graph(graph, copy)
    edit(copy)
    with pytest.raises(AssertionError, match="differ"):
        testing.assert_same_graph(graph, copy)
