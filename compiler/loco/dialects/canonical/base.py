"""The dialect, and the checks that its op families share."""

from collections.abc import Sequence
from typing import Any

from loco.errors import ShapeError
from loco.inference import Context, Results, ShapeInferenceRule
from loco.ir import Dialect, Node, Value, conforms
from loco.layout import Layout
from loco.shapes import Dims
from loco.types import Domain, DType, TensorType

CANONICAL = Dialect("canonical")

Kinds = tuple[str, ...]
BOOL: Kinds = ("bool",)
INTEGER: Kinds = ("int", "uint")
FLOAT: Kinds = ("float",)
REAL: Kinds = (*INTEGER, *FLOAT)
NUMBER: Kinds = (*REAL, "complex")
ANY: Kinds = (*BOOL, *NUMBER, "string", "opaque")


class FamilyRule(ShapeInferenceRule, dialect=CANONICAL):
    """The base of each family's rules. Unless a family says otherwise, ops keep their dtype."""

    def visit(self, node: Node, *arguments: Any) -> Results:
        for name, _, annotation, default in node.schema.attribute_fields:
            value = getattr(node, name)
            if value is not default and not conforms(value, annotation):
                wanted = annotation.__name__ if type(annotation) is type else annotation
                raise ShapeError(f"{name} must be {wanted}, not {value!r}".replace("typing.", ""))
        answer = super().visit(node, *arguments)
        for type_ in map(arguments[0].type_with_items, node.operands):
            if getattr(type_, "encoding", None) is not None and self.keeps_encoding(node):
                return _encoded(answer, node, arguments[0])
        return answer

    def keeps_encoding(self, node: Node) -> bool:
        """Whether the results take the encoding that the operands share."""
        return not node.schema.region_names and getattr(node, "keeps_encoding", True)

    def declined(self, node: Node, context: Context) -> Results:
        dtype = context.dtype(node.operands[0]) if node.operands else None
        answer = [TensorType(dtype, None)] * len(node.results)
        return _encoded(answer, node, context) if self.keeps_encoding(node) else answer


def _encoded(answer: Results, node: Node, context: Context) -> Results:
    given = [getattr(context.type(operand), "encoding", None) for operand in node.operands]
    encoding, *others = list(dict.fromkeys(x for x in given if x is not None)) or [None]
    if others:
        raise ShapeError(f"encodings differ: {encoding} and {others[0]}; use AsEncoding")
    types = answer if isinstance(answer, Sequence) else [answer]
    return [x.with_encoding(encoding) if isinstance(x, TensorType) else x for x in types]


def dtype_of(context: Context, kinds: Kinds, first: Value, *others: Value | None) -> DType | None:
    """The dtype that the operands share, which must be of one of `kinds`."""
    dtype = context.dtype(first, *others)
    if dtype is not None and dtype.kind not in kinds:
        raise ShapeError(f"{first.label} must hold {' or '.join(kinds)} elements, not {dtype}")
    return dtype


def unblocked(context: Context, operand: Value) -> TensorType:
    """The type of an operand whose dims must be its real axes, with no padding among them."""
    type_ = context.tensor(operand)
    if type_.layout is not None and type_.layout.is_blocked:
        raise ShapeError(
            f"{operand.label} has the blocked layout {type_.layout}, on which this op cannot "
            "work; transfer it to a plain layout first"
        )
    return type_


def in_domain(context: Context, operand: Value, domain: Domain = Domain.TENSOR) -> TensorType:
    """The type of an unblocked operand that must lie in `domain`."""
    type_ = unblocked(context, operand)
    is_unknown = type_.known_dims is None and type_.domain is Domain.TENSOR
    if type_.domain is not domain and not is_unknown:
        source, target = (d.value.title().replace("_", "") for d in (type_.domain, domain))
        steps = [f"{source}Decode"] * (source != "Tensor") + [f"{target}Encode"] * bool(domain.axes)
        raise ShapeError(
            f"{operand.label} must be a {domain.value}, not a {type_.domain.value}; "
            f"pass it through {' and '.join(steps)}"
        )
    return type_


def dims_of(context: Context, operand: Value, domain: Domain = Domain.TENSOR) -> Dims:
    """The dims of an unblocked operand that must lie in `domain`."""
    in_domain(context, operand, domain)
    return context.dims(operand, len(domain.axes) or None)


def sizes_in(context: Context, operand: Value, count: int | None = None) -> Dims:
    """The elements of an integer vector or scalar, with a symbol for each unknown.

    It must have `count` elements, if that is given; otherwise an unknown length declines.
    """
    dtype_of(context, INTEGER, operand)
    type_ = in_domain(context, operand)
    if len(type_.known_dims or ()) > 1:
        raise ShapeError(f"{operand.label} must be a vector, but it has rank {type_.rank}")
    if count is not None and type_.static_dims is None:
        return tuple(context.fresh(None) for _ in range(count))
    sizes = context.values(operand)
    if count not in (None, len(sizes)):
        raise ShapeError(f"{operand.label} must have length {count}, not {len(sizes)}")
    return sizes


def check_scalar(context: Context, operand: Value) -> None:
    """Require an operand to be a tensor of rank 0."""
    in_domain(context, operand)
    context.dims(operand, 0)


def shared_layout(*types: TensorType) -> Layout | None:
    """The layout of those operands that state one, which must agree."""
    layouts = dict.fromkeys(type_.layout for type_ in types if type_.layout is not None)
    named = [layout for layout in layouts if layout.axes]  # ND says nothing about the axes
    if len(named) > 1:
        raise ShapeError(f"layouts differ: {' and '.join(map(str, named))}")
    return next(iter(named or layouts), None)


def as_tuple(axes: int | tuple[int, ...]) -> tuple[int, ...]:
    """Axes that may have been given as one integer."""
    return axes if isinstance(axes, tuple) else (axes,)
