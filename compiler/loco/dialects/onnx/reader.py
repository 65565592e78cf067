"""Reads a `ModelProto` into a graph, without its weights."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto
from onnx.defs import onnx_ml_opset_version, onnx_opset_version

from loco import FormatError, Graph, GraphError, Node, Op, Pull, Push, Value
from loco.dialects.onnx.functions import Functions, bound
from loco.dialects.onnx.interface import Interface, rank_and_dtype
from loco.dialects.onnx.metadata import declared_in
from loco.dialects.onnx.node_builders import NodeBuilder, builder_for, canonical_domain, class_for
from loco.dialects.onnx.ops.base import Initializer, readable
from loco.dialects.onnx.ops.control import Call, Custom
from loco.dialects.onnx.scopes import captured_names, check_text, describe, in_order
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.tensors import read_sparse_tensor, read_tensor
from loco.garbage import collector_paused
from loco.symbolic import DimLike

_MAX_REMEMBERED_BYTES = 1024  # larger attributes are weights, which do not repeat
# onnxruntime reads the ops of a domain that a model does not import at its newest version.
_NEWEST_OPSETS = {
    "": onnx_opset_version(),
    "ai.onnx.ml": onnx_ml_opset_version(),
    "com.microsoft": 1,
}
_bytes = AttributeProto.SerializeToString

_Kind = tuple[Any, ...]  # op, domain, numbers of inputs and outputs, then each attribute's bytes
Scope = dict[str, Value | None]


@collector_paused
def read_model(
    model: ModelProto,
    *,
    inputs: Mapping[str, Sequence[DimLike]] | None = None,
    constant_initializers: bool = False,
    folder: str | os.PathLike[str] | None = None,
) -> Graph:
    """The graph of an ONNX model. It refers to the model's protos, which must then not change.

    Args:
        inputs: Shapes to use instead of the stored ones, by input name.
        constant_initializers: Treat initializers that are also inputs as constants.
        folder: The model's folder, or its path. Without it, external data counts as missing.

    Raises:
        FormatError: If it is not a model.
        GraphError: If its nodes do not form a valid graph.
    """
    if not isinstance(model, ModelProto) or not model.HasField("graph"):
        raise FormatError("this is not an ONNX model: it has no graph")
    return _Reader(
        model, None if folder is None else Path(folder), inputs or {}, constant_initializers
    ).read()


class _Place(NamedTuple):
    """What a node's meaning depends on, besides the node."""

    opsets: dict[str, int]
    arguments: Mapping[str, AttributeProto] | None  # of the enclosing call
    builders: dict[_Kind, NodeBuilder]


