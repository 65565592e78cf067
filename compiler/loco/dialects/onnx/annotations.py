"""Writes inferred types into the model that a graph was read from."""

from collections.abc import Callable, Iterator, Mapping

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto

from loco import Dim, Graph, Literal, Node, Pull, Push, TensorType, Type, Value, postorder, type_of
from loco.dialects.onnx.disputes import as_constant, contradicts, misjudged
from loco.dialects.onnx.fragility import Secret, misranked
from loco.dialects.onnx.interface import stored_input_types
from loco.dialects.onnx.loading import satisfies_onnx, with_constants
from loco.dialects.onnx.metadata import write_conditions, write_declared
from loco.dialects.onnx.microsoft.generation import Search
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.control import Custom, Loop
from loco.dialects.onnx.ops.reshaping import Shape
from loco.dialects.onnx.scopes import subgraphs
from loco.dialects.onnx.secrecy import annotation_secrets, bearable
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.type_protos import forget_dims, stored_dims, tensor_part, write_type
from loco.inference import input_symbols, input_type, is_reached, types_of
from loco.ir import walk

_UNLISTED = frozenset({Initializer, Pull, Push})


def annotate(graph: Graph, original: GraphProto | None = None) -> None:
    """Replace the annotations of the model that an unedited graph was read from.

    Runtimes build on annotations, so the graph must have been inferred with no assumptions but
    upper bounds.

    Args:
        original: The graph that this one was made from, whose inputs say what runtimes knew.
    """
    source: Source = graph.annotations[Source]
    write_conditions(graph, source.model)
    write_declared(graph, source.model)
    types = types_of(graph)
    found = annotation_secrets(graph, types)
    annotator = _annotate_safely(graph, original, types, found)
    if annotator is not None and found:
        # What a loop with no trip gives follows from ONNX's sizes, even from its wrong ones.
        looped = set(postorder([x for x in graph.nodes if isinstance(x, Loop) and x in found]))
        for info, value, axis in misjudged(graph, types):
            if value.node not in looped:
                annotator.overrule(info, types[value], axis)


def _annotate_safely(
    graph: Graph, original: GraphProto | None, types: dict[Value, Type], found: dict[Node, Secret]
) -> "_Annotator | None":
    """Say as much as a runtime can bear. None if the old annotations have to stay."""
    source: Source = graph.annotations[Source]
    assert isinstance(source.proto, GraphProto)
    told = original or source.proto
    if found and not any(misranked(graph, types.__getitem__)):
        _drop_doubtful_ranks(graph, source.proto, types)
    elif found and not _Annotator(graph, told, found).has_new_inputs:
        return None  # any other annotations would change how buffers are shared
    regions = [r for node in walk(graph) if node.schema.region_names for r in node.regions]
    if not regions or (not found and all(map(is_reached, regions)) and not _unranked(types)):
        annotator = _Annotator(graph, told, found)
        annotator.annotate(graph, source.proto, types)
        return annotator
    # ONNX can derive sizes from a rank, so ask it. If need be, tell it nothing new at all.
    restore, everything = _snapshot(source.proto), dict.fromkeys(walk(graph), Secret.RANK)
    is_stale = _has_false_sizes(source.proto, {v: t for v, t in types.items() if v.node in found})
    for attempt, trusts_ranks in ((found, True), (everything, True), (everything, False)):
        for each in () if trusts_ranks else _graphs(source.proto):
            for info in each.value_info:
                tensor_part(info.type).ClearField("shape")
        annotator = _Annotator(graph, told, attempt)
        annotator.annotate(graph, source.proto, types)
        if is_stale and not annotator.has_new_inputs and _trips_once_folded(graph, source.model):
            restore()  # only the false sizes get a runtime past the branch
            return None
        if satisfies_onnx(source.model):
            return annotator
        restore()
    if original is not None or annotator.has_new_inputs or not satisfies_onnx(source.model):
        # A runtime that loads it all the same infers less than ONNX, and must not be told more.
        annotator = _Annotator(graph, told, dict.fromkeys(found, Secret.RANK))
        annotator.annotate(graph, source.proto, types)
        return annotator
    return None


