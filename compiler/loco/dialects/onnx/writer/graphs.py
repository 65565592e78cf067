"""Writes a model, by refilling a copy of the one that the graph was read from."""

from collections.abc import Sequence

import attrs
import onnx
from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from loco import UNKNOWN, Graph, GraphError, Literal, Node, Pull, Push, Type, Value, type_of
from loco.dialects.onnx.interface import stored_input_types
from loco.dialects.onnx.metadata import declared_in, write_declared
from loco.dialects.onnx.microsoft.generation import Search
from loco.dialects.onnx.ops.base import Constant, FromOnnx, Initializer
from loco.dialects.onnx.ops.control import Call, Custom
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.tensors import StoredTensor
from loco.dialects.onnx.type_protos import forget_dims
from loco.dialects.onnx.writer import interface
from loco.dialects.onnx.writer.names import Inventor, Names
from loco.dialects.onnx.writer.nodes import tensor_proto, write_constant, write_node
from loco.inference import input_type
from loco.ir import walk

_OPSET_FOR_IDENTITY = 13  # for a model that imports no default domain of its own
_OPSET_OF_INTEGER_CONSTANTS = 9


def write_model(graph: Graph, *, opset: int | None = None) -> ModelProto:
    """The model for a graph, which is not changed.

    A graph that `read_model` made, and that has only ONNX's nodes, keeps all that was not edited as
    it was read, external references included. So do the model's functions: an edit in the body of
    a call is not written. If an input has a new shape, the sizes in old annotations are cleared.

    Any other graph goes through the canonical dialect, and is annotated with formulas.

    Args:
        opset: Write this opset, from 18 on, through the canonical dialect. By default that is 23,
            or a later one if the graph needs it.

    Raises:
        FormatError: If some op cannot be lowered, or ONNX has nothing like it.
        GraphError: If the graph's names clash.
    """
    if graph.owner is not None:
        raise GraphError("a region is written with the graph that holds it")
    source = graph.annotation(Source)
    is_native = all(isinstance(node, FromOnnx | Initializer | Pull | Push) for node in walk(graph))
    if source is None or opset is not None or not is_native:
        from loco.dialects.onnx.exporter import export  # which builds on this package

        return export(graph, opset)
    model = ModelProto()
    model.CopyFrom(source.model)
    stored = stored_input_types(graph, model.graph)
    is_stale = any(type_ not in (None, pull.type) for pull, type_ in stored.items())
    retyped = {pull for pull, type_ in stored.items() if pull.type != type_}
    if retyped or list(graph.declared) != declared_in(model, graph):
        retyped |= {pull for pull in stored if input_type(pull) != pull.type}
        write_declared(graph, model)
    job = _Job(model, is_stale, retyped)
    _GraphWriter(job, graph, model.graph, Names(Inventor(graph), None), graph.inputs).write()
    return model


def default_opset(model: ModelProto) -> int | None:
    """The version of the default domain that a model imports, if it does."""
    imports = model.opset_import
    return next((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), None)


@attrs.define
class _Job:
    """What the writers of all of a model's graphs share."""

    model: ModelProto
    has_stale_annotations: bool
    retyped_inputs: set[Pull]


