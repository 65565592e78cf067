"""The data of constants: short ones as lists of numbers, the rest as their bytes."""

import base64
import math
from typing import Any, NoReturn

import numpy as np

from loco.errors import Declined, FormatError
from loco.text.syntax import MAX_ITEMS_SHOWN
from loco.types import Tensor, TensorType

_ITEM_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "uint": (int,),
    "float": (int, float),
    "complex": (int, float, complex),
    "string": (str, bytes),
}


def data_of(tensor: Tensor, *, whole: bool) -> Any:
    """A flat list, the bytes as base64 text, or `...` for data that is elided or missing."""
    is_short = math.prod(tensor.shape) <= MAX_ITEMS_SHOWN
    if not (whole or is_short):
        return ...
    try:
        flat = tensor.array.ravel()
    except Declined:
        return ...
    dtype = tensor.dtype
    if dtype.bits is None:
        return flat.tolist()
    if is_short:
        # str gives the fewest digits that tell a narrow float from its neighbours.
        items = [float(str(item)) for item in flat] if dtype.is_float else flat.tolist()
        if Tensor(items, dtype).array.tobytes() == flat.tobytes():
            return items
    return base64.b64encode(tensor.tobytes()).decode()


def tensor_from(type_: object, data: object) -> Tensor:
    """The inverse of `data_of`."""
    if not isinstance(type_, TensorType) or type_.dtype is None or type_.static_dims is None:
        raise FormatError("a Tensor needs a dtype and a constant shape, such as float32[2, 3]")
    dtype, shape, layout = type_.dtype, type_.static_dims, type_.layout
    if data is ...:
        tensor = Tensor.deferred(dtype, shape, _missing)
        tensor.layout = layout
        return tensor
    if isinstance(data, str):
        return Tensor.from_bytes(base64.b64decode(data, validate=True), dtype, shape, layout)
    if not isinstance(data, tuple) or len(data) != math.prod(shape):
        raise FormatError(f"{type_} needs a flat list of {math.prod(shape)} items")
    for item in data:
        is_valid = type(item) in _ITEM_TYPES.get(dtype.kind, ())
        if not is_valid or (dtype.is_integer and not dtype.limits[0] <= item <= dtype.limits[1]):
            raise FormatError(f"{dtype} cannot hold {item!r:.40}")
    with np.errstate(over="raise"):
        return Tensor(np.array(data, dtype.numpy).reshape(shape), dtype, layout=layout)


def _missing() -> NoReturn:
    raise Declined("the text that this constant was read from does not hold its data")
