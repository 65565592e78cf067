"""Elements as raw bytes: little-endian, with sub-byte elements packed from the low bit up."""

import math
from typing import Any

import numpy as np

from loco.errors import FormatError
from loco.types.dtypes import DType


def from_raw(
    data: bytes | memoryview, dtype: DType, shape: tuple[int, ...]
) -> np.ndarray[Any, Any]:
    """The array that the bytes hold. Elements of whole bytes share their memory."""
    count = math.prod(shape)
    if len(data) != (size := dtype.byte_size(count)):
        raise FormatError(f"{dtype}{list(shape)} takes {size} bytes, not {len(data)}")
    octets = np.frombuffer(data, np.uint8)
    if dtype.bits and dtype.bits < 8:
        bits = np.unpackbits(octets, count=count * dtype.bits, bitorder="little")
        octets = np.zeros(count, np.uint8)
        for place in range(dtype.bits):
            octets |= bits[place :: dtype.bits] << place
    elif dtype.kind == "bool" and octets.max(initial=0) > 1:
        octets = np.minimum(octets, 1)
    return _little_endian(octets.view(dtype.numpy)).reshape(shape)


def to_raw(array: np.ndarray[Any, Any], dtype: DType) -> bytes:
    """The bytes of an array, in row-major order."""
    if dtype.byte_size(8) >= 8:
        return _little_endian(array).tobytes()
    bits = np.unpackbits(array.reshape(-1, 1).view(np.uint8), 1, dtype.bits, "little")
    return np.packbits(bits, bitorder="little").tobytes()


def _little_endian(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array if np.little_endian else array.byteswap()
