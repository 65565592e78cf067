"""The `op` decorator, and what it reads from a node class's fields."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, dataclass_transform

import attrs

from loco.errors import GraphError
from loco.ir.dialect import Dialect
from loco.ir.location import Location
from loco.ir.node import Node, Op, Value, node_class, set_slot

if TYPE_CHECKING:
    from loco.ir.graph import Graph

N = TypeVar("N", bound=Node)
Role = Literal["operand", "optional", "variadic", "region", "attribute", "note"]
_OPERAND_ROLES = ("operand", "optional", "variadic")
_attrs_fields: Callable[[type], tuple[attrs.Attribute[Any], ...]] = attrs.fields
_BOOKKEEPING = frozenset(field.name for field in _attrs_fields(Node))
_RESERVED = frozenset(dir(Op)) - {"result_count"}


class Region:
    """The base of `Graph`, so that fields which hold one can be recognised here."""

    __slots__ = ()


class Field(NamedTuple):
    """One field of a node class.

    A "note" is a field declared with `attrs.field(eq=False)`: it travels with the node, and has
    no bearing on what the node computes. `default` is `attrs.NOTHING` for a required field.
    """

    name: str
    role: Role
    annotation: Any
    default: Any


class Schema:
    """The fields of a node class, by role. It drives rewiring, printing, cloning and checking."""

    def __init__(self, cls: type[Node], result_count: int, is_family: bool) -> None:
        self.cls, self.result_count, self.is_family = cls, result_count, is_family
        self.fields = tuple(
            Field(field.name, _role(field), field.type, field.default)
            for field in _attrs_fields(cls)
            if field.name not in _BOOKKEEPING
        )
        owners = [
            base.dialect
            for base in cls.__mro__
            if issubclass(base, Node) and "dialect" in vars(base)
        ]
        self.dialects = tuple(dict.fromkeys(owners))
        """Its own, and then those of its bases."""
        self.has_kernel = cls.compute is not Node.compute
        self.has_expansion = cls.expand is not Node.expand
        self.definitions = {field.name: field for field in _attrs_fields(cls)}
        self.field_names = frozenset(field.name for field in self.fields)
        self.operand_fields = tuple(f for f in self.fields if f.role in _OPERAND_ROLES)
        self.attribute_fields = tuple(f for f in self.fields if f.role == "attribute")
        self.region_names = self._names("region")
        self.attribute_names = self._names("attribute")
        self.sequence_names = tuple(
            field.name
            for field in self.fields
            if field.role in ("variadic", "attribute") and not _is_scalar(field.annotation)
        )
        self.numeric_names = tuple(
            f.name for f in self.attribute_fields if _is_numeric(f.annotation)
        )
        self.attributes = _tuple_getter(self.attribute_names)
        self.operand_values = _tuple_getter([field.name for field in self.operand_fields])
        self.operands: Callable[[Node], tuple[Value, ...]] = self._flat_operands
        self.signature: Callable[[Node], Any] = self._signature
        """Everything but the operands themselves that decides what a node computes."""
        self._class_and_attributes = attrgetter("__class__", *self.attribute_names)
        self._roles = [field.role for field in self.operand_fields]
        self._operand_kinds = [(f.name, f.role == "variadic") for f in self.operand_fields]
        self._other_names = [f.name for f in self.fields if f.role not in _OPERAND_ROLES]
        # Both run for every node, and most classes allow a short cut.
        if set(self._roles) <= {"operand"}:
            self.operands, self.signature = self.operand_values, self._class_and_attributes

    def _names(self, role: Role) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields if field.role == role)

    def regions(self, node: Node) -> tuple[Graph, ...]:
        """The graphs in a node's fields."""
        if not self.region_names:
            return ()
        graphs = [getattr(node, name) for name in self.region_names]
        return tuple(graph for graph in graphs if graph is not None)

    def _flat_operands(self, node: Node) -> tuple[Value, ...]:
        flat: list[Value] = []
        for role, value in zip(self._roles, self.operand_values(node)):  # noqa: B905 - 0.2 µs
            if role == "variadic":
                flat += [item for item in value if item is not None]
            elif value is not None or role == "operand":
                flat.append(value)
        return tuple(flat)

    def _signature(self, node: Node) -> Any:
        shape = [
            tuple([item is None for item in value]) if type(value) is tuple else value is None
            for value in self.operand_values(node)
        ]
        return self._class_and_attributes(node), *shape

    def with_operands(self, node: Node, change: Callable[[Value], Value]) -> dict[str, Any]:
        """The node's operand fields, with each value passed through `change`."""
        fields: dict[str, Any] = {}
        for name, is_variadic in self._operand_kinds:
            value = getattr(node, name)
            if is_variadic:
                fields[name] = tuple([item and change(item) for item in value])
            else:
                fields[name] = value and change(value)
        return fields

    def rewire(self, node: Node, change: Callable[[Value], Value]) -> None:
        """Pass each operand of a node that is in no graph through `change`."""
        if node.operands:
            for name, value in self.with_operands(node, change).items():
                set_slot(node, name, value)
            set_slot(node, "operands", self.operands(node))

    def remade(
        self, node: Node, change: Callable[[Value], Value], location: Location | None
    ) -> Node:
        """An unnamed node like one without regions, with each operand passed through `change`."""
        fields = self.with_operands(node, change)
        for name in self._other_names:
            fields[name] = getattr(node, name)
        return self.cls(**fields, location=location)


