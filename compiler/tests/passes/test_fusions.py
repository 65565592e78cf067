"""The shipped patterns. numpy, on the code that was matched, is the oracle."""

import math

import numpy as np
import pytest

import loco
from loco.dialects import canonical as c
from loco.interpreter import run
from loco.passes import FoldIntoWeights, RaiseComposites, lower

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def checked(step, code, *inputs, prepare=lambda graph: None):
    """The ops that a pass leaves, once the outputs are seen to be the same."""
    b = loco.Builder()
    values = [b.input(f"x{i}", x.dtype, ["n", *x.shape[1:]]) for i, x in enumerate(inputs)]
    b.output("y", code(b, *values))
    [wanted] = run(b.graph, inputs)
    prepare(b.graph)
    step.run(b.graph)
    np.testing.assert_allclose(run(b.graph, inputs)[0], wanted, rtol=1e-4, atol=1e-5)
    return [
        type(n).__name__ for n in b.graph if not isinstance(n, loco.Pull | loco.Push | loco.Literal)
    ]


def mean(b, x, axis=-1):
    return b.mean(x, axis=axis, keepdims=True)


def layer_norm(b, x, axis=-1, second=None):
    centred = x - mean(b, x, axis)
    return centred / b.sqrt(mean(b, centred**2, axis if second is None else second) + 1e-5)


SCALE, BIAS, SLOPE = floats(4), floats(4), math.sqrt(2 / math.pi)
DECOMPOSED = [
    ("Gelu", lambda b, x: x * (b.erf(x / math.sqrt(2)) + 1) * 0.5),
    ("Gelu", lambda b, x: 0.5 * x * (1 + b.tanh(SLOPE * (x + 0.044715 * x**3)))),
    ("Silu", lambda b, x: b.sigmoid(x) * x),
    ("Silu", lambda b, x: x / (1 + b.exp(-x))),
    ("HardSwish", lambda b, x: x * b.clip(x + 3, 0, 6) / 6),
    ("LayerNorm", lambda b, x: layer_norm(b, x) * SCALE + BIAS),
    ("LayerNorm", lambda b, x: layer_norm(b, x, (1, 2))),
    ("RMSNorm", lambda b, x: SCALE * (x * (1 / b.sqrt(mean(b, x**2) + 1e-6)))),
]


@pytest.mark.parametrize(("op", "code"), DECOMPOSED)
def test_decomposed_layers_are_raised(op, code):
    assert checked(RaiseComposites(), code, floats(2, 3, 4)) == [op]


@pytest.mark.parametrize(
    ("op", "code"),
    [
        (c.Gelu, lambda b, x: b.gelu(x)),
        (c.Gelu, lambda b, x: b.gelu(x, approximate=True)),
        (c.Silu, lambda b, x: b.silu(x, alpha=1.5)),
        (c.Mish, lambda b, x: b.mish(x)),
        (c.LayerNorm, lambda b, x: b.layer_norm(x, SCALE, BIAS)),
        (c.RMSNorm, lambda b, x: b.rms_norm(x, SCALE)),
        (c.Attention, lambda b, x: b.attention(x, x, x, x[..., :3] > 0)),
    ],
)
def test_raising_undoes_lowering(op, code):
    def expand(graph):
        assert lower(graph, lambda node: not isinstance(node, op))

    assert checked(RaiseComposites(), code, floats(2, 2, 3, 4), prepare=expand)[-1] == op.__name__


@pytest.mark.parametrize(
    "code",
    [
        lambda b, x: layer_norm(b, x, 1),
        lambda b, x: layer_norm(b, x, 2, second=(1, 2)),
        lambda b, x: x * (b.erf(x / 1.5) + 1) * 0.5,
    ],
)
def test_what_only_looks_alike_stays(code):
    assert not {"LayerNorm", "Gelu"} & set(checked(RaiseComposites(), code, floats(2, 3, 4)))


