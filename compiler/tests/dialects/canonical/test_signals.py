"""Quantisation, Fourier transforms, random numbers and selection, against numpy."""

import numpy as np
import pytest

import loco
from loco.dialects.canonical.builder import Builder
from loco.interpreter import run
from loco.passes import lower

RANDOM = np.random.default_rng(0)


def built(function, *arrays):
    """The graph of a function of the builder and of inputs whose dims are all symbols."""
    b = Builder()
    inputs = [
        b.input(f"x{i}", array.dtype, [f"d{i}_{axis}" for axis in range(array.ndim)])
        for i, array in enumerate(arrays)
    ]
    answer = function(b, *inputs)
    for index, result in enumerate(answer if isinstance(answer, tuple) else [answer]):
        b.output(f"y{index}", result)
    return b.graph


def check(function, arrays, *expected):
    """Whole and as primitives, the function gives what is expected."""
    graph = built(function, *arrays)
    for _ in range(2):
        for found, wanted in zip(run(graph, arrays), expected, strict=True):
            assert found.shape == np.shape(wanted)
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
        lower(graph, lambda node: False)


def pairs(z):
    return np.stack([z.real, z.imag], axis=-1)


def test_quantize_rounds_ties_to_even_and_saturates():
    x = np.float32([1, 3, 5, 1e9, -np.inf, np.nan])
    check(lambda b, x: b.quantize(x, 2.0, np.int8(1)), [x], [1, 3, 3, 127, -128, -128])
    ends = [0, 2, 2, 5e8, -(2**31), -(2**31)]
    check(lambda b, x: b.quantize(x, 2.0, dtype="int32"), [x], ends)


def test_dequantize_by_axis_and_by_block():
    codes = RANDOM.integers(-9, 9, (2, 5), np.int8)
    rows, blocks = np.float32([2, 3]), np.float32([[1, 2, 3], [4, 5, 6]])
    check(lambda b, x, s: b.dequantize(x, s, 1, axis=0), [codes, rows], ((codes - 1).T * rows).T)
    expected = codes * blocks.repeat(2, axis=1)[:, :5]
    check(lambda b, x, s: b.dequantize(x, s, block_size=2), [codes, blocks], expected)


def test_a_scale_must_fit_its_axis():
    b = Builder()
    with pytest.raises(loco.ShapeError, match="1 or 4 elements"):
        b.quantize(b.input("x", loco.float32, ["n", 4]), np.ones(3, np.float32))


@pytest.mark.parametrize("n", [None, 3, 4, 9])
def test_fourier_transforms(n):
    z = RANDOM.normal(size=(5, 2)) + 1j * RANDOM.normal(size=(5, 2))
    check(lambda b, x: b.fft(x, n=n, axis=0), [pairs(z)], pairs(np.fft.fft(z, n, 0)))
    check(lambda b, x: b.ifft(x, n=n), [pairs(z)], pairs(np.fft.ifft(z, n)))
    check(lambda b, x: b.rfft(x[..., None], n=n), [z.real.T], pairs(np.fft.rfft(z.real.T, n)))
    check(lambda b, x: b.irfft(x, n=n, axis=0), [pairs(z)], np.fft.irfft(z, n, 0)[..., None])


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 3, 3), (0, 0)])
def test_det(shape):
    x = RANDOM.normal(size=shape)
    check(Builder.det, [x], np.linalg.det(x))


def test_det_of_a_singular_matrix():
    check(Builder.det, [np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]])], 0)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("shape", [(7, 2), (2, 7)])
def test_unique(axis, shape):
    x = RANDOM.integers(0, 2, shape)
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    inverse = inverse.reshape(shape if axis is None else -1)
    check(lambda b, x: b.unique_all(x, axis=axis), [x], values, first, inverse, counts)


def test_unique_in_order_of_appearance():
    expected = [7, 2, 5], [0, 1, 3], [0, 1, 0, 2, 1, 0], [3, 2, 1]
    check(lambda b, x: b.unique_all(x, sorted=False), [np.array([7, 2, 7, 5, 2, 7])], *expected)
    check(Builder.unique_values, [np.zeros(0)], [])


def test_non_max_suppression():
    boxes = np.float32([[[0, 0, 2, 2], [2, 2, 0, 0.2], [5, 5, 6, 6], [8, 8, 9, 9]]])
    scores = np.float32([[[0.5, 0.9, 0.4, 0.1]]])
    expected = [[0, 0, 1], [0, 0, 2]]
    check(lambda b, x, s: b.non_max_suppression(x, s, 9, 0.5, 0.1), [boxes, scores], expected)


def test_random_numbers_have_their_distributions():
    def draw(b, x):
        logits = b.asarray(np.float32([-np.inf, np.log(3), 0, -np.inf]))
        return (
            b.random_uniform(x.shape, dtype="float16", seed=1),
            b.random_normal(x.shape, 3, 2, seed=2),
            b.categorical(logits, x.size, seed=3),
        )

    x = np.zeros(20000)
    graph = built(draw, x)
    uniform, normal, classes = run(graph, [x])
    assert 0 <= uniform.min() <= uniform.max() < 1
    moments = [uniform.mean(), normal.mean(), normal.std()]
    np.testing.assert_allclose(moments, [0.5, 3, 2], rtol=0.02)
    np.testing.assert_allclose(np.bincount(classes) / x.size, [0, 0.75, 0.25], rtol=0.05)
    np.testing.assert_array_equal(run(graph, [x])[1], normal)


def test_unseeded_numbers_are_no_constants():
    graph = built(lambda b: b.random_uniform((4,)) - b.random_uniform((4,)))
    lower(graph, lambda node: False)
    assert run(graph)[0].any()
