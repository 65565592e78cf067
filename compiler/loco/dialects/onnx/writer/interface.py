"""Writes what a graph says about its values: inputs, outputs and annotations."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from onnx import GraphProto, ValueInfoProto

from loco import Type
from loco.dialects.onnx.type_protos import write_type


def described(name: str, old: ValueInfoProto | None, type_: Type | None) -> ValueInfoProto:
    """An entry like `old`, under this name, and with this type if one is given."""
    info = ValueInfoProto()
    if old is not None:
        info.CopyFrom(old)
    info.name = name
    if type_ is not None and (written := write_type(type_)) is not None:
        info.type.CopyFrom(written)
    return info


def refill(entries: Any, new: Sequence[ValueInfoProto]) -> None:
    """Replace the content of a repeated field."""
    del entries[:]
    entries.extend(new)


def delete(entries: Any, doomed: Iterable[bool]) -> None:
    """Delete the marked entries of a repeated field, without copying the others."""
    for index, is_doomed in reversed(list(enumerate(doomed))):
        if is_doomed:
            del entries[index]


def drop_annotations(proto: GraphProto, gone: Container[str]) -> None:
    """Delete what is said about values that no longer exist."""
    delete(proto.value_info, [info.name in gone for info in proto.value_info])
    notes = proto.quantization_annotation
    delete(notes, [note.tensor_name in gone for note in notes])
