"""Decodes a `.tflite` or `.circle` file into plain records.

Circle's schema is TFLite's with additions, so the one package reads both.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from loco import Array, FormatError, LocoError
from loco.dialects.tflite.quantization import Blocks, Quantization
from loco.dialects.tflite.sparsity import Level, Sparsity
from loco.dialects.tflite.tensors import StoredTensor

T = TypeVar("T")

_TFLITE, _CIRCLE = b"TFL3", b"CIR0"
_DAMAGE = struct.error, ValueError, TypeError, IndexError  # how flatbuffers meets bad offsets
# The two formats number the kinds of quantisation differently.
_BLOCKWISE = {_TFLITE: (2, 3), _CIRCLE: (3,)}


class Operator(NamedTuple):
    """An operator. An absent input is -1, and `options` are keyed as `plain_name` spells them."""

    op_type: str
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]
    custom_options: bytes


class Subgraph(NamedTuple):
    """Tensors, and operators in the order in which they run."""

    name: str
    tensors: list[StoredTensor]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: list[Operator]


class Signature(NamedTuple):
    """An entry point, with its own name for each input tensor."""

    key: str
    subgraph: int
    inputs: dict[int, str]


class Model(NamedTuple):
    """A whole file. Every index of a tensor, and of a signature's subgraph, is in range."""

    subgraphs: list[Subgraph]
    signatures: list[Signature]


def plain_name(name: str) -> str:
    """What `STRIDE_W`, `strideW` and `stride_w` have in common."""
    return name.replace("_", "").lower()


def decode(content: bytes) -> Model:
    """Decode a file, or raise `FormatError`. Tensor data stays a view of `content`."""
    if content[4:8] not in (_TFLITE, _CIRCLE):
        raise FormatError("not a TFLite or Circle model: it has neither TFL3 nor CIR0 at byte 4")
    try:
        return _Decoder(content).model()
    except _DAMAGE:
        raise FormatError("the model is truncated or damaged: it points outside itself") from None


def custom_options(operator: Operator) -> dict[str, Any]:
    """The options of a custom op that has a FlexBuffers map of them. `options` is the map."""
    from flatbuffers import flexbuffers

    try:
        fields = flexbuffers.GetRoot(operator.custom_options).AsMap.Value
    except (*_DAMAGE, KeyError):
        raise FormatError("its options are not a FlexBuffers map") from None
    return {plain_name(k): v for k, v in fields.items()} | {"options": operator.custom_options}


def pick(items: Sequence[T], index: int, what: str) -> T:
    """The item that an index in the file refers to."""
    if not 0 <= index < len(items):
        raise FormatError(f"the model is damaged: it refers to {what} {index} of {len(items)}")
    return items[index]


@functools.cache
def _schema() -> Any:
    """Loaded on first use, so that the dialect's nodes and rules need no extra."""
    try:
        from circle_schema.v0_10 import circle
    except ImportError:
        raise LocoError("reading TFLite and Circle needs: pip install 'loco-ir[tflite]'") from None
    return circle


@functools.cache
def _operator_names() -> dict[int, str]:
    codes = vars(_schema().BuiltinOperator.BuiltinOperator)
    return {code: name for name, code in codes.items() if name.isupper()}