def test_a_residual_is_no_bias():
    ops = checked(RaiseComposites(), lambda b, x: layer_norm(b, x) + x, floats(2, 3, 4))
    assert ops == ["LayerNorm", "EltwiseAdd"]


def folded(b, x, y):
    batch, heads, rows, _ = x.shape
    product = x.reshape(batch * heads, *x.shape[2:]) @ y.reshape(batch * heads, *y.shape[2:])
    return product.reshape(batch, heads, rows, y.shape[3])


LOWEST = float(np.finfo(np.float32).min)


@pytest.mark.parametrize(
    "code",
    [
        lambda b, q, k, v, m: b.softmax(q @ k.mT / 2 + m) @ v,
        lambda b, q, k, v, m: b.softmax(b.where(m > 1, LOWEST, (q * 0.5) @ k.mT)) @ v,
        lambda b, q, k, v, m: b.softmax(b.where(m > 9, q @ k.mT, LOWEST)) @ v,
        lambda b, q, k, v, m: folded(b, b.softmax(folded(b, q * 0.7, k.mT * 0.7) + m), v),
        lambda b, q, k, v, m: b.softmax(q[:, 0] @ k[:, 0].mT) @ v[:, 0],
    ],
)
def test_attention_is_raised(code):
    inputs = floats(2, 3, 5, 4), floats(2, 3, 6, 4), floats(2, 3, 6, 7), floats(2, 1, 5, 6)
    ops = checked(RaiseComposites(), code, *inputs)
    assert "Attention" in ops and not {"TensorSoftmax", "BatchMatMul"} & set(ops)


def test_repeated_heads_are_shared():
    def code(b, q, k):
        return b.attention(q, b.repeat(k, 2, axis=1), b.repeat(-k, 2, axis=1))

    ops = checked(RaiseComposites(), code, floats(2, 6, 5, 4), floats(2, 3, 5, 4))
    assert ops == ["EltwiseNeg", "Attention"]


def batch_norm(b, x):
    count = x.shape[1]
    return b.batch_norm(x, floats(count), abs(floats(count)) + 0.1, floats(count), floats(count))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (lambda b, x: batch_norm(b, b.conv(x, floats(6, 2, 3, 3), groups=2)), ["Conv"]),
        (
            lambda b, x: batch_norm(
                b, b.conv_transpose(x, floats(4, 3, 2, 2), floats(6), groups=2)
            ),
            ["ConvTranspose"],
        ),
        (lambda b, x: (b.conv(x, floats(3, 4, 1, 1)) - floats(3, 1, 1)) / 4 + 1, ["Conv"]),
        (
            lambda b, x: b.conv(
                b.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)]), floats(3, 4, 3, 3), padding=1
            ),
            ["Conv"],
        ),
        (
            lambda b, x: batch_norm(b, x[:, 0, 0] @ floats(5, 3) + floats(3)),
            ["Gather", "Gather", "BatchMatMul", "EltwiseAdd"],
        ),
        (lambda b, x: x @ floats(5, 3) * floats(3), ["BatchMatMul"]),
        # Along another axis, with a filler, or past what the dtype holds, nothing folds.
        (lambda b, x: b.conv(x, floats(5, 4, 1, 1)) * floats(5), ["Conv", "EltwiseMul"]),
        (
            lambda b, x: b.conv(
                b.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1), floats(3, 4, 3, 3)
            ),
            ["Pad", "Conv"],
        ),
        (
            lambda b, x: (x * 1e-30) @ np.full((5, 3), 1e30, np.float32) * 1e30,
            ["EltwiseMul", "BatchMatMul", "EltwiseMul"],
        ),
    ],
)
def test_steps_fold_into_weights(code, expected):
    assert checked(FoldIntoWeights(), code, floats(2, 4, 5, 5)) == expected


def test_a_large_weight_with_another_user_is_not_copied():
    def code(b, x):
        weights = b.asarray(floats(40, 40))
        return (x @ weights * 2) + x @ weights

    assert "EltwiseMul" in checked(FoldIntoWeights(), code, floats(2, 40))
