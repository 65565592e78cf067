import pickle
import weakref

import numpy as np
import pytest

import loco
from building import Builder, floats, ints, region
from loco.dialects import canonical as c
from loco.interpreter import RunError, evaluate, run

OUTSIDE = loco.Dialect("outside")


@loco.op(OUTSIDE)
class Softplus(c.Unary):
    kernel = loco.kernels.Elementwise(lambda x: np.log1p(np.exp(x)))


@loco.op(OUTSIDE)
class Call(loco.Op):
    """Has a kernel but no rule."""

    x: loco.Value
    function: object

    def compute(self, run):
        return self.function(run[self.x])


@loco.op(OUTSIDE)
class Opaque(loco.Op):
    x: loco.Value


class CallKeepsItsType(loco.ShapeInferenceRule, dialect=OUTSIDE):
    def visit_Call(self, node, context):
        return context.tensor(node.x)


def cache_graph():
    graph = loco.Graph()
    past = graph.input("past", loco.float32, ["batch", "past_len"])
    new = graph.input("new", loco.float32, ["batch", "2*half"])
    graph.output("cache", graph.add(c.TensorConcat([past, new], 1)))
    return graph


def test_inputs_by_name_node_or_position():
    graph = cache_graph()
    past, new = np.zeros((1, 0), np.float32), np.array([[1, 2]], ">f4")
    for inputs in (
        {"new": new, "past": past},
        {graph.inputs[0]: [[]], "new": [[1, 2]]},
        [past, new],
    ):
        [cache] = run(graph, inputs)
        assert (cache.tolist(), cache.dtype) == ([[1, 2]], np.float32)


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"past": floats(1, 1)}, "missing: new"),
        ({"old": floats(1, 1)}, "no input 'old'; it has past, new"),
        ([floats(1, 1)], "2 inputs, but 1"),
        (floats(2, 1, 2), "a dict or a list"),
        (
            [floats(1), floats(1, 2)],
            r"'past' must be float32\[batch, past_len\], but it is float32\[1\]",
        ),
        ([np.zeros((1, 1)), floats(1, 2)], "but it is float64"),
        ([[["a"]], floats(1, 2)], "but it is string"),
        ([[[1], [1, 2]], floats(1, 2)], "input 'past'"),
        ([floats(1, 1), floats(3, 2)], r"'new' .* \(batch = 1\)"),
        ([floats(1, 1), floats(1, 3)], "'new' must be"),
    ],
)
def test_bad_inputs_are_named(inputs, reason):
    with pytest.raises(RunError, match=reason):
        run(cache_graph(), inputs)


@pytest.mark.parametrize("data", [[1.5], [300]])
def test_a_list_is_never_truncated(data):
    b = Builder()
    b.Push(b.input(1, dtype=loco.int8))
    with pytest.raises(RunError, match="input 'x0'"):
        run(b.graph, [data])


def test_conditions_are_checked():
    b = Builder()
    b.Push(b.Split(b.input("n"), 2, name="halves").results[0])
    b.graph.declare("n <= 10")
    with pytest.raises(RunError, match=r"'halves' requires n % 2 == 0.*\(n = 3\)"):
        run(b.graph, [floats(3)])
    with pytest.raises(RunError, match="declares n <= 10"):
        run(b.graph, [floats(12)])


def test_assumptions_do_not_limit_a_run():
    b = Builder()
    total = b.EltwiseAdd(b.input("n"), b.input("m"))
    before = b.infer(total)
    assert run(b.graph, [floats(0), floats(1)], [total])[0].shape == (0,)
    assert loco.type_of(total) is before


def test_sizes_that_depend_on_data():
    b = Builder()
    shaped = b.Reshape(b.input(6), b.input("rank", dtype=loco.int64))
    b.graph.output("y", shaped, shape=[2, None])
    assert run(b.graph, [floats(6), ints(2, -1)])[0].shape == (2, 3)
    with pytest.raises(RunError, match="output 'y' must be"):
        run(b.graph, [floats(6), ints(3, 2)])
    with pytest.raises(loco.ShapeError, match="element counts differ") as caught:
        run(b.graph, [floats(6), ints(4)])
    assert caught.value.node is shaped