def _unranked(types: Mapping[Value, Type]) -> list[Value]:
    return [value for value, type_ in types.items() if getattr(type_, "known_dims", ()) is None]


def _drop_doubtful_ranks(graph: Graph, proto: GraphProto, types: Mapping[Value, Type]) -> None:
    """A stale rank would give a Shape a buffer of the wrong length."""
    measured = postorder([node for node in graph.nodes if isinstance(node, Shape)])
    known = {node for node in measured if type(node) is not Custom}
    unranked = {value.name for value in _unranked(types) if value.node in known}
    for info in proto.value_info:
        if info.name in unranked:
            tensor_part(info.type).ClearField("shape")


def _has_false_sizes(proto: GraphProto, inferred: Mapping[Value, Type]) -> bool:
    types = {value.name: type_ for value, type_ in inferred.items()}
    infos = [info for info in (*proto.value_info, *proto.output) if info.name in types]
    return any(contradicts(info.type, types[info.name]) for info in infos)


def _trips_once_folded(graph: Graph, model: ModelProto) -> bool:
    """Whether ONNX's inference fails on what a runtime finds by itself."""
    fixed: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node, Literal) or (node.operands and fixed.issuperset(node.operands)):
            fixed.update(node.results)
    constants = {value.name or "": as_constant(type_of(value)) for value in fixed}
    known = {name: tensor for name, tensor in constants.items() if tensor is not None}
    return satisfies_onnx(model) and not satisfies_onnx(with_constants(model, known))


def _snapshot(proto: GraphProto) -> Callable[[], None]:
    """A function that puts the annotations of a graph and its subgraphs back as they are now."""
    fields = [f for each in _graphs(proto) for f in (each.input, each.value_info, each.output)]
    saved = [list(map(_copy, field)) for field in fields]

    def restore() -> None:
        for field, infos in zip(fields, saved, strict=True):
            del field[:]
            field.extend(infos)

    return restore


class _Spelling(dict[Dim, str]):
    """The text of each formula. Runtimes take dims of one text to be equal, so no two share one."""

    def __init__(self, graph: Graph) -> None:
        super().__init__({symbol: symbol.name for symbol in input_symbols(graph)})
        self._taken = set(self.values())

    def __missing__(self, dim: Dim) -> str:
        text = str(dim)
        while text in self._taken:
            text = f"({text})"
        self._taken.add(text)
        self[dim] = text
        return text


class _Templates(dict[Type, ValueInfoProto | None]):
    """An annotation for each type, made when first needed. None if ONNX cannot state the type."""

    def __init__(self, spelling: _Spelling) -> None:
        self._spell = spelling.__getitem__

    def __missing__(self, type_: Type) -> ValueInfoProto | None:
        if isinstance(type_, TensorType) and type_.plain is not type_:
            info = self[type_.plain]
        else:
            blank = ValueInfoProto()
            info = blank if write_type(type_, blank.type, self._spell) else None
        self[type_] = info
        return info


