"""Copies against numpy's own assignment."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loco.layout import copying, threads


def view_in_noise(shape, dtype, order, steps=None, seed=0):
    """A view of that shape, with its axes in that order in memory, and the array that holds it."""
    steps = steps or [1] * len(shape)
    dims = [shape[axis] * abs(steps[axis]) for axis in order]
    octets = np.random.default_rng(seed).integers(0, 256, (*dims, dtype.itemsize), np.uint8)
    base = copying.as_bits(octets.view(dtype)[..., 0])
    return base.transpose(np.argsort(order))[tuple(slice(None, None, n) for n in steps)], base


def assert_copies(source, *placement):
    """The copy is numpy's, and no element beside the target changes."""
    target, written = view_in_noise(source.shape, source.dtype, *placement, seed=1)
    expected, assigned = view_in_noise(source.shape, source.dtype, *placement, seed=1)
    copying.copy(target, source)
    expected[...] = source
    assert written.tobytes() == assigned.tobytes()


@st.composite
def placements(draw, rank):
    step = st.sampled_from([1] * 10 + [-1, 2])
    return draw(st.permutations(range(rank))), [draw(step) for _ in range(rank)]


@settings(max_examples=200)
@given(st.data(), st.sampled_from(["u1", "u2", "u4", "u8", "V3", "V16"]), st.sampled_from([1, 4]))
def test_any_strides_in_many_blocks(data, dtype, cores):
    sizes = [(64, 67, 256), (2, 3, 9, 16, 33), (7, 25, 32), (1, 2, 5)]
    shape = [data.draw(st.sampled_from(choices)) for choices in sizes]
    source, _ = view_in_noise(shape, np.dtype(dtype), *data.draw(placements(4)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copying, "_CACHE_BYTES", 1 << 13)
        patch.setattr(threads, "_BYTES_PER_THREAD", 1 << 12)
        patch.setattr(threads, "_usable_cores", lambda: cores)
        assert_copies(source, *data.draw(placements(4)))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(5, 16, 16384), (2, 300, 2048), (1, 1031, 1021)])
def test_transposing_rows_that_lie_far_apart(shape, dtype):
    source, _ = view_in_noise(shape, np.dtype(dtype), (0, 1, 2))
    assert_copies(source, (0, 2, 1))


@pytest.mark.parametrize("dtype", ["u1", "u4"])
def test_a_source_may_repeat_its_elements(dtype):
    line, _ = view_in_noise((1 << 19,), np.dtype(dtype), (0,))
    windows = np.lib.stride_tricks.sliding_window_view(line, 75)
    for source in windows[:20000], np.broadcast_to(windows[::1024], (40, 512, 75)):
        for order in range(source.ndim), range(source.ndim)[::-1]:
            assert_copies(source, order)
