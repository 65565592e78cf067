"""DLPack in both directions, including the narrow floats that numpy refuses.

Such a tensor crosses numpy's side as unsigned integers of the same width: only the type code in
its capsule changes.
"""

import ctypes
from typing import Any

import numpy as np

from loco.errors import LocoError
from loco.types.dtypes import DType

_UNSIGNED = 1
_NARROW_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_NARROW_NAMES = {code: name for name, code in _NARROW_CODES.items()}
CPU = (1, 0)


class _Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


class _VersionedHeader(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Header),
    )


def _header(capsule: object) -> Any:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    if name == b"dltensor_versioned":
        return _VersionedHeader.from_address(address).tensor
    return _Header.from_address(address)


class _Disguised:
    """A producer that offers narrow floats as unsigned integers, and remembers which they were."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.name: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        header = _header(capsule)
        self.name = _NARROW_NAMES.get(header.code)
        if self.name:
            header.code = _UNSIGNED
        return capsule


def from_dlpack(producer: Any) -> np.ndarray[Any, Any]:
    """A view of a producer's memory."""
    try:
        # torch keeps these three outside of the data, where DLPack cannot carry them.
        for method in ("detach", "resolve_conj", "resolve_neg"):
            if hasattr(producer, method):
                producer = getattr(producer, method)()
        disguised: Any = _Disguised(producer)
        array = np.from_dlpack(disguised)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LocoError(
            f"cannot read this tensor, which must be dense and on the CPU: {error}"
        ) from None
    return array.view(DType.of(disguised.name).numpy) if disguised.name else array


def to_dlpack(array: np.ndarray[Any, Any], **options: Any) -> Any:
    """A capsule that shares the array's memory."""
    code = _NARROW_CODES.get(array.dtype.name)
    if code is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _header(capsule).code = code
    return capsule
