"""Element types."""

from __future__ import annotations

import importlib
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from loco.errors import LocoError
from loco.symbolic import Dim

Kind = Literal["bool", "int", "uint", "float", "complex", "string", "opaque"]
Count = TypeVar("Count", int, Dim)


class DType:
    """The type of a tensor's elements. There is one object per dtype, such as `loco.float32`.

    Attributes:
        name: As numpy and ml_dtypes spell it.
        kind: Its family.
        bits: The width of one element when packed, or None if elements vary in size.
    """

    by_name: ClassVar[dict[str, DType]] = {}

    def __init__(self, name: str, kind: Kind, bits: int | None, module: str = "numpy") -> None:
        self.name, self.kind, self.bits, self._module = name, kind, bits, module
        self.is_integer = kind in ("int", "uint")
        self.is_float = kind == "float"
        DType.by_name[name] = self

    @staticmethod
    def of(spelling: Any) -> DType:
        """The dtype for a `DType`, its name, or a numpy or torch dtype."""
        if isinstance(spelling, DType):
            return spelling
        if isinstance(spelling, np.dtype | type):
            name = _numpy_name(spelling)
        else:
            name = str(spelling).strip().lower().removeprefix("torch.")
        if name not in DType.by_name:
            raise LocoError(f"{spelling!r} is not a dtype; use one of {', '.join(DType.by_name)}")
        return DType.by_name[name]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of numpy arrays that hold it. Sub-byte elements take a whole byte there."""
        if self.bits is None:
            return np.dtype(object)
        scalar = getattr(importlib.import_module(self._module), self.name, None)
        if scalar is None:
            raise LocoError(f"{self._module} has no dtype for {self.name}")
        dtype: np.dtype[Any] = np.dtype(scalar)
        return dtype

    @property
    def torch(self) -> Any:
        """The torch dtype of the same name. This imports torch."""
        try:
            dtype = getattr(importlib.import_module("torch"), self.name, None)
        except ImportError:
            raise LocoError("this needs torch: pip install torch") from None
        if dtype is None:
            raise LocoError(f"torch has no dtype for {self.name}")
        return dtype

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes when it is not packed with others."""
        return self.byte_size(1)

    def byte_size(self, count: Count) -> Count:
        """The bytes that `count` elements take, with sub-byte elements packed."""
        if self.bits is None:
            raise LocoError(f"{self.name} elements have no fixed size")
        return (count * self.bits + 7) // 8

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool dtype."""
        if self.bits is None or not (self.is_integer or self.kind == "bool"):
            raise LocoError(f"{self.name} is not an integer dtype")
        if self.kind == "int":
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 1 if self.kind == "bool" else 2**self.bits - 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return DType.of, (self.name,)


_CONCRETE = frozenset(np.sctypeDict.values())


@cache  # numpy works a dtype's name out anew each time
def _numpy_name(spelling: Any) -> str:
    if isinstance(spelling, type) and spelling.__module__ == "numpy" and spelling not in _CONCRETE:
        return ""  # before 2.3, numpy takes `np.floating` for float64
    try:
        numpy = np.dtype(spelling)
    except TypeError:
        return ""
    return "string" if numpy.kind in "OSUT" else numpy.name


_NARROW = "ml_dtypes"  # slow to import, so it loads on first use

bool_ = DType("bool", "bool", 8)
int2 = DType("int2", "int", 2, _NARROW)
int4 = DType("int4", "int", 4, _NARROW)
int8 = DType("int8", "int", 8)
int16 = DType("int16", "int", 16)
int32 = DType("int32", "int", 32)
int64 = DType("int64", "int", 64)
uint2 = DType("uint2", "uint", 2, _NARROW)
uint4 = DType("uint4", "uint", 4, _NARROW)
uint8 = DType("uint8", "uint", 8)
uint16 = DType("uint16", "uint", 16)
uint32 = DType("uint32", "uint", 32)
uint64 = DType("uint64", "uint", 64)
float4_e2m1fn = DType("float4_e2m1fn", "float", 4, _NARROW)
float6_e2m3fn = DType("float6_e2m3fn", "float", 6, _NARROW)
float6_e3m2fn = DType("float6_e3m2fn", "float", 6, _NARROW)
float8_e4m3fn = DType("float8_e4m3fn", "float", 8, _NARROW)
float8_e4m3fnuz = DType("float8_e4m3fnuz", "float", 8, _NARROW)
float8_e5m2 = DType("float8_e5m2", "float", 8, _NARROW)
float8_e5m2fnuz = DType("float8_e5m2fnuz", "float", 8, _NARROW)
float8_e8m0fnu = DType("float8_e8m0fnu", "float", 8, _NARROW)
bfloat16 = DType("bfloat16", "float", 16, _NARROW)
float16 = DType("float16", "float", 16)
float32 = DType("float32", "float", 32)
float64 = DType("float64", "float", 64)
complex64 = DType("complex64", "complex", 64)
complex128 = DType("complex128", "complex", 128)
string = DType("string", "string", None)
resource = DType("resource", "opaque", None)
variant = DType("variant", "opaque", None)
