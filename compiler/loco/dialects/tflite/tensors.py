"""What a file stores about a tensor: its shapes, its quantisation and its data."""

import itertools
import math
from typing import NamedTuple

import attrs
import numpy as np

import loco
from loco import Array, Declined, DType, FormatError, Tensor, Value
from loco.dialects.tflite.dtypes import DTYPE_BY_CODE
from loco.dialects.tflite.ops.stored import StoredType
from loco.dialects.tflite.quantization import Quantization
from loco.dialects.tflite.sparsity import Sparsity
from loco.types import from_raw

_MAX_ELEMENTS = 2**56  # past this numpy cannot describe an array, even an empty one


@attrs.frozen
class TensorInfo:
    """The indices by which LiteRT knows a tensor."""

    subgraph: int
    index: int


class ResultInfos(tuple[TensorInfo, ...]):
    """The annotation in which a node keeps a `TensorInfo` for each of its results."""

    __slots__ = ()


def tensor_info(value: Value) -> TensorInfo | None:
    """Where a value is in its file, or None if the value was not read from one."""
    infos = value.node.annotation(ResultInfos)
    return None if infos is None else infos[value.index]


class StoredTensor(NamedTuple):
    """A tensor's entry in a file.

    Attributes:
        shape: Its dims when the model was converted, with a 1 for each that is dynamic.
        signature: The same with a -1 for each of those. It may be empty if there are none.
        has_rank: Tells a scalar from a tensor of unknown rank. Older converters never set it.
        data: The bytes of its elements, or with `sparsity` of some, unless they are compressed.
    """

    name: str
    type_code: int
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    has_rank: bool
    is_variable: bool
    buffer: int
    data: Array | None
    quantization: Quantization | None
    sparsity: Sparsity | None = None

    @property
    def dtype(self) -> DType | None:
        return DTYPE_BY_CODE.get(self.type_code)

    @property
    def dims(self) -> tuple[int, ...]:
        """The dims, with a -1 for each that is dynamic."""
        return tuple([max(dim, -1) for dim in self.signature or self.shape])

    @property
    def type(self) -> StoredType:
        """The type, taking no dims for a scalar only where the file says that it is one."""
        is_ranked = self.dims or self.has_rank or self.dtype is loco.resource
        return StoredType(self.dtype, self.dims if is_ranked else None)

    def constant(self, dtype: DType) -> Tensor:
        """Its elements, which are decoded when they are first needed."""
        data, shape, count = self.data, self.shape, math.prod(self.shape)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MAX_ELEMENTS:
            raise FormatError(f"the constant {self.name!r} has the shape {list(shape)}")
        needed = 4 * (count + 2) if dtype.bits is None else dtype.byte_size(count)
        if data is not None and self.sparsity is None and len(data) < needed:
            raise FormatError(f"the constant {self.name!r} has {len(data)} of its {needed} bytes")

        def load() -> Array:
            if not count:
                return np.empty(shape, dtype.numpy)
            if data is None or dtype.kind == "opaque":
                raise Declined("the file does not hold the elements in plain form")
            if self.sparsity is None:
                return _elements(data, dtype, count).reshape(shape)
            if dtype.bits is None:
                raise Declined("sparse strings have no meaning")
            return self.sparsity.densify(_elements(data, dtype, len(data) * 8 // dtype.bits), shape)

        return Tensor.deferred(dtype, shape, load)


def _elements(data: Array, dtype: DType, count: int) -> Array:
    if dtype.bits is None:  # a count, an offset for each string and one for the end, then the text
        offsets = np.frombuffer(data, "<i4", count + 1, offset=4).tolist()
        return np.array([data[a:b].tobytes() for a, b in itertools.pairwise(offsets)], object)
    return from_raw(data[: dtype.byte_size(count)].data, dtype, (count,))
