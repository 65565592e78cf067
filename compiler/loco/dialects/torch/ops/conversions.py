"""Changes of dtype. A change of device or of memory format changes no element."""

from loco import Builder, DType, Var
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import converted


@torch_op("_to_copy", "to.dtype", "to.dtype_layout", "to.device")
def to(b: Builder, input: Var, dtype: DType | None = None, copy: bool = False) -> Var:
    if dtype is not None and dtype.is_integer and input.dtype.is_float:
        return b.astype(input, dtype, checked=False)
    return input if dtype is None else converted(b, input, dtype)


@torch_op("type_as", "to.other")
def type_as(b: Builder, input: Var, other: Var, copy: bool = False) -> Var:
    return to(b, input, other.dtype)
