"""Turns one kind of `NodeProto` into a function that builds such nodes.

Most nodes of a model differ from an earlier one only in their names, so the reader keeps these.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto

from loco import Dialect, GraphError, Node, Value
from loco.dialects.onnx.attributes import Binding, binding_for, read_constant
from loco.dialects.onnx.ops.base import ONNX, Constant, FromOnnx
from loco.dialects.onnx.ops.control import Call, Custom
from loco.dialects.onnx.ops.experimental import WITHDRAWN_IN, Experimental

OLDEST_OPSET = 7
_NEWEST_OPSET = onnx.defs.onnx_opset_version()

NodeBuilder = Callable[..., Node]
"""Takes the inputs, then by keyword `source`, any regions, and a single output's `name`."""


def canonical_domain(domain: str) -> str:
    """The default domain has two spellings."""
    return "" if domain == "ai.onnx" else domain


def class_for(proto: NodeProto) -> type[Node] | None:
    """The node class for an op, in ONNX's dialect or the one named after the op's domain."""
    dialect = Dialect.by_name.get(proto.domain) if canonical_domain(proto.domain) else ONNX
    cls = dialect.ops.get(proto.op_type) if dialect else None
    return cls if cls and cls not in (Call, Custom) and issubclass(cls, FromOnnx) else None


def builder_for(
    proto: NodeProto,
    attributes: Sequence[AttributeProto],
    opsets: Mapping[str, int],
    folder: Path | None,
) -> NodeBuilder | None:
    """The builder of nodes like this one, or None if no class is sure to mean the same."""
    cls, opset = class_for(proto), opsets.get(canonical_domain(proto.domain))
    if cls is None:
        return None
    if opset is None:
        raise GraphError(f"the model imports no opset for the domain {proto.domain or 'ai.onnx'!r}")
    if issubclass(cls, Experimental) and opset >= WITHDRAWN_IN:
        return None
    binding, inputs, outputs = binding_for(cls), len(proto.input), len(proto.output)
    is_standard = cls.dialect is ONNX and opset <= _NEWEST_OPSET
    if inputs > binding.fixed and not binding.is_variadic:
        if is_standard:
            raise GraphError(f"it takes at most {binding.fixed} inputs, not {inputs}")
        return None
    keywords: dict[str, Any]
    if cls is Constant:
        keywords = {"tensor": read_constant(attributes, folder)}
    elif binding.knows(attributes) and not (is_standard and _is_legacy(proto.op_type, opset)):
        keywords = binding.keywords(attributes, opset, folder)
    else:
        return None
    if not binding.has_one_output:
        keywords["outputs"] = outputs
    elif outputs != 1:
        raise GraphError(f"it has one output, not {outputs}")
    return _taking_inputs(functools.partial(cls, **keywords), binding, inputs)


def _taking_inputs(build: NodeBuilder, binding: Binding, count: int) -> NodeBuilder:
    """Adapt a constructor to ONNX's flat list of `count` inputs."""
    fixed, absent = binding.fixed, (None,) * (binding.least - count)

    def build_variadic(*inputs: Value | None, **fields: Any) -> Node:
        if not binding.allows_gaps and None in inputs[fixed:]:
            raise GraphError("one of its inputs is left out")
        return build(*inputs[:fixed], *absent, inputs[fixed:], **fields)

    if binding.is_variadic:
        return build_variadic
    return (lambda *inputs, **fields: build(*inputs, *absent, **fields)) if absent else build


def _is_legacy(op_type: str, opset: int) -> bool:
    """Whether the op was redefined between this opset and the oldest that the rules describe."""
    if opset >= OLDEST_OPSET or not onnx.defs.has(op_type, OLDEST_OPSET):
        return False
    return onnx.defs.get_schema(op_type, OLDEST_OPSET).since_version > opset
