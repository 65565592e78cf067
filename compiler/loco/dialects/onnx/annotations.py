"""Writes inferred types into the model that a graph was read from."""

import json
from collections.abc import Iterable

from onnx import GraphProto, ModelProto, ValueInfoProto

from loco import Graph, Pull, Push, Type, conditions, type_of
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.reader import Source
from loco.dialects.onnx.type_protos import write_type
from loco.inference import input_type, types_of
from loco.types import TensorType

CONDITIONS_KEY = "loco.conditions"
DECLARED_KEY = "loco.declared"
_UNLISTED = frozenset({Initializer, Pull, Push})


def annotate(graph: Graph) -> None:
    """Replace the annotations of the model that an inferred, unedited graph was read from."""
    source = graph.annotations[Source]
    _Annotator().annotate(graph, source.proto)
    _write_conditions(graph, source.model)


def _write_conditions(graph: Graph, model: ModelProto) -> None:
    entries = {
        CONDITIONS_KEY: [constraint.as_json() for constraint in conditions(graph)],
        DECLARED_KEY: [str(condition) for condition in graph.declared],
    }
    for index in reversed(range(len(model.metadata_props))):
        if model.metadata_props[index].key in entries:
            del model.metadata_props[index]
    for key, value in entries.items():
        if value:
            model.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))


class _Templates(dict[Type, ValueInfoProto | None]):
    """An annotation for each type, made when first needed. None if ONNX cannot state the type."""

    def __missing__(self, type_: Type) -> ValueInfoProto | None:
        if isinstance(type_, TensorType) and type_.plain is not type_:
            info = self[type_.plain]
        else:
            blank = ValueInfoProto()
            info = blank if write_type(type_, blank.type) else None
        self[type_] = info
        return info


class _Annotator:
    def __init__(self) -> None:
        self._templates = _Templates()

    def annotate(self, graph: Graph, proto: GraphProto) -> None:
        documented = {
            info.name: info for info in proto.value_info if info.doc_string or info.metadata_props
        }
        types = {
            value.name: type_
            for value, type_ in types_of(graph).items()
            if type(value) not in _UNLISTED or value.name in documented
        }
        is_main = graph.owner is None
        inputs = {
            pull.name: input_type(pull) if is_main else type_of(pull)
            for pull in reversed(graph.inputs)
        }
        self._rewrite(proto.input, inputs)
        self._rewrite(proto.output, {push.name: type_of(push) for push in graph.outputs} | inputs)
        kept = [ValueInfoProto.FromString(info.SerializeToString()) for info in documented.values()]
        self._rewrite(kept, types)
        for info in (*proto.output, *kept):
            types.pop(info.name, None)
        del proto.value_info[:]
        proto.value_info.extend(kept)
        self._append(proto, types)
        for node in graph.nodes:
            if node.schema.region_names:
                for region in node.regions:
                    source = region.annotations[Source]
                    if not source.is_in_function:
                        self.annotate(region, source.proto)

    def _append(self, proto: GraphProto, types: dict[str | None, Type]) -> None:
        append, templates = proto.value_info.append, self._templates
        for name, type_ in types.items():
            info = templates[type_]
            if info is not None and name is not None:
                info.name = name
                append(info)  # which copies it

    def _rewrite(self, infos: Iterable[ValueInfoProto], types: dict[str | None, Type]) -> None:
        """Change types in place, keeping the denotations that say what they mean."""
        for info in infos:
            if info.name not in types:
                continue
            written = self._templates[types[info.name]]
            if written is None:  # an output has to keep a dtype, but its old shape is no fact
                if info.type.HasField("tensor_type"):
                    info.type.tensor_type.ClearField("shape")
                continue
            denotation = info.type.denotation
            meanings = [dim.denotation for dim in info.type.tensor_type.shape.dim]
            info.type.CopyFrom(written.type)
            if denotation:
                info.type.denotation = denotation
            dims = info.type.tensor_type.shape.dim
            for dim, meaning in zip(dims, meanings, strict=False):
                if meaning and len(dims) == len(meanings):
                    dim.denotation = meaning
