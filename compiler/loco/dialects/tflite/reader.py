"""Reads a TFLite or Circle model into a graph."""

import enum
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from loco import UNKNOWN, FormatError, Graph, LimitError, Node, Pull, Push, TensorType, Value
from loco.dialects.tflite.cases import case_node
from loco.dialects.tflite.flatbuffer import Model, Operator, decode, pick
from loco.dialects.tflite.interface import entry_points, input_types
from loco.dialects.tflite.naming import Names
from loco.dialects.tflite.operators import class_for, is_case, make_node, subgraphs_of
from loco.dialects.tflite.ops import BlockConst, Const, Custom, QuantizedInput, State, StoredType
from loco.dialects.tflite.ops.base import TFLiteNode
from loco.dialects.tflite.quantization import quantization_of
from loco.dialects.tflite.tensors import ResultInfos, StoredTensor, TensorInfo
from loco.ir import MAX_NESTING
from loco.symbolic import DimLike

MAX_COPIED_ITEMS = 1_000_000


def read_model(
    source: bytes | os.PathLike[str] | str,
    *,
    signature: str | None = None,
    inputs: Mapping[str, Sequence[DimLike]] | None = None,
) -> Graph:
    """Read a `.tflite` or `.circle` model. Every tensor becomes a value with a name of its own.

    Args:
        source: The file's path, or its content.
        signature: The one signature to read. By default all are, side by side in the graph.
        inputs: Shapes that replace those of some inputs, by their tensor's or signature's name.

    Raises:
        FormatError: If the file cannot be read, or has no such signature or input.
    """
    if not isinstance(source, str | os.PathLike):
        return _graph_of(decode(bytes(source)), signature, inputs or {})
    try:
        return _graph_of(decode(Path(source).read_bytes()), signature, inputs or {})
    except OSError as error:
        raise FormatError(f"cannot read {source}: {error.strerror}") from None
    except FormatError as error:
        raise FormatError(f"{source}: {error}") from None


def _graph_of(
    model: Model, signature: str | None, overrides: Mapping[str, Sequence[DimLike]]
) -> Graph:
    entries = entry_points(model, signature)
    _check_expansion(model, entries)
    names = Names(model)
    graph = Graph(model.subgraphs[entries[0]].name or None if len(entries) == 1 else None)
    readers = {entry: _SubgraphReader(model, entry, names, graph) for entry in entries}
    types = input_types(model, {e: reader.names for e, reader in readers.items()}, overrides)
    for entry, reader in readers.items():
        reader.read_entry_point(types[entry])
    return graph


def _check_expansion(model: Model, entries: Iterable[int]) -> None:
    """A subgraph is read once for each use, so refuse cycles and explosions before reading any."""
    own = [len(subgraph.tensors) + len(subgraph.operators) + 1 for subgraph in model.subgraphs]
    expanded: dict[int, int] = {}

    def size(index: int, callers: tuple[int, ...]) -> int:
        if index in callers:
            raise FormatError(f"subgraph {index} calls itself")
        if len(callers) >= MAX_NESTING:
            raise LimitError(f"subgraphs may nest {MAX_NESTING} deep")
        if index not in expanded:
            operators = pick(model.subgraphs, index, "subgraph").operators
            called = [callee for each in operators for callee in subgraphs_of(each).values()]
            expanded[index] = own[index] + sum(size(each, (*callers, index)) for each in called)
        return expanded[index]

    if sum(size(entry, ()) for entry in entries) - sum(own) > MAX_COPIED_ITEMS:
        raise LimitError(f"shared subgraphs may add {MAX_COPIED_ITEMS} tensors and operators")


class _Drift(enum.IntEnum):
    """How far the inputs behind a tensor are from those for which its shapes were stored."""

    NONE = 0
    WITHIN_SIGNATURE = 1
    OUTSIDE_SIGNATURE = 2

    @staticmethod
    def of(tensor: StoredTensor, type_: TensorType) -> "_Drift":
        if type_.known_dims == tensor.shape:
            return _Drift.NONE
        is_allowed = type_.known_dims is None or StoredType(None, tensor.dims).covers(type_)
        return _Drift.WITHIN_SIGNATURE if is_allowed else _Drift.OUTSIDE_SIGNATURE

    def still_true(self, tensor: StoredTensor) -> StoredType:
        """What to believe of a result. Only a -1 shows that its shape allows for dynamic dims."""
        is_true = self is _Drift.NONE or (self is _Drift.WITHIN_SIGNATURE and -1 in tensor.dims)
        return tensor.type if is_true else StoredType(tensor.dtype)


