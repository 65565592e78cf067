"""Array code for small numbers that share a word. The least significant comes first."""

import numpy as np

from loco import Array, shapes
from loco.dialects.canonical.builder import Builder, Var
from loco.symbolic import ceil_div


def to_digits(b: Builder, x: Var, radix: int, count: int) -> Var:
    """Each element of the last axis, as `count` digits in a row."""
    if count == 1:
        return x
    digits = x[..., None] // _places(x, radix, count) % radix
    return b.reshape(digits, shapes.with_dim(x.shape, -1, x.shape[-1] * count))


def from_digits(b: Builder, x: Var, radix: int, count: int) -> Var:
    """Each `count` digits of the last axis, as one number. The last number may have fewer."""
    if count == 1:
        return x
    *leading, size = x.shape
    numbers = ceil_div(size, count)
    padded = b.pad(x, [*[(0, 0)] * len(leading), (0, numbers * count - size)])
    terms = b.reshape(padded, (*leading, numbers, count)) * _places(x, radix, count)
    return b.sum(terms, axis=-1, dtype=x.dtype)


def bit_fields(b: Builder, x: Var, width: int, run: int = 1) -> Var:
    """Bytes along the last axis, as their fields of `width` bits.

    Args:
        run: So many bytes give their lowest fields, then their next fields, and so on.
    """
    if width == 8:
        return x
    *leading, size = x.shape
    shifts = np.arange(0, 8, width, dtype=np.uint8)[:, None]
    fields = b.reshape(x, (*leading, size // run, 1, run)) >> shifts & 2**width - 1
    return b.reshape(fields, (*leading, size * len(shifts)))


def _places(x: Var, radix: int, count: int) -> Array:
    return np.array([radix**place for place in range(count)], x.dtype.numpy)
