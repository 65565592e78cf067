"""Attribute values from parsed source. Nothing is evaluated: each form is matched and built."""

import ast
import enum
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from loco.errors import FormatError
from loco.ir import conforms
from loco.layout import Layout
from loco.symbolic import Claim, Condition, Dim, Symbol, substitute
from loco.symbolic.parsing import condition_from_ast, dim_from_ast
from loco.text.constants import tensor_from
from loco.text.syntax import UNKNOWN_DTYPE, annotations_of, record_fields
from loco.types import Domain, DType, Item, TensorType

_NAMES: dict[str, Any] = {"nan": math.nan, "inf": math.inf}


def excerpt(tree: ast.AST) -> str:
    """The start of some source, for a message."""
    source = ast.unparse(tree).partition("\n")[0]
    return f"`{source}`" if len(source) <= 50 else f"`{source[:47]}...`"


def keywords_of(call: ast.Call) -> dict[str, ast.expr]:
    """The keyword arguments of a call, by name."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if len(keywords) < len(call.keywords):
        raise FormatError("each keyword must be spelt out, and only once")
    return keywords


def checked(value: Any, annotation: Any, name: str) -> Any:
    """The value, which must have the annotated type."""
    if not conforms(value, annotation):
        wanted = annotation.__name__ if isinstance(annotation, type) else annotation
        raise FormatError(f"{name} must be {wanted}, not {value!r:.60}")
    return value


class Literals:
    """Reads the values of one text."""

    def __init__(self) -> None:
        self._symbols: dict[Symbol, Dim] = {}

    def declare(self, alias: str, arguments: list[ast.expr]) -> None:
        """Let a name stand for a symbol that has bounds, or a name that is no identifier."""
        parts = tuple([self.value(argument, {}) for argument in arguments])
        checked(parts, tuple[str, int | None, Dim | None, int | None], "a symbol")
        self._symbols[Symbol(alias)] = Symbol(*parts)

    def dim(self, tree: ast.expr) -> Dim:
        """A formula."""
        dim = dim_from_ast(tree)
        return substitute(dim, self._symbols) if self._symbols else dim

    def condition(self, tree: ast.expr) -> Claim:
        """A condition."""
        claim = condition_from_ast(tree)
        return claim.substitute(self._symbols) if isinstance(claim, Condition) else claim

    def value(self, tree: ast.expr, classes: Mapping[str, type]) -> Any:
        """An attribute, whose enums and records must be among `classes`."""
        match tree:
            case ast.Constant(value=value):
                return value
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return tuple([self.value(item, classes) for item in items])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -checked(self.value(operand, {}), float, "what follows a minus")
            case ast.Name(id=name) if name in _NAMES or name in DType.by_name:
                return _NAMES.get(name) or DType.by_name[name]
            case ast.Subscript(value=ast.Name(id=name), slice=dims):
                return TensorType(
                    None if name == UNKNOWN_DTYPE else DType.of(name), self._dims(dims)
                )
            case ast.Attribute(value=ast.Name(id=name), attr=member) if name in classes:
                if member in (members := getattr(classes[name], "__members__", {})):
                    return members[member]
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = zip(filter(None, keys), values, strict=True)
                return {self.value(k, classes): self.value(v, classes) for k, v in pairs}
            case ast.Call(func=ast.Name(id="dim"), args=[formula], keywords=[]):
                return self.dim(formula)
            case ast.Call(func=ast.Name(id=name)) if name in classes or name in _BUILDERS:
                arguments = [self.value(argument, classes) for argument in tree.args]
                keywords = {k: self.value(v, classes) for k, v in keywords_of(tree).items()}
                if name in classes:
                    return _instance(classes[name], arguments, keywords)
                return _BUILDERS[name](*arguments, **keywords)
        raise FormatError(f"{excerpt(tree)} is not a value that can stand here")

    def _dims(self, tree: ast.expr) -> list[Dim] | None:
        if isinstance(tree, ast.Constant) and tree.value is ...:
            return None
        return [self.dim(dim) for dim in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]


def _instance(cls: type, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if issubclass(cls, enum.Enum):
        if len(arguments) != 1 or keywords:  # with more, an enum class would make another
            raise FormatError(f"{cls.__name__} takes one value")
        return cls(arguments[0])
    aliases = {f.name: f.alias for f in attrs.fields(cls)} if attrs.has(cls) else {}
    record = cls(*arguments, **{aliases.get(k, k): value for k, value in keywords.items()})
    annotations = annotations_of(cls)
    for name in record_fields(cls) or ():
        checked(getattr(record, name), annotations.get(name, Any), f"{cls.__name__}.{name}")
    return record


def _tensor_type(
    plain: Any,
    domain: Any = Domain.TENSOR,
    layout: Any = None,
    items: Any = None,
    span: Any = None,
    encoding: Any = None,
) -> TensorType:
    checked(plain, TensorType, "the first argument of TensorType")
    if checked(items, tuple[Item, ...] | None, "items") is not None:
        if not plain.is_small or len(items) != math.prod(plain.static_dims):
            raise FormatError(f"{plain} cannot have these {len(items)} items")
        checked(items, tuple[Item if plain.dtype.is_float else Dim | None, ...], "items")  # type: ignore[misc]
    return TensorType(
        plain.dtype,
        plain.known_dims,
        domain=checked(domain, Domain, "domain"),
        layout=checked(layout, Layout | None, "layout"),
        encoding=encoding,
        items=items,
        span=checked(span, tuple[Dim, Dim] | None, "span"),
    )


_BUILDERS: dict[str, Callable[..., Any]] = {
    "Layout": Layout.of,
    "Tensor": tensor_from,
    "TensorType": _tensor_type,
    "complex": complex,
    "frozenset": frozenset,
    "slice": slice,
}
