"""Activations and norms against their definitions in numpy."""

import math

import numpy as np
import pytest

import loco
from loco.dialects.canonical.builder import Builder
from loco.interpreter import run

RNG = np.random.default_rng(0)
X = RNG.normal(0, 3, (2, 6, 5))
ROW, CHANNEL = RNG.uniform(1, 2, 5), RNG.uniform(1, 2, 6)
COLUMN = CHANNEL[:, None]


def standard(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def response(x):
    sums = np.stack([(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(6)], 1)
    return x / (1 + sums / 8) ** 0.75


CASES = {
    "gelu": (lambda b, x: b.gelu(x), X * np.vectorize(math.erfc)(-X / 2**0.5) / 2),
    "gelu_tanh": (
        lambda b, x: b.gelu(x, approximate=True),
        X / (1 + np.exp(-((8 / np.pi) ** 0.5) * (X + 0.044715 * X**3))),
    ),
    "silu": (lambda b, x: b.silu(x, alpha=2), X / (1 + np.exp(-2 * X))),
    "leaky_relu": (lambda b, x: b.leaky_relu(x, 0.2), np.maximum(X, X / 5)),
    "elu": (lambda b, x: b.elu(x, 2), np.where(X > 0, X, 2 * np.exp(X) - 2)),
    "selu": (lambda b, x: b.selu(x, 1, 3), 3 * np.where(X > 0, X, np.exp(X) - 1)),
    "softplus": (lambda b, x: b.softplus(x * 100), np.logaddexp(X * 100, 0)),
    "softsign": (lambda b, x: b.softsign(x), X / (1 + abs(X))),
    "mish": (lambda b, x: b.mish(x), X * np.tanh(np.logaddexp(X, 0))),
    "hard_tanh": (lambda b, x: b.hard_tanh(x, 0, 6), X.clip(0, 6)),
    "hard_sigmoid": (lambda b, x: b.hard_sigmoid(x), (X + 3).clip(0, 6) / 6),
    "hard_swish": (lambda b, x: b.hard_swish(x), X * (X + 3).clip(0, 6) / 6),
    "log_softmax": (
        lambda b, x: b.log_softmax(x, axis=1),
        X - np.logaddexp.reduce(X, 1, keepdims=True),
    ),
    "logsumexp": (lambda b, x: b.logsumexp(x * 100, axis=1), np.logaddexp.reduce(X * 100, 1)),
    "layer_norm": (lambda b, x: b.layer_norm(x, ROW, ROW), standard(X, 2) * ROW + ROW),
    "bare_layer_norm": (lambda b, x: b.layer_norm(x, axis=1), standard(X, (1, 2))),
    "rms_norm": (
        lambda b, x: b.rms_norm(x, ROW),
        X * ROW / np.sqrt((X**2).mean(2, keepdims=True) + 1e-5),
    ),
    "group_norm": (
        lambda b, x: b.group_norm(x, CHANNEL, CHANNEL, groups=2),
        standard(X.reshape(2, 2, -1), 2).reshape(X.shape) * COLUMN + COLUMN,
    ),
    "instance_norm": (lambda b, x: b.group_norm(x, groups=None), standard(X, 2)),
    "batch_norm": (
        lambda b, x: b.batch_norm(x, CHANNEL, CHANNEL, CHANNEL, CHANNEL),
        (X - COLUMN) / np.sqrt(COLUMN + 1e-5) * COLUMN + COLUMN,
    ),
    "last_batch_norm": (
        lambda b, x: b.batch_norm(x, ROW, ROW, axis=-1),
        (X - ROW) / np.sqrt(ROW + 1e-5),
    ),
    "local_response_norm": (lambda b, x: b.local_response_norm(x, 4, alpha=0.5), response(X)),
}


def built(name, dtype):
    b = Builder()
    b.output("y", CASES[name][0](b, b.input("x", dtype, ["n", "c", "w"])))
    return b.graph


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float16, 1e-2)])
def test_a_layer_computes_its_definition(name, dtype, tolerance):
    [y] = run(built(name, dtype), {"x": X.astype(dtype)})
    assert y.dtype == dtype
    np.testing.assert_allclose(y, CASES[name][1], tolerance, tolerance)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.gelu(x.astype(loco.int32)), "must hold float"),
        (lambda b, x: b.layer_norm(x, CHANNEL), "broadcast"),
        (lambda b, x: b.group_norm(x, groups=4), "channel count"),
        (lambda b, x: b.batch_norm(x, ROW, ROW), "the channels"),
        (lambda b, x: b.local_response_norm(x, 0), "positive"),
        (lambda b, x: b.rms_norm(x, axis=3), "axis 3"),
    ],
)
def test_a_mistake_raises_on_its_line(mistake, message):
    b = Builder()
    x = b.input("x", loco.float32, ["n", 6, 5])
    with pytest.raises(loco.ShapeError, match=message):
        mistake(b, x)