def _tuple_getter(names: Sequence[str]) -> Callable[[Any], tuple[Any, ...]]:
    if len(names) > 1:
        return attrgetter(*names)
    if not names:
        return lambda _: ()
    get = attrgetter(names[0])
    return lambda node: (get(node),)


def options_of(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the annotation alone."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _holds(annotation: Any, kind: type) -> bool:
    return any(isinstance(x, type) and issubclass(x, kind) for x in options_of(annotation))


def _is_scalar(annotation: Any) -> bool:
    return all(
        isinstance(option, type) and option is not Any and not issubclass(option, Iterable)
        for option in options_of(annotation)
        if option is not str
    )


def _is_numeric(annotation: Any) -> bool:
    """Whether a field holds Python numbers, alone or in sequences."""
    return any(
        option in (int, float, bool)
        or (
            typing.get_origin(option) in (tuple, list, Sequence)
            and any(map(_is_numeric, typing.get_args(option)))
        )
        for option in options_of(annotation)
    )


def _role(field: attrs.Attribute[Any]) -> Role:
    annotation = field.type
    if not field.eq:
        return "note"
    if _holds(annotation, Value):
        return "optional" if type(None) in options_of(annotation) else "operand"
    if _holds(annotation, Region):
        return "region"
    for option in options_of(annotation):
        if any(_holds(arg, Value) or _holds(arg, Region) for arg in typing.get_args(option)):
            is_sequence = typing.get_origin(annotation) in (tuple, list, Sequence)
            if is_sequence and _holds(typing.get_args(annotation)[0], Value):
                return "variadic"
            raise GraphError(
                f"field {field.name!r} cannot be {annotation}: an operand is `Value`, "
                "`Value | None` or `Sequence[Value]`, and a region is `Graph` or `Graph | None`"
            )
    return "attribute"


def _resolve(cls: type, fields: list[attrs.Attribute[Any]]) -> list[attrs.Attribute[Any]]:
    """Turn the class's own string annotations into types."""
    own = vars(cls).get("__annotations__", {})
    own = {field.name: own[field.name] for field in fields if field.name in own}
    if clashes := sorted(_RESERVED & own.keys()):
        raise GraphError(f"{cls.__name__} cannot have a field called {clashes[0]!r}: nodes use it")
    stub = type(cls.__name__, (), {"__annotations__": own, "__module__": cls.__module__})
    try:
        hints = typing.get_type_hints(stub) if own else {}
    except NameError as error:
        raise GraphError(f"a field of {cls.__name__} has an unknown type: {error}") from None
    return [f.evolve(type=hints[f.name]) if f.name in hints else f for f in fields]


@dataclass_transform(eq_default=False, field_specifiers=(attrs.field,))
def op(
    dialect: Dialect, *, results: int | None = None, family: bool = False, kw_only: bool = False
) -> Callable[[type[N]], type[N]]:
    """Make a subclass of `Op` or `Node` an operation of `dialect`.

    Annotated fields become its operands (`Value`, `Value | None`, `Sequence[Value]`), regions
    (`Graph`) and attributes (anything else, which should be immutable).

    Args:
        results: The number of results of a `Node` subclass.
        family: The class is only a base, through which ops share fields and rules.
        kw_only: The class's own fields are passed by keyword.
    """
    if not isinstance(dialect, Dialect):
        raise GraphError(
            "op needs a dialect: write @op(MY_DIALECT), with MY_DIALECT = Dialect(...)"
        )

    def decorate(cls: type[N]) -> type[N]:
        if not issubclass(cls, Node) or (results not in (None, 1) and issubclass(cls, Op)):
            raise GraphError(f"{cls.__name__} must subclass Op for one result, or else Node")
        inherited = cls.schema.result_count if hasattr(cls, "schema") else 1
        cls = node_class(kw_only=kw_only, field_transformer=_resolve)(cls)
        cls.dialect = dialect
        cls.schema = Schema(cls, inherited if results is None else results, family)
        (dialect.families if family else dialect.ops)[cls.__name__] = cls
        return cls

    return decorate
