"""Costs, against counts that are worked out by hand."""

import numpy as np
import pytest
from parsed_models import parsed

import loco
from loco.dialects.onnx import read_model
from loco.profiling import Cost, CostRule, Profile
from loco.symbolic import evaluate, parse_dim

MINE = loco.Dialect("costly")


@loco.op(MINE)
class Mystery(loco.Op):
    x: loco.Value


@loco.op(MINE)
class Priced(Mystery):
    pass


class Costs(CostRule, dialect=MINE):
    def visit_Priced(self, node, analysis):
        return Cost.of_products(7 * analysis.dims(node.x)[0])


MINE.provide(CostRule, Costs())


def profiled(code, *shapes):
    b = loco.Builder()
    b.output(
        "y", code(b, *[b.input(f"x{i}", loco.float32, shape) for i, shape in enumerate(shapes)])
    )
    return Profile(b.graph)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("code", "shapes", "macs"),
    [
        (lambda b, x: x @ ones(4, 5), [["n", "s", 4]], "20*n*s"),
        (lambda b, x: b.conv(x, ones(6, 2, 3), groups=2, padding=1), [["n", 4, "s"]], "36*n*s"),
        (lambda b, x: b.conv_transpose(x, ones(4, 3, 2), stride=2), [["n", 4, "s"]], "24*n*s"),
        (lambda b, q, k: b.attention(q, k, k), [["n", 4, "s", 8], ["n", 2, "t", 8]], "64*n*s*t"),
        (lambda b, x: b.einsum("ij,jk,kl->il", x, ones(4, 5), ones(5, 6)), [["n", 4]], "50*n"),
        (lambda b, x: b.einsum("...j,...j->...", x, x), [["n", "s", 4]], "4*n*s"),
        (lambda b, x: b.lstm(x, ones(12, 5), ones(12, 3))[0], [["s", "n", 5]], "96*n*s"),
        (lambda b, x: b.cond(b.sum(x) > 0, lambda: x @ ones(4, 4), lambda: x), [["n", 4]], "16*n"),
    ],
)
def test_multiply_accumulates(code, shapes, macs):
    profile = profiled(code, *shapes)
    assert (profile.total.macs, profile.uncounted) == (parse_dim(macs), [])


def test_flops_and_parameters():
    profile = profiled(
        lambda b, x: b.relu(x.reshape(-1, 4) @ ones(4, 5) + ones(5)) * 2, ["n", 2, 2]
    )
    assert profile.total.flops == parse_dim("40*n + 3*5*n")
    assert (profile.parameters, profile.parameter_bytes) == (25, 100)


def test_a_loop_counts_each_trip_at_its_own_size():
    model = parsed("""g (float[n, 2] x) => (float[?, 2] y) <bool go = {1}, int64 zero = {0}> {
        dims = Shape(x)  trips = Gather(dims, zero)
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)  t = Transpose(v)  p = MatMul(v, t)  q = MatMul(p, v)
            w = Concat<axis = 0>(q, x) }> }""")
    macs = Profile(read_model(model)).total.macs
    for n in range(6):
        assert evaluate(macs, {"n": n}) == sum(4 * (n * (trip + 1)) ** 2 for trip in range(n))


def test_an_op_without_a_cost_is_named_and_a_rule_gives_it_one():
    profile = profiled(lambda b, x: (b.call(Priced, x), b.call(Mystery, x))[1], ["n"])
    assert profile.total.macs == parse_dim("7*n")
    assert [type(node) for node in profile.uncounted] == [Mystery]
    assert len(profile.unsized) == 2
