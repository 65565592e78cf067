"""Patterns over several nodes."""

import re
from collections.abc import Sequence

import numpy as np
import pytest
from parsed_models import parsed

import loco
from loco import Array, Builder, Var
from loco.dialects import canonical as c
from loco.dialects.onnx import read_model
from loco.interpreter import run
from loco.ir.interfaces import ViewOp
from loco.passes import matches
from loco.rewrite import PatternPass, RewriteError, why_not
from loco.text import to_text


def built(function, *shapes, dtype=loco.float32):
    b = Builder()
    answer = function(b, *[b.input(f"x{i}", dtype, shape) for i, shape in enumerate(shapes)])
    for index, value in enumerate(answer if isinstance(answer, tuple) else [answer]):
        b.output(f"y{index}", value)
    return b.graph


def ops(graph):
    inner = [n for n in graph.nodes if not isinstance(n, loco.Pull | loco.Push | loco.Literal)]
    return sorted(type(node).__name__ for node in inner)


def rewritten(pattern, graph):
    """The ops that are left, once the outputs are seen to be the same."""
    random = np.random.default_rng(0)
    shapes = [[3 if isinstance(d, loco.Expr) else d for d in x.shape] for x in graph.inputs]
    inputs = [
        random.normal(size=s).astype(x.dtype.numpy)
        for s, x in zip(shapes, graph.inputs, strict=True)
    ]
    before = run(graph, inputs)
    PatternPass("Test", [pattern]).run(graph)
    for found, wanted in zip(run(graph, inputs), before, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-2, atol=1e-3)
    return ops(graph)


@matches(lambda b, x: x * b.sigmoid(x * 1.702))
def quick(b: Builder, x: Var) -> Var:
    return b.silu(x, alpha=1.702)


@pytest.mark.parametrize(
    "code",
    [
        lambda b, x, y: x * b.sigmoid(x * 1.702),
        lambda b, x, y: b.sigmoid(1.702 * x) * x,
        lambda b, x, y: x * b.sigmoid(x * 1.7020001),
        lambda b, x, y: x * b.sigmoid(x * np.float32([[1.702]])),
    ],
)
def test_it_matches_in_any_order_and_within_rounding(code):
    assert rewritten(quick, built(code, ["n", 2], ["n", 2])) == ["Silu"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (lambda b, x, y: y * b.sigmoid(x * 1.702), "x0 is not the value that x stands for"),
        (lambda b, x, y: x * b.sigmoid(x * 1.71), "is 1.7.*, not 1.70"),
        (lambda b, x, y: x * b.tanh(x * 1.702), "comes from Tanh, not from Sigmoid"),
        (lambda b, x, y: x * b.sigmoid(x * np.float32([[[1.702]]])), "has more axes than x0"),
        (lambda b, x, y: (x * (s := b.sigmoid(x * 1.702)), s), "is also read by Push 'y1'"),
    ],
)
def test_a_trace_says_why_it_does_not(code, reason):
    graph = built(code, ["n", 2], ["n", 2])
    text = to_text(graph)
    assert re.search(reason, why_not(quick, graph.outputs[0].value))
    assert not PatternPass("Test", [quick]).run(graph)
    assert to_text(graph) == text


def test_a_trace_covers_the_replacement_and_function_patterns():
    @matches(lambda b, x: -x)
    def ranked(b: Builder, x: Var) -> Var | None:
        return x * -1 if x.ndim == 1 else None

    def plain(node: c.Tanh, rewriter):
        raise loco.Declined("not today")

    graph = built(lambda b, x, y, z: (-x, -y, -z, b.tanh(x)), [2], [2, 2], None)
    nodes, count = [push.value for push in graph.outputs], len(graph)
    assert [why_not(ranked, node) for node in nodes[:3]] == [
        None,
        "ranked returned None",
        "ranked declined: the rank is unknown",
    ]
    assert why_not(plain, nodes[3]) == "plain declined: not today"
    assert why_not(plain, nodes[0]).endswith("is no Tanh")
    assert len(graph) == count


def test_the_tolerance_follows_the_dtype_unless_it_is_given():
    def code(b, x):
        return x * b.sigmoid(x * 1.7025)

    loose = matches(lambda b, x: x * b.sigmoid(x * 1.702), tolerance=1e-2)(
        lambda b, x: b.silu(x, alpha=1.702)
    )
    assert "Silu" not in rewritten(quick, built(code, [4]))
    assert rewritten(quick, built(code, [4], dtype=loco.float16)) == ["Silu"]
    assert rewritten(loose, built(code, [4])) == ["Silu"]


