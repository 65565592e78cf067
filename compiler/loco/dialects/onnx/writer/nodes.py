"""Writes one node. Whatever has not been edited is copied from the proto that it was read from."""

from collections.abc import Sequence
from typing import Any

from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from loco import GraphError, Literal, Node, Tensor
from loco.dialects.onnx.attributes import binding_for, read_attribute, read_constant
from loco.dialects.onnx.ops.base import ONNX, Floats, Ints, OnnxNode, OnnxOp, onnx_inputs
from loco.dialects.onnx.ops.control import Call, Custom
from loco.dialects.onnx.tensors import StoredTensor
from loco.dialects.onnx.type_protos import write_type
from loco.dialects.onnx.writer.names import Names
from loco.ir import Field, options_of

_ATTRIBUTE_TYPES: dict[object, AttributeProto.AttributeType] = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    str: AttributeProto.STRING,
    Ints: AttributeProto.INTS,
    Floats: AttributeProto.FLOATS,
    tuple[str, ...]: AttributeProto.STRINGS,
}


def tensor_proto(tensor: Tensor) -> TensorProto | SparseTensorProto:
    """A proto for a constant, which must not be changed: it may be the one that was read."""
    if isinstance(tensor, StoredTensor):
        return tensor.proto
    return numpy_helper.from_array(tensor.array)


def write_constant(node: Literal, name: str, proto: NodeProto) -> None:
    """Fill in a Constant node."""
    source = getattr(node, "source", None)
    if isinstance(source, NodeProto):
        proto.CopyFrom(source)
    proto.op_type, proto.output[:] = "Constant", [name]
    if not (proto.attribute and _is_same(read_constant(proto.attribute, None), node.tensor)):
        stored = tensor_proto(node.tensor)
        key = "value" if isinstance(stored, TensorProto) else "sparse_value"
        del proto.attribute[:]
        proto.attribute.append(helper.make_attribute(key, stored))


def write_node(node: Node, names: Names, proto: NodeProto) -> None:
    """Fill in a node's op, inputs and attributes. Subgraphs are left as they were read."""
    if not isinstance(node, OnnxOp | OnnxNode):
        raise GraphError(f"{node} is of the dialect {node.dialect.name!r}, so it cannot be written")
    if node.source is not None:
        proto.CopyFrom(node.source)
    _write_op(node, proto)
    inputs = ["" if value is None else names[value] for value in onnx_inputs(node)]
    while len(inputs) > len(proto.input) and not inputs[-1]:
        inputs.pop()
    proto.input[:] = inputs
    stored = {a.name: a for a in node.source.attribute} if node.source else {}
    wanted = _attributes(node, stored)
    if len(wanted) != len(stored) or any(a is not stored.get(name) for name, a in wanted.items()):
        del proto.attribute[:]
        proto.attribute.extend(wanted[name] for name in stored | wanted if name in wanted)


def _write_op(node: Node, proto: NodeProto) -> None:
    if isinstance(node, Call | Custom):
        fields = {"op_type": node.op_type, "domain": node.domain, "overload": node.overload}
    elif node.dialect is ONNX and proto.domain in ("", "ai.onnx"):
        fields = {"op_type": type(node).__name__}
    else:
        domain = "" if node.dialect is ONNX else node.dialect.name
        fields = {"op_type": type(node).__name__, "domain": domain}
    for name, value in fields.items():
        if getattr(proto, name) != value:  # an empty string differs from an absent one
            setattr(proto, name, value)


def _attributes(
    node: OnnxOp | OnnxNode, stored: dict[str, AttributeProto]
) -> dict[str, AttributeProto]:
    wanted = {}
    for attribute in map(AttributeProto.FromString, node.extra):
        old = stored.get(attribute.name)
        wanted[attribute.name] = old if old is not None and old == attribute else attribute
    cls: type = type(node)
    fields = {} if isinstance(node, Call | Custom) else binding_for(cls).fields
    for name, field in fields.items():
        value, old = getattr(node, field.name), stored.get(name)
        if value is None or (old is None and value == field.default):
            continue
        if field.role == "region":
            wanted[name] = old or AttributeProto(name=name, type=AttributeProto.GRAPH)
        elif old is not None and _is_same(read_attribute(old, None), value):
            wanted[name] = old
        else:
            wanted[name] = _new_attribute(name, field, value)
    return wanted


def _is_same(stored: object, value: object) -> bool:
    if isinstance(stored, StoredTensor):  # its data may be missing, or be far too much to compare
        return isinstance(value, StoredTensor) and stored.proto == value.proto
    return stored == value


def _new_attribute(name: str, field: Field, value: Any) -> AttributeProto:
    if isinstance(value, Tensor):
        return helper.make_attribute(name, tensor_proto(value))
    kinds: Sequence[object] = [k for k in options_of(field.annotation) if k in _ATTRIBUTE_TYPES]
    if not kinds:
        return helper.make_attribute(name, write_type(value))
    value = float(value) if kinds[0] is float else value
    return helper.make_attribute(name, value, attr_type=_ATTRIBUTE_TYPES[kinds[0]])
