"""Symbolic shape arithmetic against what numpy and Python do with real sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loco import shapes
from substitution import DIM, INTEGER, RUNS, check, real, shapes_of

AXIS = st.integers(-3, 2)
AXES = st.lists(AXIS, max_size=2, unique_by=abs).map(tuple)
STEP = st.sampled_from([1, 1, 2, 3, -1, -2, 0]) | INTEGER


def array(dims):
    return np.zeros(dims, np.int8)


@st.composite
def similar(draw, least=0):
    """Shapes that mostly agree, since shapes drawn apart rarely fit each other."""
    base = draw(shapes_of(least))
    variant = st.tuples(*[st.just(dim) | DIM for dim in base])
    return [base, *draw(st.lists(variant, min_size=1, max_size=2))]


@given(st.lists(shapes_of(0, 2), min_size=2, max_size=4))
def test_broadcast(operands):
    check(shapes.broadcast, np.broadcast_shapes, *operands)


@given(shapes_of(0, 2), shapes_of())
def test_broadcast_to(dims, target):
    check(shapes.broadcast_to, lambda d, t: np.broadcast_to(array(d), t).shape, dims, target)


@pytest.mark.parametrize(("ours", "numpy"), [(shapes.concat, np.concat), (shapes.stack, np.stack)])
@given(similar(), AXIS)
def test_joining(ours, numpy, operands, axis):
    check(ours, lambda all_dims, a: numpy([*map(array, all_dims)], a).shape, operands, axis)


@given(shapes_of(1), AXIS, st.lists(INTEGER, min_size=1, max_size=2), st.booleans())
def test_split(dims, axis, sizes, fills):
    def oracle(dims, axis, sizes):
        pieces = [piece.shape for piece in np.split(array(dims), np.cumsum(sizes)[:-1], axis)]
        if [piece[axis] for piece in pieces] != sizes:
            raise ValueError
        return pieces

    rest = [dims[axis % len(dims)] - sum(sizes)] if fills else []
    check(shapes.split, oracle, dims, axis, sizes + rest)


@given(DIM, DIM)
def test_divide_evenly(size, parts):
    check(shapes.divide_evenly, lambda n, k: len(np.split(array(n), k)[0]), size, parts)


@given(DIM, INTEGER, INTEGER)
def test_pad(size, before, after):
    def oracle(dims, before, after):
        return array(dims[0] + before[0] + after[0]).shape

    check(shapes.pad, oracle, [size], [before], [after])


@given(st.lists(st.tuples(DIM, INTEGER), min_size=1, max_size=2))
def test_tile(pairs):
    def oracle(dims, repeats):
        array(repeats)  # numpy lets a negative repeat of nothing pass
        return np.tile(array(dims), repeats).shape

    check(shapes.tile, oracle, *zip(*pairs, strict=True))


@given(shapes_of(), st.data())
def test_reshape(dims, data):
    def oracle(dims, target):
        if min(target, default=0) < -1:  # numpy takes every negative size for -1
            raise ValueError
        return array(dims).reshape(target).shape

    entry = st.sampled_from([-1, *dims]) | INTEGER
    target = data.draw(st.lists(entry, max_size=3))
    # An entry that may be -1 is taken for -1, and nothing is required of it.
    is_settled = all(
        isinstance(size, int) or min(real(size, s) for s in RUNS) >= 0 for size in target
    )
    check(shapes.reshape, oracle, dims, target, is_complete=is_settled)


@given(shapes_of(), shapes_of())
def test_matmul(left, right):
    check(shapes.matmul, lambda a, b: (array(a) @ array(b)).shape, left, right)


@given(
    st.sampled_from(
        ["ij,jk", "ii,j->ji", "...i,...i->...", "i...,ji", "ij,ij->", "Ba, b", "i,i->ii"]
    ),
    shapes_of(1, 2),
    shapes_of(1, 2),
)
def test_einsum(equation, left, right):
    def oracle(equation, operands):
        return np.einsum(equation, *map(array, operands)).shape

    check(shapes.einsum, oracle, equation, [left, right])


@given(INTEGER, INTEGER, STEP)
def test_range_length(start, stop, step):
    check(shapes.range_length, lambda *ends: len(range(*ends)), start, stop, step)


@pytest.mark.parametrize("steps", [st.just(1), st.sampled_from([-1, -2, 3]), STEP])
@given(DIM, st.none() | INTEGER, st.none() | INTEGER, st.data())
def test_slice_length(steps, size, start, stop, data):
    def oracle(size, *ends):
        return len(range(size)[slice(*ends)])

    step = data.draw(steps)
    check(shapes.slice_length, oracle, size, start, stop, step, is_complete=isinstance(step, int))


@given(INTEGER, DIM)
def test_an_index(index, size):
    def position(reasoner, index, size):
        shapes.check_index(reasoner, index, size)
        return shapes.from_end_if_negative(reasoner, index, size)

    check(position, lambda index, size: range(size)[index], index, size)


@given(shapes_of(1), shapes_of(0, 2), AXIS)
def test_gather(dims, indices, axis):
    def oracle(dims, indices, axis):
        sizes = list(dims)
        sizes[axis] = 1  # so that index 0 exists
        return array(sizes).take(array(indices), axis).shape

    check(shapes.gather, oracle, dims, indices, axis)


@given(shapes_of(1), shapes_of(0, 2), st.integers(1, 3))
def test_gather_nd(dims, outer, depth):
    def oracle(dims, indices):
        data = array([1 if axis < depth else dim for axis, dim in enumerate(dims)])
        return data[tuple(np.moveaxis(array(indices), -1, 0))].shape

    check(shapes.gather_nd, oracle, dims, (*outer, depth))


@given(shapes_of(1), st.none() | AXES, st.booleans())
def test_dropping_axes(dims, axes, keep):
    if axes and len({axis % len(dims) for axis in axes}) < len(axes):
        axes = axes[:1]
    check(shapes.squeeze, lambda d, a: array(d).squeeze(a).shape, dims, axes)
    check(
        lambda _, d, a: shapes.reduce(d, a, keep),
        lambda d, a: array(d).sum(a, keepdims=keep).shape,
        dims,
        axes,
    )


@given(shapes_of(), st.lists(AXIS, max_size=3))
def test_adding_and_moving_axes(dims, axes):
    for ours, numpy in (shapes.unsqueeze, np.expand_dims), (shapes.transpose, np.transpose):
        check(
            lambda _, d, a, ours=ours: ours(d, a),
            lambda d, a, numpy=numpy: numpy(array(d), a).shape,
            dims,
            axes,
        )


SMALL, PAD = st.integers(1, 3), st.integers(0, 2)


@given(DIM, SMALL, SMALL, SMALL, PAD, PAD, st.booleans())
def test_window_count(size, length, stride, dilation, before, after, ceil):
    window = shapes.Window(length, stride, dilation, before, after)

    def oracle(size):
        starts = range(-before, size + after + 1, stride)
        overhangs = {at: at + (length - 1) * dilation + 1 - size - after for at in starts}
        if ceil:
            return max(n + 1 for n, at in enumerate(starts) if overhangs[at] < stride and at < size)
        return max(n + 1 for n, at in enumerate(starts) if overhangs[at] <= 0)

    check(lambda reasoner, size: window.count(reasoner, size, ceil=ceil), oracle, size)


@given(DIM, SMALL, SMALL, SMALL)
def test_same_padding_is_the_least_that_serves(size, length, stride, dilation):
    window = shapes.Window(length, stride, dilation)

    def oracle(size):
        starts = range(0, size, stride)
        padding = len(range(size, starts[-1] + (length - 1) * dilation + 1))
        return len(starts), (padding // 2, (padding + 1) // 2)

    def ours(_, size):
        return window.same_count(size), window.same_padding(size)

    check(ours, oracle, size, is_complete=False)


@given(DIM, SMALL, SMALL, SMALL, PAD, PAD)
def test_transposed_window(size, length, stride, dilation, before, after):
    def oracle(size):
        spread = [
            np.ones(max(range(0, n * step, step)) + 1)
            for n, step in [(size, stride), (length, dilation)]
        ]
        full = np.convolve(*spread)
        return max(range(len(full) - before - after)) + 1

    check(shapes.Window(length, stride, dilation, before, after).transposed, oracle, size)
