"""Encodings, blocked arithmetic, and conversions of types."""

import attrs
import numpy as np
import pytest

import loco
from loco.dialects import canonical as c
from loco.interpreter import run
from loco.layout import transfer
from loco.passes import ConvertTypes, FoldConstants, ToFloat16, ToLayout, standard_passes
from loco.rewrite import Phase
from loco.text import from_text, to_text

RANDOM = np.random.default_rng(0)


@attrs.frozen
class Scaled(loco.Encoding):
    scale: float


def count(graph, op):
    return sum(isinstance(node, op) for node in graph)


def test_an_encoding_flows_through_canonical_ops_and_the_text():
    b = loco.Builder()
    x = b.input("x", loco.int8, ["n", 4], encoding=Scaled(0.5))
    b.output("y", b.concat([x, x]).T[1:])
    b.output("z", b.with_encoding(x, ("sram", 1)) + 1)
    b.output("dims", b.call(c.Shape, x))
    graph = from_text(to_text(b.graph))
    found = [loco.Analysis(graph).tensor(push).encoding for push in graph.outputs]
    assert found == [Scaled(0.5), ("sram", 1), None]
    with pytest.raises(loco.ShapeError, match="encodings differ"):
        x + b.with_encoding(x, Scaled(0.25))


def test_passes_keep_encodings():
    b = loco.Builder()
    x = b.input("x", loco.float32, [2])
    b.output("y", b.with_encoding(x, "sram"))
    b.output("z", x + b.with_encoding(b.asarray(np.zeros(2, np.float32)), "sram"))
    b.output("w", -b.with_encoding(b.asarray(np.ones(2, np.float32)), "sram"))
    Phase(standard_passes(), verify=True).run(b.graph)
    assert {loco.Analysis(b.graph).tensor(push).encoding for push in b.graph.outputs} == {"sram"}


def blocked(code):
    b = loco.Builder()
    x, y = (
        b.call(c.LayoutTransfer, b.input(n, loco.float32, [1, 3, 2, 2]), "NCHW", "NC1HWC0")
        for n in "xy"
    )
    b.output("z", code(b, x, y))
    return b.graph


@pytest.mark.parametrize(
    "code",
    [
        lambda xp, x, y: x + y,
        lambda xp, x, y: xp.maximum(x - y, x * y),
        lambda xp, x, y: xp.maximum(2 * x / 3, -1),
    ],
)
def test_blocked_operands_combine_where_the_padding_stays_zero(code):
    x, y = RANDOM.normal(size=(2, 1, 3, 2, 2)).astype(np.float32)
    wanted = transfer(code(np, x, y), "NCHW", "NC1HWC0")
    np.testing.assert_allclose(run(blocked(code), [x, y])[0], wanted, rtol=1e-6)


@pytest.mark.parametrize(
    "code",
    [
        lambda b, x, y: x / y,
        lambda b, x, y: x + 1,
        lambda b, x, y: x * b.inf,
        lambda b, x, y: x < y,
        lambda b, x, y: b.softplus(x),
    ],
)
def test_other_arithmetic_on_blocks_is_refused(code):
    with pytest.raises(loco.ShapeError, match="blocked layout"):
        blocked(code)


def network():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n", 3, 4, 4])
    first, second = (RANDOM.normal(size=(3, 3, 1, 1)).astype(np.float32) for _ in range(2))
    y = b.gelu(b.relu(b.conv(x, first)) * x)
    b.output("y", b.softmax(b.conv(y, second)) + x[:, :1])
    return b.graph, [RANDOM.normal(size=(2, 3, 4, 4)).astype(np.float32)]


def test_float16_is_cast_to_only_at_the_borders():
    graph, inputs = network()
    [wanted] = run(graph, inputs)
    Phase(
        [ToFloat16(lambda node: not isinstance(node, c.TensorSoftmax)), FoldConstants()],
        verify=True,
    ).run(graph)
    analysis = loco.Analysis(graph)
    assert {analysis.tensor(n).dtype for n in graph if isinstance(n, c.Conv)} == {loco.float16}
    assert count(graph, c.Cast) == 4  # the input, around the softmax, and the output
    np.testing.assert_allclose(run(graph, inputs)[0], wanted, atol=2e-2, strict=True)


def test_a_blocked_layout_is_entered_only_at_the_borders():
    graph, inputs = network()
    [wanted] = run(graph, inputs)
    assert ToLayout("NC1HWC0").run(graph)
    assert count(graph, c.LayoutTransfer) == 3  # the last sum broadcasts, and so stays plain
    np.testing.assert_allclose(run(graph, inputs)[0], wanted, rtol=1e-5, strict=True)


def test_a_conversion_of_ones_own():
    class ToSram(ConvertTypes):
        def convert(self, b, x):
            return b.with_encoding(x, "sram")

        def restore(self, b, x, original):
            return b.with_encoding(x, original.encoding)

    graph, _ = network()
    assert ToSram(lambda node: isinstance(node, c.ReLU | c.EltwiseMul | c.Gelu)).run(graph)
    assert [node.encoding for node in graph if isinstance(node, c.AsEncoding)] == [
        "sram",
        "sram",
        None,
    ]
