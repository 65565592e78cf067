"""Nodes and the values that they produce."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

import attrs

from loco.errors import Declined, GraphError
from loco.ir.dialect import Dialect
from loco.ir.location import Location

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded
    from loco.ir.evaluation import Evaluation
    from loco.ir.graph import Graph
    from loco.ir.schema import Schema
    from loco.types import Array

T = TypeVar("T")

set_slot = object.__setattr__
"""Writes a node's slot without the write counting as an edit. For the IR's own use."""


class Value:
    """One result of a node. Annotating a field with `Value` makes it an operand."""

    __slots__ = ()

    if TYPE_CHECKING:  # each subclass keeps it in a slot

        @property
        def name(self) -> str | None: ...

        @name.setter
        def name(self, name: str | None) -> None: ...

    @property
    def node(self) -> Node:
        """The node that produces it."""
        raise NotImplementedError

    @property
    def index(self) -> int:
        """Which of that node's results it is."""
        return 0

    @property
    def label(self) -> str:
        """What messages call it."""
        raise NotImplementedError


class Handle:
    """Something that stands for a value, as what a builder returns does."""

    __slots__ = ()
    value: Value


class Result(Value):
    """A result of a node that is not itself a value."""

    __slots__ = ("_index", "_node", "name")

    def __init__(self, node: Node, index: int) -> None:
        self._node, self._index, self.name = node, index, None

    @property
    def node(self) -> Node:
        return self._node

    @property
    def index(self) -> int:
        return self._index

    @property
    def label(self) -> str:
        return self.name or f"{self._node.label}[{self._index}]"

    def __repr__(self) -> str:
        return f"<result {self._index} of {self._node}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _result_of, (self._node, self._index)


def _result_of(node: Node, index: int) -> Value:
    return node.results[index]


def _assign(node: Node, field: attrs.Attribute[Any], value: Any) -> Any:
    """attrs' hook for assignment: a change to a node in a graph is an edit of that graph."""
    if not field.init:
        raise GraphError(f"{field.name} is kept by the graph and cannot be assigned")
    if node.graph is not None and field.name in node.schema.field_names:
        node.graph.update(node, **{field.name: value})
        return getattr(node, field.name)
    return attrs.setters.validate(node, field, attrs.setters.convert(node, field, value))


@dataclass_transform(eq_default=False, field_specifiers=(attrs.field,))
def node_class(*, kw_only: bool = False, **options: Any) -> Callable[[T], T]:
    """`attrs.define` with the settings that nodes need."""
    options |= {"eq": False, "repr": False, "getstate_setstate": False, "on_setattr": _assign}
    define: Callable[[T], T] = attrs.define(kw_only=kw_only, **options)
    return define


@node_class(kw_only=True)
class Node:
    """An operation with any number of results. Most ops have one, and subclass `Op` instead.

    Attributes:
        name: Optional, for people and files.
        location: Where it was made. `Graph.add` fills it in.
        graph: The graph that holds it, if any.
        operands: The values that it reads, in field order, without absent ones.
        position: Grows along every edge of the graph.
    """

    dialect: ClassVar[Dialect]
    schema: ClassVar[Schema]
    is_random: ClassVar[bool] = False
    """Whether equal operands may give different results, so that it is never folded or shared."""
    has_effects: ClassVar[bool] = False
    """Whether it reads or writes state, so that it is also never removed or moved."""
    is_opaque: ClassVar[bool] = False
    """Whether it stands for any op that has no class, with the types that its file stores."""

    name: str | None = None
    location: Location | None = None
    graph: Graph | None = attrs.field(default=None, init=False)
    operands: tuple[Value, ...] = attrs.field(init=False)
    position: float = attrs.field(init=False)
    _results: tuple[Value, ...] = attrs.field(init=False)
    _annotations: dict[type, Any] | None = attrs.field(default=None, init=False)

    @property
    def result_count(self) -> int:
        """How many results it has. Override this where the number depends on a field."""
        return self.schema.result_count

    @property
    def is_approximate(self) -> bool:
        """Whether its runtime may round otherwise, so that it is neither folded nor followed."""
        return False

    @property
    def results(self) -> tuple[Value, ...]:
        """The values that it produces."""
        try:
            return self._results
        except AttributeError:
            set_slot(self, "_results", tuple([Result(self, i) for i in range(self.result_count)]))
            return self._results

    @property
    def regions(self) -> tuple[Graph, ...]:
        """The graphs in its fields."""
        return self.schema.regions(self)

    @property
    def label(self) -> str:
        """What messages call it."""
        if self.name or self.graph is None:
            return self.name or op_name(self)
        return f"{op_name(self)}#{self.graph.index(self)}"

    @property
    def title(self) -> str:
        """What reports call it. A format whose nodes have names of their own overrides this."""
        return self.label

    def compute(self, run: Evaluation) -> Array | Sequence[Array]:
        """The node's kernel: its results, from its operands. Override it to give an op values."""
        raise Declined(f"{op_name(self)} has no kernel")

    def expand(self, b: Builder) -> Expanded:
        """What the op means, in terms of others. Override it to give an op a meaning.

        From it come the op's shape rule, its kernel and its lowering, unless those are written.
        It returns a value for each result, or None for one that it cannot give. Like a rule, it
        must depend only on the node's attributes and on what it asks the builder.
        """
        raise Declined(f"{op_name(self)} has no expansion")

    def faults(self) -> Iterable[str]:
        """What is wrong with the node's own fields, for the verifier. Override it to add checks."""
        return ()

    def upgrade(self) -> None:
        """Called on a node that was read from a text, to fill in fields that older texts lack."""

    def annotate(self, annotation: object) -> None:
        """Attach an object, replacing any other of the same type."""
        set_slot(self, "_annotations", {**self.annotations, type(annotation): annotation})

    def annotation(self, kind: type[T]) -> T | None:
        """The attached object of exactly this type, if any."""
        return self.annotations.get(kind)

    @property
    def annotations(self) -> dict[type, Any]:
        """The attached objects by type. Delete an entry to detach it."""
        return self._annotations or {}

    def __str__(self) -> str:
        kind, label = op_name(self), self.label
        return label if not self.name and label.startswith(kind) else f"{kind} {label!r}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from loco.ir.copying import reduce_node  # which builds on this module

        return reduce_node(self)

    def __copy__(self) -> Node:
        from loco.ir.copying import copy_node

        return copy_node(self, lambda value: value)


def op_name(node: Node) -> str:
    """The name of a node's class or, if that stands for any op, of the op in its file."""
    name = type(node).__name__
    return getattr(node, "op_type", name) if node.is_opaque else name


@node_class()
class Op(Node, Value):
    """An operation with one result, for which it stands."""

    @property
    def node(self) -> Node:
        return self

    @property
    def results(self) -> tuple[Value, ...]:
        return (self,)
