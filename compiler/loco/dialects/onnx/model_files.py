"""Model files, loaded and saved without touching their external data."""

import filecmp
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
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

from loco import FormatError, LimitError
from loco.dialects.onnx.scopes import subgraphs
from loco.files import PathLike, replacing


def _format_of(path: Path) -> str:
    registry = onnx.serialization.registry
    return registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def load_model(path: PathLike) -> ModelProto:
    """Load a model in the format that its suffix names, leaving external data on disk."""
    path = Path(path)
    format_ = _format_of(path)
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise LimitError(f"{path} is past protobuf's 2 GB; its weights must be external data")
    try:
        content = path.read_bytes() if format_ == "protobuf" else path.read_text("utf-8-sig")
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
    """Save a model whose external data lies in `folder`, all or nothing.

    ONNX lets a model refer only to files under its own folder, so if `path` is elsewhere the data
    files are copied beside it. No file but `path` is ever replaced, and `model` is not changed.
    """
    path, folder = Path(path), Path(folder)
    entries = _location_entries(model)
    before = [entry.value for entry in entries]
    locations = list(dict.fromkeys(before))
    check_spares_weights(path, [folder / location for location in locations])
    with ExitStack() as pending:
        temporary = pending.enter_context(replacing(path))
        if path.parent.resolve() != folder.resolve():
            taken = {path.name, *[name for name in locations if not (folder / name).exists()]}
            moved = {name: _bring_along(name, folder, path, taken, pending) for name in locations}
            pending.callback(_relocate, entries, before)
            _relocate(entries, [moved[name] for name in before])
        format_ = _format_of(path)
        with warnings.catch_warnings(action="ignore"):
            try:
                content = onnx.serialization.registry.get(format_).serialize_proto(model)
            except ValueError as error:
                raise LimitError(f"the model cannot be saved: {error}") from None
        temporary.write_bytes(content)


def _relocate(entries: list[StringStringEntryProto], locations: list[str]) -> None:
    for entry, location in zip(entries, locations, strict=True):
        entry.value = location


def _bring_along(
    location: str, folder: Path, model_path: Path, taken: set[str], pending: ExitStack
) -> str:
    """Copy one data file beside a saved model under a free name, and return that name."""
    source = folder / location
    if not source.exists():
        return location
    if not source.resolve().is_relative_to(folder.resolve()) or not source.is_file():
        raise FormatError(
            f"the external data {location!r} is not a file inside {folder}, so it is not copied; "
            "write the result into that folder instead"
        )
    stem = location.replace("/", "_")
    target, attempt = model_path.parent / stem, 1
    while target.name in taken or os.path.lexists(target):
        is_candidate = target.name not in taken and not target.is_symlink()
        if is_candidate and filecmp.cmp(source, target, shallow=False):
            return target.name
        attempt += 1
        target = model_path.parent / f"{stem}.{attempt}"
    taken.add(target.name)
    shutil.copyfile(source, pending.enter_context(replacing(target)))
    return target.name


def check_spares_weights(path: Path, weights: Iterable[Path]) -> None:
    """Refuse to write a model over one of the files in `weights`."""
    if path.resolve() in {file.resolve() for file in weights}:
        raise FormatError(f"{path} holds the model's weights, and would be overwritten")


def data_files(model: ModelProto, folder: Path) -> list[Path]:
    """The files that a model in `folder` refers to, whether or not they exist."""
    return [folder / name for name in dict.fromkeys(e.value for e in _location_entries(model))]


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
