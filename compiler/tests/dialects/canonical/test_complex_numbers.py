"""Complex numbers and their parts."""

import numpy as np
import pytest

import loco
from loco.dialects.canonical import AsReal
from loco.interpreter import run

PAIRS = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
NUMBERS = PAIRS[..., 0] + 1j * PAIRS[..., 1]


def test_parts_make_the_numbers_again():
    b = loco.Builder()
    z = b.input("z", loco.complex64, ["n", 4])
    b.output("y", b.conj(z))
    np.testing.assert_array_equal(run(b.graph, [NUMBERS])[0], NUMBERS.conj())


@pytest.mark.parametrize(
    "move", [lambda z: z.T, lambda z: z[:, 1:], lambda z: z.reshape(-1), lambda z: z[None, :, -1]]
)
def test_parts_are_followed_through_moves(move):
    b = loco.Builder()
    b.output("y", b.imag(move(b.as_complex(b.input("x", loco.float32, ["n", 4, 2])))))
    assert not any(isinstance(node, AsReal) for node in b.graph)
    np.testing.assert_array_equal(run(b.graph, [PAIRS])[0], move(NUMBERS).imag)
