"""Finds the nodes on which ONNX's own inference contradicts what onnxruntime computes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import onnx
from onnx import numpy_helper

from loco import Graph, Node, TensorType, Type, Value
from loco.dialects.onnx.ops.base import ONNX, onnx_inputs
from loco.dialects.onnx.ops.control import UNSTATED
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.type_protos import stored_dims, write_type
from loco.types.tensor import array_of

Types = Mapping[Value, Type]


def _steps_back(node: Any, types: Types) -> bool:
    steps = getattr(types.get(node.steps), "items", None) or ()
    return any(isinstance(step, int) and step < 0 for step in steps)


def _may_overhang(node: Any, types: Types) -> bool:
    """Whether a pool has any number to be wrong about, or a way to be refused."""
    sizes = (getattr(types[node.operands[0]], "known_dims", None) or ())[2:]
    return any(isinstance(size, int) for size in sizes) or _has_odd_attributes(node, types)


def _has_odd_attributes(node: Any, types: Types) -> bool:
    lengths = {len(x) for x in (node.strides, node.dilations, node.kernel_shape) if x}
    return len(lengths) > 1 or min(node.pads or [0]) < 0


# Asking ONNX takes longer than inferring a node, so it is asked only about these, and about any
# node with an empty tensor. docs/onnx.md has what is disputed of each.
_SUSPECTS: dict[str, Callable[[Any, Types], bool]] = {
    **dict.fromkeys(
        """
        CenterCropPad Compress ConvTranspose Einsum GatherND MaxUnpool
        NegativeLogLikelihoodLoss NonZero PRelu Resize SoftmaxCrossEntropyLoss TopK
        """.split(),  # noqa: SIM905
        lambda node, types: True,
    ),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _may_overhang),
    "Conv": _has_odd_attributes,
    "Gemm": lambda node, types: len(getattr(types[node.operands[0]], "known_dims", ()) or ()) == 1,
    "Pad": lambda node, types: node.axes or not getattr(types.get(node.pads), "expressions", ()),
    "Slice": _steps_back,
}


def disputed(graph: Graph, types: Types) -> Iterator[tuple[Node, bool]]:
    """Each such node of one graph, and whether the operands' ranks alone mislead ONNX."""
    source = graph.annotation(Source)
    if source is None:
        return
    opsets = source.model.opset_import
    opset = next((entry.version for entry in opsets if entry.domain in ("", "ai.onnx")), None)
    empty = {type_ for type_ in set(types.values()) if _is_empty(type_)}
    verdicts: dict[Hashable, bool | None] = {}
    kinds = filter(_is_standard, set(map(type, graph.nodes)))
    asked = {cls for cls in kinds if empty or cls.__name__ in _SUSPECTS}
    for node in [node for node in graph.nodes if type(node) in asked]:
        is_suspect = _SUSPECTS.get(type(node).__name__)
        if (is_suspect and is_suspect(node, types)) or not empty.isdisjoint(_types_at(node, types)):
            key = node.schema.signature(node), *_types_at(node, types)
            if key not in verdicts:
                is_misled = _misleads(node, types, opset, lambda type_: type_)
                verdicts[key] = _misleads(node, types, opset, _rank_only) if is_misled else None
            if (by_rank := verdicts[key]) is not None:
                yield node, by_rank


def _types_at(node: Node, types: Types) -> Iterator[Type]:
    return map(types.__getitem__, node.operands + node.results)


def _is_standard(cls: type[Node]) -> bool:
    is_plain = cls.schema.operand_fields and not cls.schema.region_names
    return bool(is_plain) and cls.dialect is ONNX and onnx.defs.has(cls.__name__)


def _is_empty(type_: Type) -> bool:
    return isinstance(type_, TensorType) and 0 in (type_.known_dims or ())


def _rank_only(type_: Type) -> Type:
    if not isinstance(type_, TensorType):
        return type_
    return type_.with_dims(type_.known_dims and [UNSTATED] * type_.rank)


def as_constant(type_: Type) -> onnx.TensorProto | None:
    """The elements of a type, if all are numbers."""
    if not isinstance(type_, TensorType) or type_.items is None or type_.static_dims is None:
        return None
    has_numbers = all(isinstance(item, int | float) for item in type_.items)
    return numpy_helper.from_array(array_of(type_)) if has_numbers else None


def _misleads(node: Node, types: Types, opset: int | None, told: Callable[[Type], Type]) -> bool:
    """Whether ONNX's inference, told so much of the operands, fails or finds what is not so."""
    source = getattr(node, "source", None)
    if not isinstance(source, onnx.NodeProto) or any(a.ref_attr_name for a in source.attribute):
        return False
    inputs = {f"in{i}": told(types[x]) for i, x in enumerate(onnx_inputs(node)) if x is not None}
    protos = {name: proto for name, type_ in inputs.items() if (proto := write_type(type_))}
    if len(protos) < len(inputs):
        return False
    data = {name: t for name, type_ in inputs.items() if (t := as_constant(type_)) is not None}
    probe = onnx.NodeProto(op_type=source.op_type, attribute=source.attribute)
    probe.input.extend(f"in{i}" if f"in{i}" in inputs else "" for i in range(len(source.input)))
    probe.output.extend(f"out{i}" for i in range(len(node.results)))
    try:
        schema = onnx.defs.get_schema(probe.op_type, opset or onnx.defs.onnx_opset_version())
        found = onnx.shape_inference.infer_node_outputs(schema, probe, protos, data)
    except onnx.shape_inference.InferenceError:
        return True
    except (onnx.checker.ValidationError, onnx.defs.SchemaError):
        return False  # it is not the types that it objects to
    pairs = zip(probe.output, node.results, strict=True)
    return any(contradicts(found[name], types[value]) for name, value in pairs if name in found)


def misjudged(graph: Graph, types: Types) -> Iterator[tuple[onnx.ValueInfoProto, Value, int]]:
    """Each axis whose annotation hides a size that ONNX then gets wrong all the same."""
    model = graph.annotations[Source].model
    values = {value.name: value for node, _ in disputed(graph, types) for value in node.results}
    true = {name: _numbers(getattr(types[v], "known_dims", None)) for name, v in values.items()}
    hidden = {
        info.name: info
        for info in (*model.graph.value_info, *model.graph.output)
        if info.name in true and _numbers(stored_dims(info.type)) != true[info.name]
    }
    if not hidden:
        return
    inferred = onnx.shape_inference.infer_shapes(model).graph
    for info in [info for info in (*inferred.value_info, *inferred.output) if info.name in hidden]:
        for axis, size in _numbers(stored_dims(info.type)).items():
            if true[info.name].get(axis, size) != size:
                yield hidden[info.name], values[info.name], axis


def _numbers(dims: Iterable[object] | None) -> dict[int, int]:
    return {axis: dim for axis, dim in enumerate(dims or ()) if isinstance(dim, int)}


def contradicts(found: onnx.TypeProto, true: Type) -> bool:
    """Whether a rank or a number in one of ONNX's types is not so in every run."""
    dims = stored_dims(found)
    if dims is None or not isinstance(true, TensorType) or true.known_dims is None:
        return False
    pairs = zip(dims, true.dims, strict=False)
    return len(dims) != true.rank or any(isinstance(a, int) and a != b for a, b in pairs)
