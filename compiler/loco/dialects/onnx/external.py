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
from loco.files import BLOB_FOLDER
from loco.types import from_raw

_MIN_MAPPED_BYTES = 2**16

# A map holds a descriptor, so all the tensors of a file share one.
_maps: WeakValueDictionary[tuple[int, ...], mmap.mmap] = WeakValueDictionary()


def folder_of(place: Path) -> Path:
    """The folder of a model that is given by its folder or by its path."""
    return place.parent if place.exists() and not place.is_dir() else place


def locate(place: Path, location: str) -> Path | None:
    """The real path of a model's data file, or None if that is not the model's to read.

    It may lie in the model's folder. Where the model is a link, it may also be a link into the
    folder that the model really lies in, as in the Hugging Face cache.
    """
    folder = folder_of(place)
    named = folder / location
    real = Path(os.path.realpath(named))
    if real.is_relative_to(os.path.realpath(folder)):
        return real
    if not Path(os.path.abspath(named)).is_relative_to(os.path.abspath(folder)):
        return None
    models = [place] if place != folder else []
    if place == folder and real.parent.name == BLOB_FOLDER:
        models += folder.glob("*.onnx")
    stores = {Path(os.path.realpath(model)).parent for model in models if model.is_file()}
    return real if real.parent in stores else None


def load_external(tensor: TensorProto, folder: Path | None) -> Array:
    """The tensor's data. A large one is mapped, so only the parts that are used are read.

    Raises:
        Declined: If it is not all there, or not the model's own: a model is not to be trusted with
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
        path = locate(folder, entries.get("location", ""))
        if path is None:
            raise Declined(f"{what} lies outside the model's folder")
        if not path.is_file():
            raise Declined(f"{what} is missing")
        if int(entries.get("length", 0)) not in (0, length):
            raise Declined(f"{what} has the wrong length for its shape")
        with path.open("rb") as file:
            data = _read(file, int(entries.get("offset", 0)), length)
    except (OSError, TypeError, ValueError) as error:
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
