"""Writes what a graph says about its values: inputs, outputs and annotations."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from onnx import GraphProto, TensorShapeProto, TypeProto, ValueInfoProto

from loco import Graph, Pull, TensorType, Type
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.interface import Interface
from loco.dialects.onnx.type_protos import write_type


def stored_input_types(graph: Graph, proto: GraphProto) -> dict[Pull, Type | None]:
    """The type that each input has in the file, if it is there."""
    names = {pull.name for pull in graph.inputs}
    types = Interface([info for info in proto.input if info.name in names], {}).types
    return {pull: types.get(pull.name or "") for pull in graph.inputs}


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


def state_ranks(proto: GraphProto, types: Mapping[str, TensorType]) -> None:
    """Give each named tensor an annotation with at least its dtype and rank."""
    infos = {info.name: info for info in (*proto.value_info, *proto.output, *proto.input)}
    for name, known in types.items():
        if known.dtype is None or known.known_dims is None:
            continue
        type_ = (infos[name] if name in infos else proto.value_info.add(name=name)).type.tensor_type
        if not type_.HasField("shape"):
            type_.elem_type = to_onnx(known.dtype)
            type_.shape.SetInParent()
            type_.shape.dim.extend([TensorShapeProto.Dimension()] * known.rank)


def forget_dims(infos: Iterable[ValueInfoProto]) -> None:
    """Clear the sizes in annotations that were made for other inputs."""
    for info in infos:
        type_: TypeProto = info.type
        while (kind := type_.WhichOneof("value")) in ("sequence_type", "optional_type"):
            type_ = getattr(type_, str(kind)).elem_type
        for dim in type_.tensor_type.shape.dim:
            dim.ClearField("value")
