"""The `.pt2` container: a program as JSON, and the raw bytes of its weights."""

import contextlib
import functools
import json
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from loco import Array, DType, FormatError, LimitError, Tensor

SCHEMA_VERSION = 8
MAX_JSON_BYTES = 2**29
_DTYPE_NAMES = """1 uint8 2 int8 3 int16 4 int32 5 int64 6 float16 7 float32 8 float64 10 complex64
    11 complex128 12 bool 13 bfloat16 28 uint16 29 float8_e4m3fn 30 float8_e5m2 31 float8_e4m3fnuz
    32 float8_e5m2fnuz 33 float8_e8m0fnu 34 uint32 35 uint64""".split()  # noqa: SIM905
_DTYPES = {
    int(code): DType.by_name[name]
    for code, name in zip(_DTYPE_NAMES[::2], _DTYPE_NAMES[1::2], strict=True)
}
STRIDED = 7


def dtype_of(code: int) -> DType:
    """The dtype for a number of the schema's `ScalarType`."""
    if code not in _DTYPES:
        raise FormatError(f"the program has a dtype, number {code}, that loco lacks")
    return _DTYPES[code]


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise FormatError(f"it is damaged, or not a .pt2 archive: {error}") from None


class Archive:
    """An open archive. It closes its stream once no weight can be asked for."""

    def __init__(self, stream: BinaryIO) -> None:
        weakref.finalize(self, stream.close)
        with _unzipping():
            self._zip = zipfile.ZipFile(stream)
        self._entries = {info.filename.partition("/")[2]: info for info in self._zip.infolist()}
        if "archive_format" not in self._entries:
            raise FormatError(
                "it is not what torch.export.save writes; a checkpoint or a TorchScript module "
                "has to be exported first"
            )
        if "byteorder" in self._entries and self._read("byteorder", 8) != b"little":
            raise FormatError("it was written on a big-endian machine")

    def program(self) -> Any:
        """The serialised `ExportedProgram`."""
        program = self._json("models/model.json")
        version = program["schema_version"]
        if version["major"] != SCHEMA_VERSION:
            raise FormatError(
                f"it has schema version {version['major']}.{version['minor']}, and loco reads "
                f"version {SCHEMA_VERSION}"
            )
        return program

    def weight(self, path: str) -> Tensor:
        """The tensor with a qualified name. Its data is read when it is first needed."""
        folder, payload = self._payloads[path]
        if payload["use_pickle"]:
            raise FormatError(f"the weight {path!r} is pickled, and loco never unpickles")
        meta, entry = payload["tensor_meta"], f"data/{folder}/{payload['path_name']}"
        dtype, offset = dtype_of(meta["dtype"]), meta["storage_offset"]["as_int"]
        shape, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        width = dtype.numpy.itemsize
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        end = (last + 1) * width if all(shape) else 0
        if meta["layout"] != STRIDED or min([offset, *shape, *strides]) < 0:
            raise FormatError(f"the weight {path!r} is not a plain strided tensor")
        if end and end > self._entry(entry).file_size:
            raise FormatError(f"the weight {path!r} lies past the end of {entry}")

        def load() -> Array:
            if not end:
                return np.zeros(shape, dtype.numpy)
            steps = [step * width for step in strides]
            return np.ndarray(shape, dtype.numpy, self._read(entry, end), offset * width, steps)

        return Tensor.deferred(dtype, shape, load)

    @functools.cached_property
    def _payloads(self) -> dict[str, tuple[str, Any]]:
        return {
            path: (folder, payload)
            for folder in ("weights", "constants")
            for path, payload in self._json(f"data/{folder}/model_{folder}_config.json")[
                "config"
            ].items()
        }

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self._entries:
            raise FormatError(f"the archive has no {name}")
        return self._entries[name]

    def _read(self, name: str, count: int) -> bytes:
        with _unzipping(), self._zip.open(self._entry(name)) as stream:
            return stream.read(count)

    def _json(self, name: str) -> Any:
        if (size := self._entry(name).file_size) > MAX_JSON_BYTES:
            raise LimitError(f"{name} has {size:,} bytes, and the limit is {MAX_JSON_BYTES:,}")
        try:
            return json.loads(self._read(name, size))
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{name} is not valid JSON: {error}") from None