class _GraphWriter:
    def __init__(
        self, job: _Job, graph: Graph, proto: GraphProto, names: Names, inputs: Sequence[Pull]
    ) -> None:
        self._job, self._graph, self._proto = job, graph, proto
        self._names, self._inputs = names, inputs
        self._is_main = graph.owner is None
        self._folded: set[str] = set()
        self._sources: set[int] = set()

    def write(self) -> None:
        graph, proto = self._graph, self._proto
        before = {name for node in proto.node for name in node.output}
        before.update(tensor.name for tensor in proto.initializer)
        del proto.node[:]
        for pull in self._inputs:
            self._check_name(pull, self._names.define(pull, may_hide=True))
        outputs = self._name_outputs()
        pushed = {push.value for push in graph.outputs}
        literals = [node for node in graph.nodes if isinstance(node, Literal)]
        initializers = [node for node in literals if self._is_initializer(node, node in pushed)]
        self._write_initializers(initializers)
        skipped = set(initializers)
        for node in graph.nodes:
            if node not in skipped and not isinstance(node, Pull | Push):
                self._write_node(node)
        self._write_inputs()
        self._write_outputs(outputs)
        interface.drop_annotations(proto, before - self._names.defined)
        interface.delete(proto.value_info, [i.name in self._folded for i in proto.value_info])
        if self._job.has_stale_annotations and not isinstance(graph.owner, Search):
            inner = () if self._is_main else proto.input
            forget_dims([*proto.value_info, *proto.output, *inner])

    def _check_name(self, node: Pull | Push, name: str) -> None:
        if self._is_main and name != node.name:
            raise GraphError(f"{node} needs a name that no other input or output has")

    def _name_outputs(self) -> list[str]:
        """The name of each output. A value takes the name of the first output that it is."""
        names, given = self._names, {}
        for push in self._graph.outputs:
            key = push.value, push.name
            if push.value in names and names[push.value] == push.name:
                given[key] = names[push.value]
            elif key not in given:
                given[key] = names.reserve(push.name)
                self._check_name(push, given[key])
                if push.value not in names:
                    names.assign(push.value, given[key])
        return [given[push.value, push.name] for push in self._graph.outputs]

    def _is_initializer(self, node: Literal, is_output: bool) -> bool:
        if isinstance(node, Constant):
            return False
        if self._job.model.ir_version < 4 and not self._is_main:
            return self._was_stored(node)  # a new one would have to be an input as well
        # Not every runtime takes an initializer as an output.
        may_be_node = (default_opset(self._job.model) or 0) >= _OPSET_OF_INTEGER_CONSTANTS
        is_new = not self._was_stored(node)
        return not (is_output and may_be_node and is_new)

    @staticmethod
    def _was_stored(node: Literal) -> bool:
        source = getattr(node, "source", None)
        return isinstance(node.tensor, StoredTensor) and node.tensor.proto is source

    def _write_initializers(self, nodes: Sequence[Literal]) -> None:
        """The copy already holds the weights, so keep those in place and add only the rest."""
        proto, names = self._proto, self._names
        source = self._graph.annotation(Source)
        original = source.proto if source and isinstance(source.proto, GraphProto) else GraphProto()
        in_place = {id(t): t for t in (*original.initializer, *original.sparse_initializer)}
        kept = {pull.name for pull in self._inputs}
        for note in proto.quantization_annotation:
            kept.update(entry.value for entry in note.quant_parameter_tensor_names)
        added = []
        for node in nodes:
            name, stored = names.define(node, may_hide=True), tensor_proto(node.tensor)
            if id(stored) in in_place and _named_part(stored).name == name:
                kept.add(name)
            else:
                kept.discard(name)
                added.append((name, stored))
        for entries in (proto.initializer, proto.sparse_initializer):
            interface.delete(entries, [_named_part(entry).name not in kept for entry in entries])
        for name, stored in added:
            is_dense = isinstance(stored, TensorProto)
            entry = proto.initializer.add() if is_dense else proto.sparse_initializer.add()
            entry.CopyFrom(stored)
            _named_part(entry).name = name
            self._folded.add(name)

    def _write_node(self, node: Node) -> None:
        names = self._names
        if isinstance(node, Literal):
            write_constant(node, names.define(node), self._proto.node.add())
            return
        if isinstance(node, Custom):  # its subgraphs are not looked into, so their names must hold
            for value, name in zip(node.captured, node.captured_names, strict=True):
                if not names.is_visible(name):
                    self._write_identity(value, name)
        proto = self._proto.node.add()
        write_node(node, names, proto)
        if proto.name:  # a copy shares its source, and onnxruntime refuses two nodes of one name
            source = id(getattr(node, "source", None))
            if source in self._sources:
                proto.name = names.inventor.invent(f"{proto.name}_copy")
            self._sources.add(source)
        if node.schema.region_names and not isinstance(node, Call):
            self._write_regions(node, proto)
        stored = proto.output[:]
        proto.output[:] = [
            ""
            if stored[index : index + 1] == [""] and self._is_unused(value)
            else names.define(value)
            for index, value in enumerate(node.results)
        ]

    def _is_unused(self, value: Value) -> bool:
        return not self._graph.users(value)

    def _write_regions(self, node: Node, proto: NodeProto) -> None:
        captured = [self._names[value] for value in getattr(node, "captured", ())]
        for attribute in proto.attribute:
            if attribute.name not in node.schema.region_names:
                continue
            region: Graph = getattr(node, attribute.name)
            source = region.annotation(Source)
            if source is not None and isinstance(source.proto, GraphProto):
                attribute.g.CopyFrom(source.proto)
            else:
                attribute.g.CopyFrom(GraphProto(name=region.name or attribute.name))
            names, count = (
                Names(self._names.inventor, self._names),
                len(region.inputs) - len(captured),
            )
            names.capture(region.inputs[count:], captured)
            _GraphWriter(self._job, region, attribute.g, names, region.inputs[:count]).write()

    def _write_identity(self, value: Value, name: str) -> None:
        if default_opset(self._job.model) is None:
            self._job.model.opset_import.add(domain="", version=_OPSET_FOR_IDENTITY)
        self._proto.node.add(op_type="Identity", input=[self._names[value]], output=[name])
        self._names.defined.add(name)

    def _write_inputs(self) -> None:
        proto, job = self._proto, self._job
        old = {info.name: info for info in proto.input}
        infos = {}
        for pull in self._inputs:
            name, stored = self._names[pull], old.get(pull.name or "")
            is_retyped = stored is None or pull in job.retyped_inputs
            infos[name] = interface.described(
                name, stored, input_type(pull) if is_retyped else None
            )
        is_in_order = [name for name in old if name in infos] == list(infos)
        if job.model.ir_version < 4:  # then an initializer had to be listed as an input
            for tensor in proto.initializer:
                if tensor.name in self._folded:
                    make = onnx.helper.make_tensor_value_info
                    infos[tensor.name] = make(tensor.name, tensor.data_type, tensor.dims)
                elif tensor.name in old:
                    infos[tensor.name] = interface.described(tensor.name, old[tensor.name], None)
        order = old | infos if is_in_order else infos
        interface.refill(proto.input, [infos[name] for name in order if name in infos])

    def _write_outputs(self, output_names: Sequence[str]) -> None:
        old = {info.name: info for info in (*self._proto.value_info, *self._proto.output)}
        infos = []
        for push, name in zip(self._graph.outputs, output_names, strict=True):
            stored = old.get(push.name or "")
            infos.append(interface.described(name, stored, None if stored else _output_type(push)))
            if name == self._names[push.value] or name in self._names.defined:
                continue
            if infos[-1].type.WhichOneof("value") in (None, "tensor_type"):
                self._write_identity(push.value, name)
            else:
                self._write_again(push.value, name)
        interface.refill(self._proto.output, infos)

    def _write_again(self, value: Value, name: str) -> None:
        """Identity takes no maps, nor sequences in older opsets, so repeat the producer instead."""
        node = value.node
        if isinstance(node, Pull) or node.regions or node.is_random or len(node.results) > 1:
            self._write_identity(value, name)
            return
        proto = self._proto.node.add()
        write_node(node, self._names, proto)
        proto.output[:] = [name]
        proto.ClearField("name")
        self._names.defined.add(name)


def _output_type(push: Push) -> Type:
    inferred = type_of(push)
    return push.type if inferred is UNKNOWN else inferred


def _named_part(tensor: TensorProto | SparseTensorProto) -> TensorProto:
    return tensor if isinstance(tensor, TensorProto) else tensor.values
