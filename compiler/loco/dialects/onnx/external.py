"""Finds the bytes of an external tensor."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from onnx import TensorProto

from loco import Declined
from loco.dialects.onnx.dtypes import from_onnx


class Extent(NamedTuple):
    """The stretch of a file that holds one tensor's data."""

    path: Path
    offset: int
    length: int


def extent_of(tensor: TensorProto, folder: Path | None) -> Extent:
    """Where an external tensor's data lies.

    Raises:
        Declined: If it is not all there, or not inside `folder`: a model is not to be trusted with
            the rest of the disk.
    """
    what = f"the external data of {tensor.name!r}"
    entries = {e.key: e.value for e in tensor.external_data}
    if folder is None:
        raise Declined(f"{what} cannot be found without the model's folder")
    try:
        path = Path(os.path.realpath(folder / entries.get("location", "")))
        offset = int(entries.get("offset", 0))
        length = from_onnx(tensor.data_type).byte_size(math.prod(tensor.dims))
        if not path.is_relative_to(os.path.realpath(folder)):
            raise Declined(f"{what} lies outside the model's folder")
        if not path.is_file():
            raise Declined(f"{what} is missing")
        if int(entries.get("length", length)) not in (0, length):
            raise Declined(f"{what} has the wrong length for its shape")
        if not 0 <= offset <= path.stat().st_size - length:
            raise Declined(f"{what} runs past the end of {path.name}")
    except (OSError, ValueError) as error:
        raise Declined(f"{what} cannot be read: {error}") from None
    return Extent(path, offset, length)
