"""ONNX's dtype codes."""

from loco import DType, FormatError

_NAMES = (
    "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 "
    "complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz "
    "uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn"
)
_BY_CODE = dict(enumerate(map(DType.of, _NAMES.split()), 1))
_CODES = {dtype: code for code, dtype in _BY_CODE.items()}


def from_onnx(code: int) -> DType:
    """The dtype for a `TensorProto.DataType`."""
    if code not in _BY_CODE:
        raise FormatError(f"{code} is not an ONNX dtype")
    return _BY_CODE[code]


def to_onnx(dtype: DType) -> int:
    """The `TensorProto.DataType` for a dtype."""
    if dtype not in _CODES:
        raise FormatError(f"ONNX has no {dtype}")
    return _CODES[dtype]
