"""The schema's `TensorType` codes and loco's dtypes, both ways."""

import loco
from loco import DType

DTYPE_BY_CODE: dict[int, DType] = {
    -1: loco.uint4,  # Circle's code for it, which is older than TFLite's
    0: loco.float32,
    1: loco.float16,
    2: loco.int32,
    3: loco.uint8,
    4: loco.int64,
    5: loco.string,
    6: loco.bool_,
    7: loco.int16,
    8: loco.complex64,
    9: loco.int8,
    10: loco.float64,
    11: loco.complex128,
    12: loco.uint64,
    13: loco.resource,
    14: loco.variant,
    15: loco.uint32,
    16: loco.uint16,
    17: loco.int4,
    18: loco.bfloat16,
    19: loco.int2,
    20: loco.uint4,
    21: loco.float8_e4m3fn,
    22: loco.float8_e5m2,
}
"""Circle's block formats (GGML and MX) have no dtype, and are not in it."""

CODE_BY_DTYPE: dict[DType, int] = {
    dtype: code for code, dtype in DTYPE_BY_CODE.items() if code >= 0
}
"""TFLite's code for each dtype that it has."""
