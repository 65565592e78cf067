"""Writes sequences and optionals."""

from collections.abc import Sequence

from loco import float32
from loco.dialects.canonical.sequences import Pack, PackOptional, Unpack
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.exporter.emitter import Emitter
from loco.dialects.onnx.exporter.registry import exports
from loco.types import OptionalType


@exports(Pack)
def _pack(node: Pack, out: Emitter) -> str:
    if node.inputs:
        return out.add("SequenceConstruct", *node.inputs)
    return out.add("SequenceEmpty", dtype=to_onnx(node.dtype or float32))


@exports(PackOptional)
def _pack_optional(node: PackOptional, out: Emitter) -> str:
    return out.add("Optional", *node.inputs)


@exports(Unpack)
def _unpack(node: Unpack, out: Emitter) -> Sequence[str]:
    if isinstance(out.analysis.type_of(node.input), OptionalType):
        return [out.add("OptionalGetElement", node.input)]
    return [out.add("SequenceAt", node.input, out.integers(index)) for index in range(node.count)]
