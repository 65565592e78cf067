"""Constants from ONNX's protos. No data is decoded, or read from disk, until it is needed."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from loco import Array, Declined, DType, FormatError, Tensor
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.external import load_external

MAX_SPARSE_ITEMS = 2**24


class StoredTensor(Tensor):
    """A constant that was read from a model. The writer copies its proto, not its data."""

    def __init__(
        self, proto: TensorProto | SparseTensorProto, dtype: DType, load: Callable[[], Array]
    ) -> None:
        self.proto, self.dtype, self.shape, self._load = proto, dtype, tuple(_dims(proto)), load

    @cached_property
    def fingerprint(self) -> bytes:
        """As for any tensor, but a weight does not stay in memory for having been sampled."""
        return Tensor.deferred(self.dtype, self.shape, self._load).fingerprint


def read_tensor(proto: TensorProto, folder: Path | None) -> Tensor:
    """A constant whose external data, if any, lies in `folder`."""
    return StoredTensor(proto, from_onnx(proto.data_type), lambda: _load(proto, folder))


def read_sparse_tensor(proto: SparseTensorProto, folder: Path | None) -> Tensor:
    """A sparse constant, which is made dense on first use."""
    dtype, shape = from_onnx(proto.values.data_type), _dims(proto)

    def load() -> Array:
        if math.prod(shape) > MAX_SPARSE_ITEMS:
            raise Declined("the sparse tensor is too large to make dense")
        values, indices = _load(proto.values, folder), _load(proto.indices, folder)
        dense = np.full(shape, "" if dtype.kind == "string" else 0, dtype.numpy)
        try:
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
            dense.reshape(-1)[flat] = values
        except (IndexError, TypeError, ValueError) as error:
            raise FormatError(f"sparse tensor {proto.values.name!r} is damaged: {error}") from None
        return dense

    return StoredTensor(proto, dtype, load)


def _dims(proto: TensorProto | SparseTensorProto) -> list[int]:
    dims: list[int] = proto.dims[:]
    if dims and min(dims) < 0:
        raise FormatError(f"a constant has the negative dims {dims}")
    return dims


def _load(proto: TensorProto, folder: Path | None) -> Array:
    if proto.data_location == TensorProto.EXTERNAL:
        return load_external(proto, folder)
    try:
        return numpy_helper.to_array(proto)
    except (TypeError, ValueError) as error:
        if not any(field.name.endswith("_data") for field, _ in proto.ListFields()):
            raise Declined(f"the data of {proto.name!r} was left out") from None
        raise FormatError(f"tensor {proto.name!r} is damaged: {error}") from None