def test_interior_values_need_only_their_own_inputs():
    b = Builder()
    x = b.input(1)
    inner = b.EltwiseNeg(x)
    b.Push(b.EltwiseAdd(inner, b.input(1)))
    assert [a.tolist() for a in run(b.graph, {x: [2]}, [inner, x, inner])] == [[-2], [2], [-2]]
    with pytest.raises(loco.GraphError, match="not a value of this graph"):
        run(b.graph, {x: [2]}, [Builder().input(1)])


def test_an_edit_shows_in_the_next_run():
    graph, inputs = cache_graph(), [floats(1, 2), floats(1, 2)]
    assert run(graph, inputs)[0].shape == (1, 4)
    copy = pickle.loads(pickle.dumps(graph))
    graph.outputs[0].value.axis = 0
    assert run(graph, inputs)[0].shape == (2, 2)
    assert run(copy, inputs)[0].shape == (1, 4)


def test_values_are_freed_after_their_last_use():
    made, alive = [], []

    def step(x):
        alive.append(sum(reference() is not None for reference in made))
        made.append(weakref.ref(result := x + 1))
        return result

    b = Builder()
    value = b.feed(floats(100))
    for _ in range(6):
        value = b.graph.add(Call(value, step))
    run(b.graph, b.feeds, [value])
    assert alive == [0, 1, 1, 1, 1, 1]


def test_a_long_chain_does_not_recurse():
    b = Builder()
    value = b.feed(np.ones(1))
    for _ in range(3001):
        value = b.EltwiseNeg(value)
    assert b.run(value).tolist() == [-1]


def test_an_outside_op_inherits_its_familys_rule():
    b = Builder()
    result = b.graph.add(Softplus(b.feed(np.zeros(1))))
    assert b.run(result).tolist() == [np.log(2)]


def test_nodes_that_cannot_run_are_named():
    b = Builder()
    x = b.feed(np.arange(300) * 2)
    for node, error, reason in [
        (b.EltwiseDiv(x, x), RunError, "building.py.*divided by zero"),
        (b.graph.add(Opaque(x)), RunError, "Opaque has no kernel"),
        (b.Gather(x, x), loco.ShapeError, "index 598 is out of range"),
        (b.graph.add(Call(x, lambda x: x[999])), loco.RuleError, "Call.* raised IndexError"),
        (b.graph.add(Call(x, np.sum)), loco.RuleError, r"rule gave int64\[300\], but its kernel"),
    ]:
        with pytest.raises(error, match=reason):
            run(b.graph, b.feeds, [node], rules=[CallKeepsItsType()])


def test_evaluate_one_node():
    b = Builder()
    pieces = b.Split(b.input("n", dtype=loco.int64), 2)
    assert [piece.tolist() for piece in evaluate(pieces, [ints(1, 2)])] == [[1], [2]]
    with pytest.raises(loco.ShapeError, match="multiple of 2"):
        evaluate(pieces, [ints(1)])
    feature = b.feature(1, 2, 3, 4)
    decode = b.FeatureDecode(feature, "NHWC")
    [found] = evaluate(decode, [floats(1, 4, 2, 3)], types=[b.infer(feature)])
    assert found.shape == (1, 2, 3, 4)


def test_evaluate_declines():
    b = Builder()
    forever = b.While([np.True_], [], *[region(1, lambda r, x: [x]) for _ in range(2)])
    with pytest.raises(loco.Declined):
        evaluate(forever, [np.array(True)])
    with pytest.raises(loco.Declined, match="by zero"):
        evaluate(b.EltwiseFloorMod(ints(1), ints(0)), [ints(1), ints(0)])