class _Reader:
    def __init__(
        self,
        model: ModelProto,
        folder: Path | None,
        overrides: Mapping[str, Sequence[DimLike]],
        constant_initializers: bool,
    ) -> None:
        self._model, self._folder = model, folder
        self._functions = Functions(model.functions)
        # Before IR version 4 every initializer had to be listed as an input.
        self._inputs_are_constant = constant_initializers or model.ir_version < 4
        self._inputs = self._real_inputs(model.graph)
        self._interface = Interface(self._inputs, overrides)
        self._declared: dict[Graph, Mapping[str, ValueInfoProto]] = {}

    def read(self) -> Graph:
        proto = self._model.graph
        self._functions.check_expansion(proto.node)
        graph = Graph(readable(proto.name) or None)
        graph.dim_namer = self._interface.namer
        scope = self._bind(
            graph, [Pull(self._interface.types[i.name], name=i.name) for i in self._inputs]
        )
        graph.declared = declared_in(self._model, graph)
        return self._fill(
            graph, proto, scope, _Place(_NEWEST_OPSETS | _opsets(self._model), None, {})
        )

    def _real_inputs(self, proto: GraphProto) -> list[ValueInfoProto]:
        constant = {t.name for t in proto.initializer} if self._inputs_are_constant else ()
        return [info for info in proto.input if info.name not in constant]

    @staticmethod
    def _bind(graph: Graph, pulls: list[Pull]) -> Scope:
        return {"": None} | {pull.name or "": graph.load(pull) for pull in pulls}

    def _subgraph(
        self, proto: GraphProto, captured: list[str], place: _Place, absent: Scope
    ) -> Graph:
        graph = Graph(readable(proto.name) or None)
        formal = [Pull(rank_and_dtype(info), name=info.name) for info in self._real_inputs(proto)]
        scope = absent | self._bind(graph, formal)
        # Both branches of an If capture the same values, and one may reuse such a name itself.
        own = {name for node in proto.node for name in node.output}
        own.update(tensor.name for tensor in proto.initializer)
        for name in captured:
            pull = graph.load(Pull(name=name))
            if name not in own:
                scope.setdefault(name, pull)
        return self._fill(graph, proto, scope, place)

    def _fill(self, graph: Graph, proto: GraphProto, scope: Scope, place: _Place) -> Graph:
        for tensor in proto.initializer:
            if (name := tensor.name) not in scope:
                scope[name] = graph.load(
                    Initializer(read_tensor(tensor, self._folder), name=name, source=tensor)
                )
        for sparse in proto.sparse_initializer:
            if (name := sparse.values.name) not in scope:
                scope[name] = graph.load(
                    Initializer(read_sparse_tensor(sparse, self._folder), name=name, source=sparse)
                )
        return self._finish(graph, proto, [output.name for output in proto.output], scope, place)

    def _finish(
        self,
        graph: Graph,
        proto: GraphProto | FunctionProto,
        outputs: Sequence[str],
        scope: Scope,
        place: _Place,
    ) -> Graph:
        graph.annotate(Source(proto, self._model, self._folder, place.arguments is not None))
        nodes = proto.node[:]
        done = self._add_nodes(graph, nodes, scope, place)
        if done < len(nodes):
            self._add_nodes(graph, in_order(nodes[done:], scope), scope, place)
        check_text(scope)
        for name in outputs:
            value = scope.get(name)
            if value is None:
                raise GraphError(f"nothing defines the output {name!r}")
            graph.load(Push(value, name=name))
        return graph

    def _add_nodes(self, graph: Graph, protos: list[NodeProto], scope: Scope, place: _Place) -> int:
        """Add nodes up to the first that comes before one of its inputs, and say how many."""
        builders, load, value_of = place.builders, graph.load, scope.__getitem__
        for done, proto in enumerate(protos):
            inputs, outputs, attributes = proto.input[:], proto.output[:], proto.attribute[:]
            if place.arguments is not None:
                attributes = bound(attributes, place.arguments)
            kind = proto.op_type, proto.domain, len(inputs), len(outputs), *map(_bytes, attributes)
            try:
                build = builders.get(kind) or self._builder(
                    kind, graph, proto, attributes, scope, place
                )
                node = load(
                    build(*map(value_of, inputs), name=(outputs or [None])[0], source=proto)
                )
            except KeyError:
                return done
            except (GraphError, FormatError) as error:
                raise type(error)(f"{describe(proto)}: {error}") from None
            if isinstance(node, Op) and outputs[0] not in scope:
                scope[outputs[0]] = node
            else:
                _define(node, outputs, scope)
        return len(protos)

    def _builder(
        self,
        kind: _Kind,
        graph: Graph,
        proto: NodeProto,
        attributes: list[AttributeProto],
        scope: Scope,
        place: _Place,
    ) -> NodeBuilder:
        build, cls = builder_for(proto, attributes, place.opsets, self._folder), class_for(proto)
        if build is None or cls is None:
            return lambda *inputs, **_: self._unknown(
                graph, proto, attributes, inputs, scope, place
            )
        if cls.schema.region_names:
            return functools.partial(build, **self._regions(cls, attributes, scope, place))
        if sum(map(len, kind[4:])) <= _MAX_REMEMBERED_BYTES:
            place.builders[kind] = build
        return build

    def _regions(
        self, cls: type[Node], attributes: list[AttributeProto], scope: Scope, place: _Place
    ) -> dict[str, Any]:
        names = [name for name in captured_names(attributes) if scope[name] is not None]
        fields: dict[str, Any] = {"captured": tuple(scope[name] for name in names)}
        for attribute in attributes:
            if attribute.name in cls.schema.region_names:
                free = captured_names([attribute])
                absent: Scope = {name: None for name in free if scope[name] is None}
                fields[attribute.name] = self._subgraph(attribute.g, names, place, absent)
        return fields

    def _unknown(
        self,
        graph: Graph,
        proto: NodeProto,
        attributes: list[AttributeProto],
        inputs: Sequence[Value | None],
        scope: Scope,
        place: _Place,
    ) -> Node:
        check_text([proto.op_type, proto.domain, proto.overload])
        fields: dict[str, Any] = {
            "op_type": proto.op_type,
            "domain": proto.domain,
            "overload": proto.overload,
            "outputs": len(proto.output),
            "extra": tuple(attribute.SerializeToString() for attribute in attributes),
            "source": proto,
        }
        names = captured_names(attributes)
        function = self._functions.called_by(proto)
        if function is not None and not names:
            return Call(inputs, body=self._body(function, attributes, inputs, place), **fields)
        source = graph.annotations[Source].proto
        if graph not in self._declared:
            outputs = source.output if isinstance(source, GraphProto) else ()
            self._declared[graph] = {info.name: info for info in (*source.value_info, *outputs)}
        declared = [
            self._interface.trusted(self._declared[graph].get(name)) for name in proto.output
        ]
        captured = {name: value for name in names if (value := scope[name]) is not None}
        return Custom(
            inputs,
            captured=(*captured.values(),),
            captured_names=(*captured,),
            declared=(*declared,),
            **fields,
        )

    def _body(
        self,
        function: FunctionProto,
        attributes: list[AttributeProto],
        inputs: Sequence[Value | None],
        place: _Place,
    ) -> Graph:
        if len(inputs) > len(function.input):
            raise GraphError(f"the function takes {len(function.input)} inputs, not {len(inputs)}")
        graph = Graph(function.name)
        given = [
            Pull(name=name) for name, value in zip(function.input, inputs, strict=False) if value
        ]
        scope = dict.fromkeys(function.input) | self._bind(graph, given)
        arguments = {a.name: a for a in (*function.attribute_proto, *attributes)}
        inner = _Place(place.opsets | _opsets(function), arguments, {})
        return self._finish(graph, function, function.output, scope, inner)


def _define(node: Node, outputs: list[str], scope: Scope) -> None:
    for name, result in zip(outputs, node.results, strict=True):
        result.name = name or None
        if name and scope.setdefault(name, result) is not result:
            raise GraphError(f"{node} defines {name!r} a second time")


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in owner.opset_import}