def test_a_shared_value_stays_for_its_other_users():
    @matches(lambda b, x: x * b.shared(b.sigmoid(x)))
    def silu(b: Builder, x: Var) -> Var:
        return b.silu(x)

    graph = built(lambda b, x: (x * (s := b.sigmoid(x)), s), [4])
    assert rewritten(silu, graph) == ["Sigmoid", "Silu"]


def test_optional_operands_and_constants_as_python_values():
    seen = []

    @matches(lambda b, x, weights, factor: b.tanh(x @ weights * factor))
    def note(b: Builder, weights: Array, factor: float | None) -> None:
        seen.append((weights.shape, factor))

    weights = np.ones((5, 2), np.float32)
    graph = built(
        lambda b, x: (
            b.tanh(x @ b.asarray(weights).T),
            b.tanh(0.5 * (x @ weights.T)),
            b.tanh(x @ x.T),
        ),
        [3, 2],
    )
    assert not PatternPass("Test", [note]).run(graph)
    assert seen == [((2, 5), None), ((2, 5), 0.5)]


def test_chains_variadic_operands_and_attributes():
    def form(b, parts):
        joined = b.like(c.TensorConcat, parts, axis=lambda axis: axis == 0)
        return b.sum(b.maybe(b.like(ViewOp, joined), repeated=True))

    @matches(form)
    def sums(b: Builder, parts: Sequence[Var]) -> Var:
        first, *others = map(b.sum, parts)
        return sum(others, first)

    def code(axis):
        return lambda b, *xs: b.sum(b.concat(xs, axis=axis).reshape(-1)[None])

    assert set(rewritten(sums, built(code(0), [2, 2], [1, 2], [3, 2]))) == {
        "TensorReduce",
        "EltwiseAdd",
    }
    assert "TensorConcat" in rewritten(sums, built(code(1), [2, 2], [2, 2]))


def test_an_axis_matches_from_either_end():
    @matches(lambda b, x: b.log(b.softmax(x, axis=-1)))
    def log_softmax(b: Builder, x: Var) -> Var:
        return b.log_softmax(x)

    for axis, expected in ((1, ["LogSoftmax"]), (0, ["EltwiseLog", "TensorSoftmax"])):
        graph = built(lambda b, x, axis=axis: b.log(b.softmax(x, axis=axis)), [2, 3])
        assert rewritten(log_softmax, graph) == expected


@matches(lambda b, x, u, v: (x @ u, x @ v))
def siblings(b: Builder, x: Var, u: Var, v: Var) -> list[Var]:
    return b.split(x @ b.concat([u, v], axis=1), [u.shape[1], v.shape[1]], axis=1)


def test_several_results_are_replaced_at_once():
    graph = built(lambda b, x, u, v: (b.tanh(x @ u), x @ v), ["n", 4], [4, 2], [4, 3])
    assert rewritten(siblings, graph) == ["BatchMatMul", "Split", "Tanh", "TensorConcat"]


def test_results_that_depend_on_each_other_are_left():
    graph = built(lambda b, x, u: x @ b.tanh(x @ u), [4, 4], [4, 4])
    assert rewritten(siblings, graph) == ["BatchMatMul", "BatchMatMul", "Tanh"]


def test_it_sees_other_dialects_through_their_expansions():
    model = parsed("""g (float[n] x) => (float[n] y) <float k = {1.702}> {
        a = Mul(k, x)  s = Sigmoid(a)  y = Mul(s, x) }""")
    assert rewritten(quick, read_model(model)) == ["Silu"]


def test_mistakes_in_a_pattern_are_named():
    with pytest.raises(RewriteError, match="takes 'y', which a form lacks"):
        PatternPass("Test", [matches(lambda b, x: -x)(lambda b, y: y)])
    with pytest.raises(RewriteError, match="Conv has no attribute 'strides'"):
        PatternPass("Test", [matches(lambda b, x: b.like(c.Conv, x, strides=1))(lambda b, x: x)])
    wrong = matches(lambda b, x: -x)(lambda b, x: x[:1])
    with pytest.raises(RewriteError, match="type of a result would change"):
        PatternPass("Test", [wrong]).run(built(lambda b, x: -x, [4]))
