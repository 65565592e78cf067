"""The bases of ONNX's node classes.

A class has its op's name. Its operand fields are the op's inputs, in order. Its other fields are
attributes, under their ONNX names; one that later became an input ends in `_attribute`. A field
called `opset` gets the model's version of the op's domain, and `captured` gets the outer values
that the op's subgraphs use.
"""

from collections.abc import Sequence
from typing import ClassVar

import attrs
import onnx

from loco import (
    UNKNOWN,
    Context,
    Declined,
    Dialect,
    DType,
    Literal,
    Node,
    Op,
    Results,
    ShapeError,
    ShapeInferenceRule,
    TensorType,
    Value,
    op,
)
from loco.dialects.onnx.dtypes import from_onnx

ONNX = Dialect("onnx")
"""The default domain. Every other dialect of ONNX ops is named after its domain."""

Ints = tuple[int, ...]
Floats = tuple[float, ...]


def readable(name: str | bytes) -> str:
    """A name that is only shown. protobuf gives bytes for one that is not UTF-8."""
    return name.decode(errors="replace") if isinstance(name, bytes) else name


class FromOnnx:
    """What all nodes that are read from ONNX have in common."""

    __slots__ = ()
    passes_through: ClassVar[str] = ""
    """Attributes with no bearing on types, separated by spaces. They are kept in `extra`."""

    @property
    def title(self) -> str:
        """The name of the ONNX node, or else of its first output."""
        source = getattr(self, "source", None)
        assert isinstance(self, Node)
        names = (result.name for result in self.results)
        own: str = "" if source is None else readable(source.name)
        return own or next(filter(None, names), self.label)

    def upgrade(self) -> None:
        """An older text keeps in `extra` some attributes that have fields by now."""
        from loco.dialects.onnx.attributes import promote_extras  # which builds on this module

        assert isinstance(self, Node)
        if getattr(self, "extra", ()) and not hasattr(self, "op_type"):
            promote_extras(self)

    def __str__(self) -> str:
        return f"{getattr(self, 'op_type', type(self).__name__)} {self.title!r}"


@op(ONNX, family=True, kw_only=True)
class OnnxOp(FromOnnx, Op):
    """An ONNX op with one output. `name` is the name of that output.

    Attributes:
        extra: Serialised attributes that have no field.
        source: The proto that it was read from.
    """

    extra: tuple[bytes, ...] = ()
    source: onnx.NodeProto | None = attrs.field(default=None, eq=False)


@op(ONNX, family=True, kw_only=True)
class OnnxNode(FromOnnx, Node):
    """An ONNX op that may have several outputs. One that the model leaves out has no name."""

    outputs: int = 1
    extra: tuple[bytes, ...] = ()
    source: onnx.NodeProto | None = attrs.field(default=None, eq=False)

    @property
    def result_count(self) -> int:
        return self.outputs


@op(ONNX)
class Constant(FromOnnx, Literal):
    """A Constant node, whichever attribute holds its value."""

    source: onnx.NodeProto | None = attrs.field(default=None, eq=False, kw_only=True)


@op(ONNX)
class Initializer(Literal):
    """An initializer that the caller cannot override."""

    source: onnx.TensorProto | onnx.SparseTensorProto | None = attrs.field(
        default=None, eq=False, kw_only=True
    )


class OnnxRule(ShapeInferenceRule, dialect=ONNX):
    """The base of the rules for each family of ops."""

    def declined(self, node: Node, context: Context) -> Results:
        """Tensors of unknown rank, with the dtypes that the op's schema implies."""
        name, domain = type(node).__name__, node.dialect.name
        domain = "" if node.dialect is ONNX else domain
        if not onnx.defs.has(name, domain):
            return super().declined(node, context)
        schema = onnx.defs.get_schema(name, domain=domain)
        allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
        bound: dict[str, DType | None] = {}
        for formal, value in zip(schema.inputs, onnx_inputs(node), strict=False):
            if value is not None and isinstance(type_ := context.type(value), TensorType):
                bound[formal.type_str] = bound.get(formal.type_str) or type_.dtype
        results = []
        for index in range(len(node.results)):
            variable = schema.outputs[min(index, len(schema.outputs) - 1)].type_str
            options = allowed.get(variable, [variable])
            dtype = bound.get(variable) or (
                _tensor_dtype(options[0]) if len(options) == 1 else None
            )
            is_tensor = all(option.startswith("tensor(") for option in options)
            results.append(TensorType(dtype, None) if is_tensor else UNKNOWN)
        return results


def _tensor_dtype(type_str: str) -> DType | None:
    name = type_str.removeprefix("tensor(").removesuffix(")").upper()
    return from_onnx(onnx.TensorProto.DataType.Value(name)) if name.isalnum() else None


def onnx_inputs(node: Node) -> list[Value | None]:
    """The node's inputs in ONNX's order, with None for each that is left out."""
    inputs: list[Value | None] = []
    for field in node.schema.operand_fields:
        if field.name != "captured":
            value = getattr(node, field.name)
            inputs += value if field.role == "variadic" else [value]
    return inputs


def integers(context: Context, operand: Value | None, attribute: Ints | None) -> Ints | None:
    """Integers that an op takes as an input or, in older opsets, as an attribute."""
    return attribute if operand is None else context.ints(operand)


def integers_if_known(context: Context, operand: Value | None) -> Ints | None:
    """Like `Context.ints`, but None instead of declining."""
    try:
        return None if operand is None else context.ints(operand)
    except Declined:
        return None


def choice(value: str, options: Sequence[str], what: str) -> str:
    """Check an attribute that is one of a few words."""
    if value not in options:
        raise ShapeError(f"{what} must be one of {', '.join(options)}, not {value!r}")
    return value
