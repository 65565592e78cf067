"""Reads a `ModelProto` into a graph, without its weights."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto

from loco import Dialect, FormatError, Graph, GraphError, Node, Pull, Push, Value
from loco.dialects.onnx.attributes import Binding, binding_for, read_constant
from loco.dialects.onnx.functions import Functions, bound
from loco.dialects.onnx.interface import Interface, rank_and_dtype
from loco.dialects.onnx.ops.base import ONNX, Constant, FromOnnx, Initializer
from loco.dialects.onnx.ops.control import Call, Custom
from loco.dialects.onnx.scopes import captured_names, describe, in_order
from loco.dialects.onnx.tensors import read_sparse_tensor, read_tensor
from loco.symbolic import DimLike

OLDEST_OPSET = 7
_MAX_SHARED_CONSTANT = (
    64  # elements; hashing the bytes of a larger one would cost more than it saves
)

Scope = dict[str, Value | None]


@attrs.frozen
class Source:
    """The annotation that ties a graph to the proto it was read from.

    Attributes:
        proto: The graph, or the function if this is the body of a call.
        model: The model that it belongs to.
        folder: Where the model's external data lies, if that was given.
        is_in_function: Whether the proto is, or lies inside, a function that other calls share.
    """

    proto: GraphProto | FunctionProto
    model: ModelProto
    folder: Path | None
    is_in_function: bool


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
        folder: The model's folder. Without it, external data counts as missing.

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
    recipes: dict[Any, tuple[Binding, dict[str, Any]]]  # for kinds of node that were seen before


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
        graph = Graph(proto.name or None)
        graph.dim_namer = self._interface.namer
        scope = self._bind(
            graph, [Pull(self._interface.types[i.name], name=i.name) for i in self._inputs]
        )
        return self._fill(graph, proto, scope, _Place(_opsets(self._model), None, {}))

    def _real_inputs(self, proto: GraphProto) -> list[ValueInfoProto]:
        constant = {t.name for t in proto.initializer} if self._inputs_are_constant else ()
        return [info for info in proto.input if info.name not in constant]

    @staticmethod
    def _bind(graph: Graph, pulls: list[Pull]) -> Scope:
        return {"": None} | {pull.name or "": graph.load(pull) for pull in pulls}

    def _subgraph(
        self, proto: GraphProto, captured: list[str], place: _Place, absent: Scope
    ) -> Graph:
        graph = Graph(proto.name or None)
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
        for name in outputs:
            value = scope.get(name)
            if value is None:
                raise GraphError(f"nothing defines the output {name!r}")
            graph.load(Push(value, name=name))
        return graph

    def _add_nodes(self, graph: Graph, protos: list[NodeProto], scope: Scope, place: _Place) -> int:
        """Add nodes up to the first that comes before one of its inputs, and say how many."""
        for done, proto in enumerate(protos):
            outputs = proto.output[:]
            try:
                node = graph.load(self._node(graph, proto, outputs, scope, place))
            except KeyError:
                return done
            except (GraphError, FormatError) as error:
                raise type(error)(f"{describe(proto)}: {error}") from None
            for name, result in zip(outputs, node.results, strict=True):
                if name and scope.setdefault(name, result) is not result:
                    raise GraphError(f"{describe(proto)} defines {name!r} a second time")
        return len(protos)

    def _node(
        self, graph: Graph, proto: NodeProto, outputs: list[str], scope: Scope, place: _Place
    ) -> Node:
        inputs = [scope[name] for name in proto.input[:]]
        attributes = proto.attribute[:]
        if place.arguments is not None:
            attributes = bound(attributes, place.arguments)
        recipe = self._recipe(proto, attributes, place)
        arguments = recipe and recipe[0].arguments(inputs)
        if recipe is None or arguments is None:
            if recipe and not proto.domain and place.opsets[""] <= onnx.defs.onnx_opset_version():
                raise GraphError(f"it takes at most {recipe[0].fixed} inputs, not {len(inputs)}")
            return _named(self._unknown(graph, proto, attributes, inputs, scope, place), outputs)
        binding, keywords = recipe
        cls: Any = binding.cls
        if cls.schema.region_names:
            keywords = keywords | self._regions(binding, attributes, scope, place)
        if not binding.has_one_output:
            return _named(cls(*arguments, **keywords, outputs=len(outputs), source=proto), outputs)
        if len(outputs) != 1:
            raise GraphError(f"it has one output, not {len(outputs)}")
        node: Node = cls(*arguments, **keywords, name=outputs[0], source=proto)
        return node

    def _recipe(
        self, proto: NodeProto, attributes: list[AttributeProto], place: _Place
    ) -> tuple[Binding, dict[str, Any]] | None:
        """The class for a node and its attributes' fields. Most nodes repeat an earlier one's."""
        op_type, domain = proto.op_type, proto.domain
        is_bulky = (
            op_type == "Constant"
            and attributes
            and sum(attributes[0].t.dims[:]) > _MAX_SHARED_CONSTANT
        )
        key = None if is_bulky else (op_type, domain, *[a.SerializeToString() for a in attributes])
        if key in place.recipes:
            return place.recipes[key]
        cls, opset = _class_for(domain, op_type), place.opsets.get(_canonical(domain))
        if cls is None:
            return None
        if opset is None:
            raise GraphError(f"the model imports no opset for the domain {domain or 'ai.onnx'!r}")
        binding = binding_for(cls)
        if cls is Constant:
            keywords = {"tensor": read_constant(attributes, self._folder)}
        elif binding.knows(attributes) and not (cls.dialect is ONNX and _is_legacy(op_type, opset)):
            keywords = binding.keywords(attributes, opset, self._folder)
        else:
            return None
        if key is not None:
            place.recipes[key] = binding, keywords
        return binding, keywords

    def _regions(
        self, binding: Binding, attributes: list[AttributeProto], scope: Scope, place: _Place
    ) -> dict[str, Any]:
        names = [name for name in captured_names(attributes) if scope[name] is not None]
        fields: dict[str, Any] = {"captured": tuple(scope[name] for name in names)}
        for attribute in attributes:
            if attribute.name in binding.cls.schema.region_names:
                absent: Scope = {
                    name: None for name in captured_names([attribute]) if scope[name] is None
                }
                fields[attribute.name] = self._subgraph(attribute.g, names, place, absent)
        return fields

    def _unknown(
        self,
        graph: Graph,
        proto: NodeProto,
        attributes: list[AttributeProto],
        inputs: list[Value | None],
        scope: Scope,
        place: _Place,
    ) -> Node:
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
        inputs: list[Value | None],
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


def _is_legacy(op_type: str, opset: int) -> bool:
    """Whether the op was redefined between this opset and the oldest that the rules describe."""
    if opset >= OLDEST_OPSET or not onnx.defs.has(op_type, OLDEST_OPSET):
        return False
    return onnx.defs.get_schema(op_type, OLDEST_OPSET).since_version > opset


def _named(node: Node, outputs: list[str]) -> Node:
    for result, name in zip(node.results, outputs, strict=True):
        result.name = name or None
    return node


def _canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_canonical(entry.domain): entry.version for entry in owner.opset_import}


def _class_for(domain: str, op_type: str) -> type[Node] | None:
    dialect = Dialect.by_name.get(domain) if _canonical(domain) else ONNX
    cls = dialect.ops.get(op_type) if dialect else None
    is_standard = cls is not None and cls not in (Call, Custom)
    return cls if cls and is_standard and issubclass(cls, FromOnnx) else None
