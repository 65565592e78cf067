"""Model files, loaded and saved without touching their external data."""

import filecmp
import itertools
import math
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import onnx
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    StringStringEntryProto,
    TensorProto,
)
from onnx.external_data_helper import set_external_data

from loco import FormatError, LimitError
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.external import folder_of, locate
from loco.dialects.onnx.scopes import check_text, subgraphs
from loco.files import InputFile, PathLike, is_same_file, replacing

MAX_EMBEDDED_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the nodes
_MIN_EXTERNAL_BYTES = 1024
_ALIGNMENT = 4096  # lets a runtime map each weight


def _format_of(path: Path) -> str:
    registry = onnx.serialization.registry
    return registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def load_model(path: PathLike) -> ModelProto:
    """Load a model in the format that its suffix names, leaving external data on disk."""
    return parse_model(InputFile(path))


def parse_model(file: InputFile) -> ModelProto:
    """Like `load_model`."""
    path, format_ = file.path, _format_of(file.path)
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise LimitError(f"{path} is past protobuf's 2 GB; its weights must be external data")
    try:
        content = file.read() if format_ == "protobuf" else file.read().decode("utf-8-sig")
        with warnings.catch_warnings(action="ignore"):  # that one text format is experimental
            model = onnx.load_model_from_string(content, format_)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # each of onnx's parsers has errors of its own
        reason = (
            error.args[0].decode(errors="replace")
            if error.args and isinstance(error.args[0], bytes)
            else error
        )
        raise FormatError(f"{path} is not an ONNX model in {format_} format: {reason}") from None
    if not model.HasField("graph"):
        raise FormatError(f"{path} is not an ONNX model: it has no graph")
    return model


def save_model(model: ModelProto, path: PathLike, folder: PathLike) -> None:
    """Save a model, all or nothing. `folder` is its old folder or path, where its data lies.

    ONNX lets a model refer only to files under its own folder, so data files that lie elsewhere
    are copied beside it. No file but `path` is ever replaced, and `model` is not changed.
    """
    path, place = Path(path), Path(folder)
    files = data_files(model, place)
    if any(is_same_file(path, file) for file in files.values()):
        raise FormatError(f"{path} holds the model's weights, and would be overwritten")
    with ExitStack() as pending:
        temporary = pending.enter_context(replacing(path))
        is_beside = is_same_file(path.parent, folder_of(place))
        taken = {path.name, *[name for name, file in files.items() if not file.exists()]}
        moved = {}
        for name, file in files.items():
            real = locate(place, name)
            # The new model is no link, so it cannot share a file that is linked in from outside.
            is_shared = is_beside and (real is None or real.is_relative_to(path.parent.resolve()))
            if is_shared or not file.exists():
                continue
            if real is None or not real.is_file():
                raise FormatError(
                    f"the external data {name!r} is not a file inside {folder_of(place)}, so it "
                    "is not copied; write the result into that folder instead"
                )
            moved[name] = _bring_along(real, name, path.parent, taken, pending)
        with relocated(model, moved), warnings.catch_warnings(action="ignore"):
            model = _within_limit(model, path, taken | set(files), pending)
            try:
                content = onnx.serialization.registry.get(_format_of(path)).serialize_proto(model)
            except ValueError as error:
                raise LimitError(f"the model cannot be saved: {error}") from None
        temporary.write_bytes(content)


def _within_limit(model: ModelProto, path: Path, taken: set[str], pending: ExitStack) -> ModelProto:
    """The model or, if protobuf cannot hold it, a copy whose weights are in a file beside it."""
    sizes = [_embedded_bytes(tensor) for tensor in _tensors(model.graph)]
    if sum(sizes) <= MAX_EMBEDDED_BYTES:
        return model
    names = (f"{path.name}.data{f'.{n}' if n > 1 else ''}" for n in itertools.count(1))
    name = next(x for x in names if x not in taken and not os.path.lexists(path.parent / x))
    copy = ModelProto()
    copy.CopyFrom(model)
    with pending.enter_context(replacing(path.parent / name)).open("wb") as file:
        for tensor, size in zip(_tensors(copy.graph), sizes, strict=True):
            if size >= _MIN_EXTERNAL_BYTES:
                offset = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                set_external_data(tensor, name, offset, file.write(tensor.raw_data))
                tensor.ClearField("raw_data")
    return copy


def _embedded_bytes(tensor: TensorProto) -> int:
    """Worked out from its shape, since asking protobuf for the data copies it."""
    if not tensor.HasField("raw_data") or tensor.data_type == TensorProto.STRING:
        return 0
    return from_onnx(tensor.data_type).byte_size(math.prod(tensor.dims))


@contextmanager
def relocated(model: ModelProto, moved: Mapping[str, str]) -> Iterator[None]:
    """Have the model refer to its data files by other names, for the length of a block."""
    entries = [
        (e, e.value) for e in (_location_entries(model) if moved else ()) if e.value in moved
    ]
    try:
        for entry, old in entries:
            entry.value = moved[old]
        yield
    finally:
        for entry, old in entries:
            entry.value = old


def _bring_along(
    source: Path, location: str, folder: Path, taken: set[str], pending: ExitStack
) -> str:
    """Copy one data file into a folder under a free name, and return that name."""
    stem = location.replace("/", "_")
    target, attempt = folder / stem, 1
    while target.name in taken or os.path.lexists(target):
        is_candidate = target.name not in taken and not target.is_symlink()
        if is_candidate and filecmp.cmp(source, target, shallow=False):
            return target.name
        attempt += 1
        target = folder / f"{stem}.{attempt}"
    taken.add(target.name)
    shutil.copyfile(source, pending.enter_context(replacing(target)))
    return target.name


def data_files(model: ModelProto, place: Path) -> dict[str, Path]:
    """The files that a model refers to, by location, whether or not they exist."""
    locations = dict.fromkeys(entry.value for entry in _location_entries(model))
    check_text(locations)
    if any("\0" in location for location in locations):
        raise FormatError("the location of some external data holds a null character")
    return {location: folder_of(place) / location for location in locations}


def _location_entries(model: ModelProto) -> list[StringStringEntryProto]:
    return [e for t in _external_tensors(model) for e in t.external_data if e.key == "location"]


def _external_tensors(model: ModelProto) -> list[TensorProto]:
    """Every tensor whose data is in another file, wherever in the model it is."""
    graphs = [g for info in model.training_info for g in (info.initialization, info.algorithm)]
    tensors = (t for owner in (model.graph, *model.functions, *graphs) for t in _tensors(owner))
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def _tensors(owner: GraphProto | FunctionProto) -> Iterator[TensorProto]:
    attributes = [attribute for node in owner.node for attribute in node.attribute]
    sparse = [a.sparse_tensor for a in attributes if a.type == AttributeProto.SPARSE_TENSOR]
    if isinstance(owner, GraphProto):
        yield from owner.initializer
        sparse += owner.sparse_initializer
    else:
        attributes += owner.attribute_proto
    for attribute in attributes:
        yield from (attribute.t,) if attribute.type == AttributeProto.TENSOR else attribute.tensors
        sparse += attribute.sparse_tensors
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
    for graph in subgraphs(attributes):
        yield from _tensors(graph)
