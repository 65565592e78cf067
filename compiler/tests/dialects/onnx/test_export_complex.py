"""Complex tensors are written as pairs of floats."""

import numpy as np
import pytest

import loco
from loco.dialects.onnx import write_model

onnxruntime = pytest.importorskip("onnxruntime")

PAIRS = np.random.default_rng(0).normal(size=(4, 4, 2)).astype(np.float32)
NUMBERS = PAIRS[..., 0] + 1j * PAIRS[..., 1]
FUNCTIONS = {
    "conjugate": lambda xp, z: xp.conj(z.T[1:]),
    "arithmetic": lambda xp, z: -(z * z + z[0]) - 2j,
    "matmul": lambda xp, z: z.T @ z,
    "join": lambda xp, z: xp.stack([xp.concat([z, z], axis=-1)] * 2, axis=-1),
    "split": lambda xp, z: xp.split(z, 2, axis=-1)[1].T,
    "sum": lambda xp, z: xp.sum(z, axis=-1),
    "pad": lambda xp, z: xp.pad(z, [(1, 0), (0, 2)]),
    "where": lambda xp, z: xp.where(xp.real(z) > 0, z, xp.ones_like(z)),
    "cast": lambda xp, z: xp.imag(z).astype(z.dtype),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_model_takes_and_gives_pairs(function):
    b = loco.Builder()
    b.output("y", function(b, b.conj(b.input("z", loco.complex64, ["n", 4]))))
    session = onnxruntime.InferenceSession(write_model(b.graph).SerializeToString())
    assert session.get_inputs()[0].shape == ["n", 4, 2]
    [pairs] = session.run(None, {"z": PAIRS})
    expected = function(np, NUMBERS.conj())
    np.testing.assert_allclose(pairs[..., 0] + 1j * pairs[..., 1], expected, atol=1e-5)
