import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco.symbolic import Symbol, evaluate
from loco.types import byte_size, fit_shape, is_valid_shape, item_count

N = Symbol("n")


@given(st.integers(0, 9), st.integers(0, 9), st.sampled_from([2, 4, 6, 8, 16, 128]))
def test_symbolic_sizes_equal_real_ones(n, m, bits):
    dtypes = [dtype for dtype in loco.DType.by_name.values() if dtype.bits == bits]
    assert evaluate(item_count([N, m]), {"n": n}) == np.empty((n, m)).size
    for dtype in dtypes:
        packed = np.packbits(np.zeros((n, m, bits), bool))
        assert evaluate(byte_size([N, m], dtype), {"n": n}) == packed.size


def test_counts():
    assert item_count([]) == 1
    assert item_count(np.array([2**30, 2**30], np.int32)) == 2**60
    assert byte_size([N, 3], loco.float32) == 12 * N
    with pytest.raises(loco.ShapeError, match="negative"):
        item_count([-1, -1])


def test_validity():
    assert all(map(is_valid_shape, [[], [0], [2**40], [0, 2**41], [N, 3]]))
    assert not any(map(is_valid_shape, [[-1], [-2], [2**40 + 1], [2**41, 0], [1.5], [1] * 65]))


@pytest.mark.parametrize(
    ("dims", "requested", "is_granted"),
    [
        ((1, 5, 1, 1), (5,), True),
        ((5, 1, 1, 1), (5,), True),
        ((1, N, 1, 1), (N,), True),
        ((2, 3, 1, 1), (2, 3), True),
        ((2, 3, 1, 1), (2, 3, 1), True),
        ((1, 1, 1, 1), (), True),
        ((1, 1, 5, 1), (5,), False),
        ((2, 3, 1, 1), (6,), False),
        ((2, 3, 4, 1), (2, 3), False),
        ((5,), (5, 1), False),
        ((), (1,), False),
    ],
)
def test_fitting(dims, requested, is_granted):
    assert fit_shape(dims, requested) == (requested if is_granted else dims)