class _Annotator:
    def __init__(self, graph: Graph, original: GraphProto, found: Mapping[Node, Secret]) -> None:
        self._spelling = _Spelling(graph)
        self._templates = _Templates(self._spelling)
        self._secrets = bearable(graph, found)
        stored = stored_input_types(graph, original)
        self.has_new_inputs = any(pull.type != type_ for pull, type_ in stored.items())
        self._told = {info.name: _copy(info).type for info in original.input}

    def annotate(self, graph: Graph, proto: GraphProto, types: dict[Value, Type]) -> None:
        inferred, is_main = types.copy(), graph.owner is None
        for pull in graph.inputs if is_main else ():
            inferred[pull] = pull.type if pull in self._secrets else input_type(pull)
        inputs: dict[str | None, Value] = {pull.name: pull for pull in reversed(graph.inputs)}
        outputs = {push.name: push.value for push in graph.outputs} | inputs
        for info in proto.input:
            if info.name in inputs:
                told = self._told.get(info.name) if is_main else None
                self._rewrite(info, inputs[info.name], inferred, told)
        for info in proto.output:
            self._rewrite(info, outputs[info.name], inferred)
        self._rewrite_inner(proto, inferred)
        for node in graph.nodes:
            if node.schema.region_names:
                for region in node.regions:
                    self._annotate_region(region)

    def overrule(self, info: ValueInfoProto, type_: Type, axis: int) -> None:
        """State one size. A runtime then forgets ONNX's, by which it would have shared buffers."""
        assert isinstance(type_, TensorType)
        stated = info.type.tensor_type.shape.dim
        for dim in type_.dims[len(stated) :]:
            stated.add(dim_param=self._spelling[dim])
        stated[axis].dim_value = type_.dims[axis]

    def _annotate_region(self, region: Graph) -> None:
        source = region.annotations[Source]
        if source.is_in_function or isinstance(region.owner, Search):
            return
        is_fragile = isinstance(region.owner, Loop) and region.owner in self._secrets
        if is_reached(region) and not is_fragile:
            self.annotate(region, source.proto, types_of(region))
        elif self.has_new_inputs:
            for each in _graphs(source.proto):  # their sizes were recorded for other inputs
                forget_dims([*each.input, *each.value_info, *each.output])

    def _rewrite_inner(self, proto: GraphProto, inferred: Mapping[Value, Type]) -> None:
        """Most annotations are made anew from a template; the others are changed in place."""
        special = {
            value.name: value
            for value in inferred
            if (node := value.node) in self._secrets or type(node) is Custom
        }
        kept = {
            info.name: _copy(info)
            for info in proto.value_info
            if info.doc_string or info.metadata_props or info.name in special
        }
        values = {v.name: v for v in inferred if type(v) not in _UNLISTED or v.name in kept}
        for info in proto.output:
            values.pop(info.name, None)
        for name in filter(None, special):
            if name in values:
                kept.setdefault(name, ValueInfoProto(name=name))
        del proto.value_info[:]
        for name, info in kept.items():
            if name in values:
                self._rewrite(info, values.pop(name), inferred)
            else:
                forget_dims([info])
        append, templates = proto.value_info.append, self._templates
        proto.value_info.extend(info for info in kept.values() if len(info.ListFields()) > 1)
        for value in values.values():
            template = templates[inferred[value]]
            if template is not None and value.name is not None:
                template.name = value.name
                append(template)  # which copies it

    def _rewrite(
        self,
        info: ValueInfoProto,
        value: Value,
        inferred: Mapping[Value, Type],
        told: TypeProto | None = None,
    ) -> None:
        """Change a type in place, keeping the denotations that say what it means."""
        is_only_record = type(value.node) is Custom and stored_dims(info.type) is not None
        if is_only_record and not self.has_new_inputs:
            return
        template = self._templates[inferred[value]]
        old = stored_dims(info.type if told is None else told)
        new = None if template is None else stored_dims(template.type)
        secret = self._secrets.get(value.node, Secret.NOTHING)
        if secret is Secret.RANK and old is None:
            new = None
        if template is None or new is None:
            forget_dims([info])  # they are no facts, but onnx.checker wants an output's rank
            if template is not None and not tensor_part(info.type).elem_type:
                info.type.CopyFrom(template.type)
                tensor_part(info.type).ClearField("shape")
            return
        before = _copy(info).type
        info.type.CopyFrom(template.type)
        _keep_denotations(before, info.type)
        for axis, dim in enumerate(tensor_part(info.type).shape.dim if secret else ()):
            if dim.HasField("dim_value") and (old or [])[axis : axis + 1] != [dim.dim_value]:
                dim.dim_param = self._spelling[dim.dim_value]  # to a runtime, just a name


def _copy(info: ValueInfoProto) -> ValueInfoProto:
    copy = ValueInfoProto()
    copy.CopyFrom(info)
    return copy


def _keep_denotations(old: TypeProto, new: TypeProto) -> None:
    before, after = old.tensor_type.shape.dim, new.tensor_type.shape.dim
    dims = zip(before, after, strict=True) if len(before) == len(after) else ()
    for source, target in [(old, new), *dims]:
        if source.denotation and isinstance(source.denotation, str):
            target.denotation = source.denotation


def _graphs(proto: GraphProto) -> Iterator[GraphProto]:
    yield proto
    for node in proto.node:
        for inner in subgraphs(node.attribute):
            yield from _graphs(inner)
