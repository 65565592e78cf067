"""How a `NodeProto` maps onto the fields of a node class."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
from onnx import AttributeProto

from loco import FormatError, GraphError, Node, Tensor, Value, float32, int64, string
from loco.dialects.onnx.ops.base import Ints
from loco.dialects.onnx.ops.control import UNSTATED
from loco.dialects.onnx.tensors import read_sparse_tensor, read_tensor
from loco.dialects.onnx.type_protos import read_type
from loco.ir import conforms

BOOKKEEPING = frozenset({"extra", "opset", "outputs"})
"""Fields that are no attributes of the op."""


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


_READERS: dict[int, Callable[[AttributeProto, Path | None], Any]] = {
    AttributeProto.INT: lambda a, _: a.i,
    AttributeProto.INTS: lambda a, _: tuple(a.ints[:]),
    AttributeProto.FLOAT: lambda a, _: a.f,
    AttributeProto.FLOATS: lambda a, _: tuple(a.floats[:]),
    AttributeProto.STRING: lambda a, _: _text(a.s),
    AttributeProto.STRINGS: lambda a, _: tuple(map(_text, a.strings)),
    AttributeProto.TENSOR: lambda a, folder: read_tensor(a.t, folder),
    AttributeProto.SPARSE_TENSOR: lambda a, folder: read_sparse_tensor(a.sparse_tensor, folder),
    AttributeProto.TYPE_PROTO: lambda a, _: read_type(
        a.tp, lambda dims: [d if isinstance(d, int) and d >= 0 else UNSTATED for d in dims]
    ),
}
_PLAIN: dict[int, tuple[Any, ...]] = {  # annotations that need no closer look
    AttributeProto.INT: (int, int | None),
    AttributeProto.INTS: (Ints | None, Ints),
    AttributeProto.FLOAT: (float,),
    AttributeProto.STRING: (str,),
}
_CONSTANT_DTYPES = {"value_int": int64, "value_float": float32, "value_string": string}


def read_attribute(attribute: AttributeProto, folder: Path | None) -> Any:
    """The attribute's value as a field holds it. Graphs are the reader's business."""
    if attribute.type not in _READERS:
        raise FormatError(f"attribute {attribute.name!r} has a type that its op does not take")
    return _READERS[attribute.type](attribute, folder)


def read_constant(attributes: Sequence[AttributeProto], folder: Path | None) -> Tensor:
    """The value of a Constant node."""
    if len(attributes) != 1:
        raise GraphError(f"it needs one attribute, not {len(attributes)}")
    value = read_attribute(attributes[0], folder)
    if isinstance(value, Tensor):
        return value
    return Tensor(value, _CONSTANT_DTYPES.get(attributes[0].name.removesuffix("s")))


class Binding:
    """Fills the fields of one node class."""

    def __init__(self, cls: type[Node]) -> None:
        self.cls = cls
        schema = cls.schema
        inputs = [field for field in schema.operand_fields if field.name != "captured"]
        self.is_variadic = bool(inputs) and inputs[-1].role == "variadic"
        self.allows_gaps = self.is_variadic and conforms((None,), inputs[-1].annotation)
        self.fixed = len(inputs) - self.is_variadic
        self.least = sum(field.default is attrs.NOTHING for field in inputs[: self.fixed])
        self.has_one_output = issubclass(cls, Value)
        self.passes_through = frozenset(getattr(cls, "passes_through", "").split())
        self.fields = {
            field.name.removesuffix("_attribute"): field
            for field in schema.fields
            if field.role in ("attribute", "region") and field.name not in BOOKKEEPING
        }

    def knows(self, attributes: Iterable[AttributeProto]) -> bool:
        """Whether the class has taken account of every one of these attributes."""
        return all(a.name in self.fields or a.name in self.passes_through for a in attributes)

    def keywords(
        self, attributes: Iterable[AttributeProto], opset: int, folder: Path | None
    ) -> dict[str, Any]:
        """The fields that the attributes fill, other than regions."""
        keywords: dict[str, Any] = (
            {"opset": opset} if "opset" in self.cls.schema.field_names else {}
        )
        extra, given = [], set()
        for attribute in attributes:
            field = self.fields.get(attribute.name)
            given.add(attribute.name)
            if field is None:
                extra.append(attribute.SerializeToString())
            elif field.role == "attribute":
                keywords[field.name] = value = read_attribute(attribute, folder)
                if not (
                    field.annotation in _PLAIN.get(attribute.type, ())
                    or conforms(value, field.annotation)
                ):
                    raise GraphError(f"attribute {attribute.name!r} cannot be {value!r}")
        for name, field in self.fields.items():
            if field.default is attrs.NOTHING and name not in given:
                raise GraphError(f"attribute {name!r} is missing")
        if extra:
            keywords["extra"] = tuple(extra)
        return keywords


def promote_extras(node: Node) -> None:
    """Move each serialised attribute of a node that has a field into that field."""
    binding, kept, fields = binding_for(type(node)), [], {}
    for raw in getattr(node, "extra", ()):
        attribute = AttributeProto.FromString(raw)
        if attribute.name in binding.fields:
            fields[binding.fields[attribute.name].name] = read_attribute(attribute, None)
        else:
            kept.append(raw)
    if fields and node.graph is not None:
        node.graph.update(node, extra=tuple(kept), **fields)


_bindings: dict[type[Node], Binding] = {}


def binding_for(cls: type[Node]) -> Binding:
    """The binding of a class, which is worked out once."""
    return _bindings.get(cls) or _bindings.setdefault(cls, Binding(cls))