class _Bounded(np.ndarray[Any, np.dtype[np.uint8]]):
    """Bytes that refuse a slice past their end, where flatbuffers would cut a string short."""

    def __getitem__(self, span: Any) -> Any:
        if span.stop > len(self):
            raise IndexError(span)
        return self.data[span]


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self._blockwise = _BLOCKWISE[content[4:8]]
        self._is_circle = content[4:8] == _CIRCLE
        self._bytes = np.frombuffer(content, np.uint8).view(_Bounded)
        self._root = _schema().Model.Model.GetRootAs(self._bytes)
        self._buffers = [self._buffer(table) for table in _tables(self._root, "Buffers")]
        self._codes = [_op_type(table) for table in _tables(self._root, "OperatorCodes")]

    def model(self) -> Model:
        subgraphs = [self._subgraph(table) for table in _tables(self._root, "Subgraphs")]
        if not subgraphs:
            raise FormatError("the model has no subgraph")
        signatures = []
        for table in _tables(self._root, "SignatureDefs"):
            pick(subgraphs, table.SubgraphIndex(), "subgraph")
            inputs = {
                entry.TensorIndex(): _text(entry.Name()) for entry in _tables(table, "Inputs")
            }
            signatures.append(Signature(_text(table.SignatureKey()), table.SubgraphIndex(), inputs))
        return Model(subgraphs, signatures)

    def _outside(self, offset: int, size: int) -> Array:
        """Data that follows the flatbuffer, as in models of over 2 GB."""
        return np.frombuffer(self._bytes[offset : offset + size], np.uint8)

    def _buffer(self, table: Any) -> Array | None:
        if table.Offset() > 1:
            return self._outside(table.Offset(), table.Size())
        return table.DataAsNumpy() if table.DataLength() else None

    def _subgraph(self, table: Any) -> Subgraph:
        subgraph = Subgraph(
            _text(table.Name()),
            [self._tensor(tensor) for tensor in _tables(table, "Tensors")],
            _numbers(table.InputsAsNumpy()),
            _numbers(table.OutputsAsNumpy()),
            [self._operator(operator) for operator in _tables(table, "Operators")],
        )
        indices = [*subgraph.inputs, *subgraph.outputs]
        for operator in subgraph.operators:
            indices += [*operator.outputs, *[index for index in operator.inputs if index != -1]]
        for index in (min(indices), max(indices)) if indices else ():
            pick(subgraph.tensors, index, "tensor")
        return subgraph

    def _tensor(self, table: Any) -> StoredTensor:
        buffer, quantization = table.Buffer(), table.Quantization()
        data = pick(self._buffers, buffer, "buffer") if buffer else None
        is_encoded = data is not None and self._is_circle and table.CompressionType()
        sparsity = None if data is None else table.Sparsity()
        return StoredTensor(
            _text(table.Name()),
            table.Type(),
            _numbers(table.ShapeAsNumpy()),
            _numbers(table.ShapeSignatureAsNumpy()),
            table.HasRank(),
            table.IsVariable(),
            buffer,
            None if is_encoded else data,
            quantization and self._quantization(quantization),
            sparsity and _sparsity(sparsity),
        )

    def _quantization(self, table: Any) -> Quantization | None:
        blocks = None
        if table.DetailsType() in self._blockwise and (details := table.Details()):
            found = _schema().BlockwiseQuantization.BlockwiseQuantizationT.InitFromBuf(
                details.Bytes, details.Pos
            )
            blocks = Blocks(found.blockSize, found.scales, found.zeroPoints)
        vectors = [_numbers(table.ScaleAsNumpy()), _numbers(table.ZeroPointAsNumpy())]
        ranges = [_numbers(table.MinAsNumpy()), _numbers(table.MaxAsNumpy())]
        if not (blocks or any(vectors) or any(ranges)):
            return None
        return Quantization(
            vectors[0], vectors[1], table.QuantizedDimension(), ranges[0], ranges[1], blocks
        )

    def _operator(self, table: Any) -> Operator:
        op_type, is_custom = pick(self._codes, table.OpcodeIndex(), "operator code")
        options = None
        if kind := table.BuiltinOptionsType():
            options = _schema().BuiltinOptions.BuiltinOptionsCreator(kind, table.BuiltinOptions())
        elif kind := table.BuiltinOptions2Type():
            options = _schema().BuiltinOptions2.BuiltinOptions2Creator(
                kind, table.BuiltinOptions2()
            )
        custom = b""
        if is_custom and (offset := table.LargeCustomOptionsOffset()) > 1:
            custom = self._outside(offset, table.LargeCustomOptionsSize()).tobytes()
        elif is_custom:
            custom = bytes(_numbers(table.CustomOptionsAsNumpy()))
        return Operator(
            op_type,
            is_custom,
            _numbers(table.InputsAsNumpy()),
            _numbers(table.OutputsAsNumpy()),
            {plain_name(k): v for k, v in vars(options).items() if v is not None}
            if options
            else {},
            custom,
        )


def _op_type(table: Any) -> tuple[str, bool]:
    # Writers fill in the old byte-sized field, the new one, or both. Circle's codes are negative.
    low, high = sorted([table.DeprecatedBuiltinCode(), table.BuiltinCode()])
    code = low if low < 0 else high
    name = _operator_names().get(code, f"BUILTIN_{code}")
    return (_text(table.CustomCode()), True) if name == "CUSTOM" else (name, False)


def _sparsity(table: Any) -> Sparsity:
    def level(entry: Any) -> Level:
        if entry.arraySegments is None or entry.arrayIndices is None or not entry.format:
            return Level(entry.denseSize)
        vectors = entry.arraySegments.values, entry.arrayIndices.values
        return Level(entry.denseSize, *[np.array(() if v is None else v, int) for v in vectors])

    found = _schema().SparsityParameters.SparsityParametersT.InitFromObj(table)
    order, blocks = _numbers(table.TraversalOrderAsNumpy()), _numbers(table.BlockMapAsNumpy())
    return Sparsity(order, blocks, tuple(map(level, found.dimMetadata or ())))


def _tables(table: Any, field: str) -> list[Any]:
    return list(map(getattr(table, field), range(getattr(table, f"{field}Length")())))


def _numbers(vector: Array | int) -> tuple[Any, ...]:
    """The schema package gives 0 for an absent vector."""
    return () if isinstance(vector, int) else tuple(vector.tolist())


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="backslashreplace")
