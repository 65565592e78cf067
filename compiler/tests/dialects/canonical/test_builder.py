"""The builder, with numpy as its oracle."""

import numpy as np
import pytest
from array_functions import Function
from hypothesis import given, settings
from hypothesis import strategies as st

import loco
from loco import testing
from loco.dialects import canonical as c
from loco.interpreter import run
from loco.rewrite import PatternPass

SIZES = [{"a": 3, "b": 3, "c": 2}, {"a": 4, "b": 4, "c": 5}, {"a": 1, "b": 2, "c": 1}]


@settings(max_examples=settings().max_examples * 3)
@given(st.randoms(use_true_random=True))
def test_a_random_array_function_agrees_with_numpy(random):
    function, b = Function(random), loco.Builder()
    inputs = [b.input(f"x{i}", dtype, dims) for i, (dtype, dims) in enumerate(function.inputs)]
    for index, result in enumerate(function(b, inputs)):
        b.output(f"y{index}", result)
    assert loco.verify(b.graph, [c.CANONICAL]) == []
    loco.apply(*loco.provided_rules(), assume=False).to(b.graph)
    for sizes in (*SIZES, {"a": 0, "b": 0, "c": 3}):
        arrays = function.arrays(sizes)
        try:
            expected = function(np, arrays)
        except (IndexError, ValueError):
            continue
        for found, wanted in zip(run(b.graph, arrays), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)
        testing.assert_sound(b.graph, sizes, dict(zip(b.graph.outputs, expected, strict=True)))


def test_a_value_shows_its_type_and_a_dim_is_a_size():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["batch", "seq", 64])
    batch, seq, _ = x.shape
    heads = b.reshape(x @ np.ones((64, 64), np.float32) + 1, (batch * 4, seq, 16))
    assert repr(b.softmax(heads, axis=-1)[:, -1].named("y")) == "<y: float32[4*batch, 16]>"


def test_a_mistake_raises_on_its_own_line_and_adds_nothing():
    b = loco.Builder()
    x, w = b.input("x", loco.float32, ["n", 3]), b.input("w", loco.float32, [4, 5])
    with pytest.raises(loco.ShapeError, match="contracted dims differ: 3 and 4") as caught:
        _ = x @ w
    assert caught.value.location.line == caught.tb.tb_lineno
    assert [origin.node.name for origin in caught.value.origins] == ["x", "w"]
    assert len(b.graph) == 2


def test_a_symbol_is_solved_from_the_formula_that_holds_it():
    b = loco.Builder()
    b.input("x", loco.float32, ["2*h + 1"])
    b.output("y", b.asarray(loco.Symbol("h") * 10))
    assert run(b.graph, [np.zeros(7, np.float32)])[0] == 30
    with pytest.raises(loco.Declined, match="no value at hand has the size w"):
        b.zeros(loco.Symbol("w"))


def test_branches_capture_values_and_sizes():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n"])
    [n], doubled = x.shape, x * 2
    b.output("y", b.cond(n > 2, lambda: doubled[: n - 2], lambda: b.concat([x, doubled]) / n))
    assert run(b.graph, [[1, 2, 3]])[0].tolist() == [2]
    assert run(b.graph, [[2, 4]])[0].tolist() == [1, 2, 2, 4]


def test_a_loop_sees_the_sizes_of_each_trip():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n"])

    def grow(state):
        i, seen = state
        return i + 1, b.concat([seen, (x[i] * seen.shape[0])[None]])

    _, seen = b.while_loop(lambda state: state[0] < x.shape[0], grow, (0, x[:1]))
    b.output("y", seen)
    assert run(b.graph, [[5, 6, 7]])[0].tolist() == [5, 5, 12, 21]


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_a_scan_stacks_what_each_trip_gives(rows):
    b = loco.Builder()
    x, scale = b.input("x", loco.float64, ["t", "d"]), b.input("scale", loco.float64, [])
    total, sums = b.scan(lambda s, row: (s + row, (s + row) * scale), b.zeros(x.shape[1]), x)
    assert (str(total.type), str(sums.type)) == ("float64[d]", "float64[t, d]")
    b.output("sums", sums)
    data = np.arange(rows * 2.0).reshape(rows, 2)
    np.testing.assert_array_equal(run(b.graph, [data, 3])[0], data.cumsum(0) * 3, strict=True)


def test_a_value_cannot_leave_its_branch():
    b, leaked = loco.Builder(), []
    x = b.input("x", loco.float32, [])
    b.cond(x > 0, lambda: leaked.append(-x) or x, lambda: x)
    with pytest.raises(loco.GraphError, match="used outside"):
        _ = leaked[0] + 1
    with pytest.raises(TypeError, match="cond"):
        bool(x > 0)


def test_it_goes_on_from_an_existing_graph():
    graph = loco.Graph()
    x = graph.add(c.EltwiseNeg(graph.input("x", loco.float32, ["n"])))
    b = loco.Builder(graph)
    b.output("y", b[x] + b.arange(b[x].shape[0], dtype=loco.float32))
    assert run(graph, [[1, 1]])[0].tolist() == [-1, 0]


def test_a_rewriter_offers_it():
    def by_rows(node: c.Tanh, rewriter):
        b = rewriter.builder
        x = b[node.input]
        return b.reshape(2 * b.sigmoid(2 * b.reshape(x, (x.size,))) - 1, x.shape)

    b = loco.Builder()
    b.output("y", b.tanh(b.tanh(b.input("x", loco.float32, ["n", "m"]))))
    assert PatternPass("ByRows", [by_rows]).run(b.graph)
    x = np.float32([[0.5, -1], [2, 0]])
    np.testing.assert_allclose(run(b.graph, [x])[0], np.tanh(np.tanh(x)), atol=1e-6)
    assert not any(isinstance(node, c.Tanh) for node in b.graph)


def test_indices_from_a_range_must_lie_in_the_table():
    b = loco.Builder()
    table, x = b.input("table", loco.float32, [512, 8]), b.input("x", loco.float32, ["seq"])
    b.output("y", table[b.arange(x.shape[0]) + 2])
    assert [str(item.condition) for item in loco.Analysis(b.graph).conditions()] == ["seq <= 510"]
