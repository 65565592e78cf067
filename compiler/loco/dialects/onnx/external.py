"""Reads the data of a tensor that lies in a file of its own."""

import math
import mmap
import os
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

from onnx import TensorProto

from loco import Array, Declined
from loco.dialects.onnx.dtypes import from_onnx
from loco.types import from_raw

_MIN_MAPPED_BYTES = 2**16

# A map holds a descriptor, so all the tensors of a file share one.
_maps: WeakValueDictionary[tuple[int, ...], mmap.mmap] = WeakValueDictionary()


def load_external(tensor: TensorProto, folder: Path | None) -> Array:
    """The tensor's data. A large one is mapped, so only the parts that are used are read.

    Raises:
        Declined: If it is not all there, or not inside `folder`: a model is not to be trusted with
            the rest of the disk.
    """
    what, dtype = f"the external data of {tensor.name!r}", from_onnx(tensor.data_type)
    if folder is None:
        raise Declined(f"{what} cannot be found without the model's folder")
    if dtype.bits is None:
        raise Declined(f"{what} cannot hold strings")
    entries = {entry.key: entry.value for entry in tensor.external_data}
    length = dtype.byte_size(math.prod(tensor.dims))
    try:
        path = Path(os.path.realpath(folder / entries.get("location", "")))
        if not path.is_relative_to(os.path.realpath(folder)):
            raise Declined(f"{what} lies outside the model's folder")
        if not path.is_file():
            raise Declined(f"{what} is missing")
        if int(entries.get("length", 0)) not in (0, length):
            raise Declined(f"{what} has the wrong length for its shape")
        with path.open("rb") as file:
            data = _read(file, int(entries.get("offset", 0)), length)
    except (OSError, ValueError) as error:
        raise Declined(f"{what} cannot be read: {error}") from None
    return from_raw(data, dtype, tuple(tensor.dims))


def _read(file: BinaryIO, offset: int, length: int) -> bytes | memoryview:
    status = os.fstat(file.fileno())
    if not 0 <= offset <= status.st_size - length:
        raise ValueError("the file ends too soon")
    if length < _MIN_MAPPED_BYTES:
        file.seek(offset)
        return file.read(length)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if (mapped := _maps.get(version)) is None:
        mapped = _maps[version] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return memoryview(mapped)[offset : offset + length]
