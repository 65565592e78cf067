"""What the function that writes an op is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper

from loco import (
    Analysis,
    Array,
    Declined,
    Dim,
    DType,
    FormatError,
    Graph,
    Literal,
    Node,
    Pull,
    Push,
    Tensor,
    Type,
    Value,
)
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.exporter.registry import writer_for
from loco.dialects.onnx.exporter.store import Store
from loco.dialects.onnx.type_protos import write_type

Input = Value | str | Array | None
"""A value of the graph, a name that `add` gave, a constant, or an input that is left out."""


class Emitter:
    """Adds nodes to one ONNX graph.

    Attributes:
        opset: The version of ONNX's default domain that is being written.
        analysis: The types of the canonical graph.
        names: The name of each value that has been written.
    """

    def __init__(self, proto: GraphProto, opset: int, analysis: Analysis, store: Store) -> None:
        self.proto, self.opset, self.analysis = proto, opset, analysis
        self.names: dict[Value, str] = {}
        self._store = store

    def write(self, graph: Graph, arguments: Sequence[str]) -> list[str]:
        """Add the nodes of a graph or region here, and return the names of its outputs."""
        self.names.update(zip(graph.inputs, arguments, strict=True))
        for node in graph.nodes:
            if not isinstance(node, Pull | Push | Literal):
                self._write_node(node)
        return [self.name(push.value) for push in graph.outputs]

    def subgraph(
        self,
        inputs: Sequence[Type],
        body: Callable[[Emitter, list[str]], Iterable[tuple[str, Type]]],
    ) -> GraphProto:
        """A graph with inputs of these types, whose nodes and typed outputs `body` gives."""
        proto = GraphProto(name=self._store.invent("body"))
        inner = Emitter(proto, self.opset, self.analysis, self._store)
        names = [self._store.invent("argument") for _ in inputs]
        for name, type_ in zip(names, inputs, strict=True):
            write_type(type_, proto.input.add(name=name).type)
        for name, type_ in body(inner, names):
            write_type(type_, proto.output.add(name=inner.add("Identity", name)).type)
        return proto

    def _write_node(self, node: Node) -> None:
        write, first = writer_for(node, self.opset), len(self.proto.node)
        try:
            if write is None:
                raise Declined(f"opset {self.opset} has nothing like it")
            answer = write(node, self)
        except Declined as error:
            raise FormatError(f"{node} cannot be written as ONNX: {error}") from None
        outputs = [answer] if isinstance(answer, str) else answer
        for value, output in zip(node.results, outputs, strict=False):
            self.names[value] = self._renamed(output, value.name, self.proto.node[first:])

    def _renamed(self, old: str, wanted: str | None, nodes: Sequence[NodeProto]) -> str:
        """Give the last of some new nodes' outputs the name of its value, if that is free."""
        if not nodes or old not in nodes[-1].output or not self._store.claim(wanted):
            return old
        assert wanted is not None
        nodes[-1].output[:] = [wanted if name == old else name for name in nodes[-1].output]
        return wanted

    def add(self, op_type: str, *inputs: Input, **attributes: Any) -> str:
        """Add a node with one output, and return its name. None leaves an attribute out."""
        return self.add_all(op_type, 1, *inputs, **attributes)[0]

    def add_all(self, op_type: str, count: int, *inputs: Input, **attributes: Any) -> list[str]:
        """Like `add`, for a node with `count` outputs."""
        names = list(map(self.name, inputs))
        while names and not names[-1]:
            names.pop()
        outputs = [self._store.invent(op_type) for _ in range(count)]
        node = self.proto.node.add(op_type=op_type, input=names, output=outputs)
        given = {name: value for name, value in attributes.items() if value is not None}
        node.attribute.extend(map(helper.make_attribute, given, given.values()))
        return outputs

    def name(self, source: Input) -> str:
        """The name by which a node reads an input."""
        if isinstance(source, np.ndarray):
            return self._store.constant(Tensor(source, copy=False))
        if isinstance(source, Literal) and source not in self.names:
            self.names[source] = self._store.constant(source.tensor, source.name)
        return self.names[source] if isinstance(source, Value) else source or ""

    def integers(self, numbers: int | Sequence[int]) -> Array:
        """A constant of int64."""
        return np.array(numbers, np.int64)

    def scalar(self, number: complex, dtype: DType) -> Array:
        """A constant of rank 0."""
        return np.array(number, dtype.numpy)

    def cast(self, source: Value | str, dtype: DType) -> str:
        """The source in a dtype."""
        if isinstance(source, Value) and self.dtype(source) is dtype:
            return self.name(source)
        return self.add("Cast", source, to=to_onnx(dtype))

    def dtype(self, value: Value) -> DType:
        """The dtype of a value. Declines if it is unknown."""
        dtype = self.analysis.tensor(value).dtype
        if dtype is None:
            raise Declined(f"the dtype of {value.label} is unknown")
        return dtype

    def dims(self, value: Value) -> tuple[Dim, ...]:
        """The dims of a value. Declines if its rank is unknown."""
        return self.analysis.dims(value)
