"""Attention, rotary embedding and recurrent layers from the builder, against numpy."""

import numpy as np
import pytest

from loco import Builder, ShapeError, float32
from loco.interpreter import run


def random(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype("float32")


def test_causal_attention_with_grouped_heads_and_a_symbolic_offset():
    b = Builder()
    q, k = b.input("q", float32, [1, 4, "s", "d"]), b.input("k", float32, [1, 2, "t", "d"])
    y = b.attention(q, k, k, causal=True, offset=k.shape[2] - q.shape[2])
    assert y.shape == q.shape
    b.output("y", y)
    query, key = random(1, 4, 3, 8), random(1, 2, 5, 8)
    keys = key.repeat(2, axis=1)
    weights = np.exp(query @ keys.mT / 8**0.5) * np.tri(3, 5, 2)
    expected = weights / weights.sum(-1, keepdims=True) @ keys
    np.testing.assert_allclose(run(b.graph, [query, key])[0], expected, atol=1e-5)


def test_interleaved_rotation_multiplies_complex_numbers():
    b, angles, data = Builder(), random(2), random(3, 6)
    x = b.input("x", float32, ["s", 6])
    b.output("y", b.rotary_embedding(x, np.cos(angles), np.sin(angles), interleaved=True))
    expected = (data.view("complex64") * np.exp(1j * np.array([*angles, 0]))).view("float64")
    np.testing.assert_allclose(run(b.graph, [data])[0], expected, atol=1e-6)


@pytest.mark.parametrize("steps", [0, 4])
def test_a_layer_runs_for_any_number_of_steps(steps):
    b, w, r, data = Builder(), random(5, 3), random(5, 5), random(steps, 2, 3)
    every, last = b.rnn(b.input("x", float32, ["s", "n", 3]), w, r, reverse=True)
    b.output("every", every)
    b.output("last", last)
    hidden = np.zeros((2, 5))
    for row in data[::-1]:
        hidden = np.tanh(row @ w.T + hidden @ r.T)
    results = run(b.graph, [data])
    assert results[0].shape == (steps, 2, 5)
    np.testing.assert_allclose(results[1], hidden, atol=1e-6)


def test_a_projection_sets_the_width_of_the_hidden_state():
    b = Builder()
    x = b.input("x", float32, [7, 2, 3])
    results = b.lstm(x, random(20, 3), random(20, 4), projection=random(4, 5))
    assert [y.shape for y in results] == [(7, 2, 4), (2, 4), (2, 5)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.gru(x[0], random(20, 8), random(20, 5)), "rows of the weights"),
        (lambda b, x: b.rnn(x[0], random(5, 7), random(5, 5)), "weights and what the layer needs"),
        (lambda b, x: b.rnn(x[0], random(5, 8), random(5, 5), activations=("cos",)), "one of"),
        (lambda b, x: b.attention(x, x[:, :3], x[:, :3]), "multiple of 3"),
        (lambda b, x: b.attention(x, x, x, random(6, 5)), "do not broadcast"),
        (lambda b, x: b.rotary_embedding(x, random(5), random(5)), "too many angles"),
    ],
)
def test_mistakes_are_refused(build, message):
    b = Builder()
    with pytest.raises(ShapeError, match=message):
        build(b, b.input("x", float32, ["n", 4, 6, 8]))