class _SubgraphReader:
    """Reads one use of one subgraph into `graph`."""

    def __init__(self, model: Model, index: int, names: Names, graph: Graph) -> None:
        self._model, self._index, self._all_names, self._graph = model, index, names, graph
        self._subgraph = model.subgraphs[index]
        self._tensors = self._subgraph.tensors
        self.names = names.for_tensors(index)
        self._values: dict[int, Value] = {}
        self._drifts = [_Drift.NONE] * len(self._tensors)

    def read_entry_point(self, types: Mapping[int, TensorType]) -> None:
        for index, type_ in types.items():
            self._define_input(index, type_)
            self._drifts[index] = _Drift.of(self._tensors[index], type_)
        self._read_body()
        for index in dict.fromkeys(self._subgraph.outputs):
            value = self._values[index]
            self._graph.load(Push(value, name=value.name))

    def read_region(self, drift: _Drift) -> Graph:
        for index in self._subgraph.inputs:
            self._define_input(index, UNKNOWN)
            self._drifts[index] = drift
        self._read_body()
        for index in self._subgraph.outputs:
            self._graph.load(Push(self._values[index]))
        return self._graph

    def _read_body(self) -> None:
        operators = self._subgraph.operators
        computed = {index for operator in operators for index in operator.outputs}
        for index, tensor in enumerate(self._tensors):
            if index not in self._values and (index not in computed or tensor.is_variable):
                self._define(_stored_node(tensor), [index])
        for position, operator in enumerate(operators):
            try:
                self._read_operator(operator)
            except FormatError as error:
                where = f"operator {position} ({operator.op_type}) of subgraph {self._index}"
                raise FormatError(f"{where}: {error}") from None

    def _read_operator(self, operator: Operator) -> None:
        present = [index for index in operator.inputs if index != -1]
        for index in present:
            if index not in self._values:
                raise FormatError(f"it reads {self.names[index]!r} before that is computed")
        operands = [self._values.get(index) for index in operator.inputs]
        results = [self._tensors[index] for index in operator.outputs]
        drift = max([self._drifts[index] for index in present], default=_Drift.NONE)
        regions = {name: self._region(at, drift) for name, at in subgraphs_of(operator).items()}
        if is_case(operator):
            node = case_node(self._graph, operands, [*regions.values()])
        elif (cls := class_for(operator)) is not None:
            node = make_node(cls, operator, operands, results, regions)
            if hasattr(node, "stored_dtype"):
                given, stored = self._tensors[operator.inputs[0]].dtype, results[0].dtype
                node.stored_dtype = None if stored is given else stored
        else:
            node = Custom(
                tuple(operands),
                operator.op_type,
                tuple([self._tensors[index].type for index in present]),
                tuple(map(drift.still_true, results)),
                operator.custom_options,
            )
        if node.result_count != len(results):
            raise FormatError(
                f"it has {len(results)} outputs, where {node.result_count} are needed"
            )
        if isinstance(node, TFLiteNode):
            found = tuple(map(quantization_of, node.schema.operands(node)))
            node.operand_quantization = found if any(found) else ()
        self._define(node, operator.outputs)
        for index in operator.outputs:
            self._drifts[index] = drift

    def _region(self, index: int, drift: _Drift) -> Graph:
        graph = Graph(self._model.subgraphs[index].name or None)
        return _SubgraphReader(self._model, index, self._all_names, graph).read_region(drift)

    def _define_input(self, index: int, type_: TensorType) -> None:
        is_plain = self._tensors[index].quantization is None
        self._define(Pull(type_) if is_plain else QuantizedInput(type_), [index])

    def _define(self, node: Node, indices: Sequence[int]) -> None:
        """Add a node, whose results are the tensors at `indices` from now on."""
        for index, value in zip(indices, node.results, strict=True):
            is_rewritten = index in self._values
            name = self.names[index]
            value.name = self._all_names.claim(name) if is_rewritten else name
            self._values[index] = value
        if indices and node.name is None:
            node.name = node.results[0].name
        if any(quantization := tuple([self._tensors[index].quantization for index in indices])):
            node.quantization = quantization  # type: ignore[attr-defined]  # all but Pull have it
        node.annotate(ResultInfos([TensorInfo(self._index, index) for index in indices]))
        self._graph.load(node)


def _stored_node(tensor: StoredTensor) -> Node:
    """The node for a tensor that is neither an input nor computed."""
    if tensor.is_variable:
        return State(stored=tensor.type)
    if tensor.dtype is None:
        return BlockConst(tensor.shape, tensor.type_code, tensor.buffer)
    return Const(tensor.constant(tensor.dtype))
