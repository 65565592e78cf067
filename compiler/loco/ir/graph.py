"""The graph: what it holds, and the edits that keep it a DAG."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import attrs

from loco.errors import GraphError
from loco.garbage import collector_paused
from loco.ir import copying, traversal
from loco.ir.builtin import Pull, Push
from loco.ir.checks import check_new, check_regions, check_value, checked_operands
from loco.ir.freezing import freeze
from loco.ir.links import Links
from loco.ir.location import Location, caller
from loco.ir.node import Node, Value, set_slot
from loco.ir.ordering import by_position, late_ancestors, move_before
from loco.ir.schema import Region
from loco.layout import Layout
from loco.symbolic import Claim, Condition, DimLike, DimNamer, parse_condition
from loco.types import UNKNOWN, DType, TensorType, expressions_in

if TYPE_CHECKING:
    from loco.ir.dag import Dag

N = TypeVar("N", bound=Node)
T = TypeVar("T")

_INTERFACE = (Pull, Push)


class Graph(Region):
    """A DAG of nodes with named, ordered inputs and outputs.

    A refused edit raises `GraphError` and leaves the graph as it was.

    Attributes:
        owner: The node that holds this graph as a region, if any.
        annotations: Attached objects, by type.
        numbers: What texts call its unnamed values, so that they keep that name across edits.
        location: What nodes get that are added now, if not the calling line; see `located`.
        observers: Each is called with every node that is added, changed, moved or removed, and
            with None when the graph changes as a whole. A change in a region counts as one of
            its owner.
    """

    is_open = False
    """Whether its nodes may read values of other graphs."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self.owner: Node | None = None
        self.annotations: dict[type, Any] = {}
        self.observers: list[Callable[[Node | None], object]] = []
        self.dim_namer = DimNamer()
        self.numbers: dict[Value, int] = {}
        self._members: dict[Node, None] = {}
        self._sorted: tuple[Node, ...] | None = ()
        self._inputs: dict[Pull, None] = {}
        self._outputs: dict[Push, None] = {}
        self._declared: tuple[Condition, ...] = ()
        self._links = Links()
        self._end = 0
        self.location: Location | None = None

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Every node, operands before their users, and otherwise in the order of adding."""
        if self._sorted is None:
            self._sorted = tuple(sorted(self._members, key=by_position))
        return self._sorted

    @property
    def inputs(self) -> tuple[Pull, ...]:
        """The `Pull` nodes, in the order of adding."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Push, ...]:
        """The `Push` nodes, in the order of adding."""
        return tuple(self._outputs)

    @property
    def dag(self) -> Dag:
        """A read-only networkx view, with an edge from each node to each of its users."""
        return self._links.dag.read_only()

    @property
    def declared(self) -> tuple[Condition, ...]:
        """What the user has declared about the input dims. Assigning it is an edit."""
        return self._declared

    @declared.setter
    def declared(self, conditions: Iterable[Condition]) -> None:
        self._declared = tuple(conditions)
        self._notify(None)

    def declare(self, condition: Claim | str) -> None:
        """Declare a fact about the input dims, such as `"1 <= seq <= 512"`."""
        claim = parse_condition(condition) if isinstance(condition, str) else condition
        if claim is False:
            raise GraphError(f"the declared condition {condition} can never hold")
        if isinstance(claim, Condition):
            self.declared = (*self._declared, claim)

    def check_declared(self) -> None:
        """Refuse a declaration about a dim that no input has or had, which is a misspelling."""
        if not self._declared:
            return
        self.dim_namer.reserve(x for pull in self._inputs for x in expressions_in(pull.type))
        for condition in self._declared:
            for symbol in condition.symbols:
                if symbol.name not in self.dim_namer.names:
                    known = ", ".join(sorted(self.dim_namer.names)) or "none"
                    raise GraphError(
                        f"{condition} is declared, but no input has {symbol}; the dims are {known}"
                    )

    def __len__(self) -> int:
        return len(self._members)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __contains__(self, node: object) -> bool:
        return node in self._members

    def index(self, node: Node) -> int:
        """The node's place in `nodes`."""
        nodes = self.nodes
        return nodes.index(node, bisect.bisect_left(nodes, node.position, key=by_position))

    def users(self, used: Node | Value) -> list[Node]:
        """The nodes that read a value, or any result of a node."""
        node = used if isinstance(used, Node) else used.node
        self._check_member(node)
        users = self._links.dag.successors(node)
        return list(users) if used is node else [user for user in users if used in user.operands]

    def annotate(self, annotation: object) -> None:
        """Attach an object, replacing any other of the same type."""
        self.annotations[type(annotation)] = annotation

    def annotation(self, kind: type[T]) -> T | None:
        """The attached object of exactly this type, if any."""
        return self.annotations.get(kind)

    def input(
        self,
        name: str,
        dtype: DType | None,
        shape: Sequence[DimLike] | None,
        *,
        layout: Layout | str | None = None,
        encoding: Hashable = None,
    ) -> Pull:
        """Add an input. A dim is a number, a name, a formula or None; no shape means any rank."""
        type_ = self._tensor_type(name, dtype, shape, layout).with_encoding(encoding)
        return self.add(Pull(type_, name=name))

    def output(
        self,
        name: str,
        value: Value,
        dtype: DType | None = None,
        shape: Sequence[DimLike] | None = None,
    ) -> Push:
        """Add an output. Inference requires it to have `dtype` and `shape`, if they are given."""
        return self.add(Push(value, self._tensor_type(name, dtype, shape), name=name))

    def _tensor_type(
        self,
        name: str,
        dtype: DType | None,
        shape: Sequence[DimLike] | None,
        layout: Layout | str | None = None,
    ) -> TensorType:
        dims = None if shape is None else self.dim_namer.dims(name, shape)
        return TensorType(
            None if dtype is None else DType.of(dtype),
            dims,
            layout=None if layout is None else Layout.of(layout),
        )

    def add(self, node: N) -> N:
        """Add a node whose operands are already in the graph, and return it."""
        check_new(node)
        freeze(node)
        self._admit(node)
        self._links.link(node)
        if node.location is None:
            set_slot(node, "location", self.location or caller())
        return node

    def load(self, node: N) -> N:
        """Like `add`, for a reader of files, which must pass a new node with immutable fields.

        No location is recorded, and linking is put off until users are asked for.
        """
        self._admit(node)
        self._links.queued.append(node)
        return node

    @contextmanager
    def located(self, location: Location | None) -> Iterator[None]:
        """Give the nodes added in this block `location`, instead of the calling line."""
        outer, self.location = self.location, location
        try:
            yield
        finally:
            self.location = outer

    def update(self, node: Node, /, **fields: Any) -> None:
        """Change several fields of a node at once. Assigning one field does the same."""
        self._check_member(node)
        if unknown := sorted(fields.keys() - node.schema.field_names):
            raise GraphError(f"{type(node).__name__} has no field {unknown[0]!r}")
        before = {name: getattr(node, name) for name in fields}
        regions, count = node.regions, len(node.results)
        definitions = node.schema.definitions
        try:
            for name, value in fields.items():
                set_slot(node, name, attrs.setters.convert(node, definitions[name], value))
            freeze(node)
            attrs.validate(cast("Any", node))
            operands = checked_operands(self, node)
            if node.result_count != count:
                raise GraphError(f"an edit cannot change how many results {node} has")
            check_regions(self, node, kept=regions)
            self._bring_before(operands, [node])
        except BaseException:
            for name, value in before.items():
                set_slot(node, name, value)
            raise
        self._links.unlink(node, [value.node for value in node.operands])
        set_slot(node, "operands", operands)
        self._links.link(node)
        for region in regions:
            region.owner = None
        for region in node.regions:
            region.owner = node
        self._notify(node)

    def replace(self, old: Value, new: Value, *, keep: Iterable[Node] = ()) -> None:
        """Make every user of `old`, except those in `keep`, read `new` instead."""
        check_value(self, old, "the replaced value")
        check_value(self, new, "the replacement")
        kept = set(keep)
        users = [user for user in self.users(old) if user not in kept]
        if users and new is not old:
            self._bring_before([new], users)
            for user in users:
                self.update(
                    user, **user.schema.with_operands(user, lambda v: new if v is old else v)
                )

    def remove(self, *nodes: Node) -> None:
        """Remove nodes that no remaining node reads."""
        doomed = dict.fromkeys(nodes)
        for node in doomed:
            for user in self.users(node):
                if user not in doomed:
                    raise GraphError(f"{node} cannot be removed while {user} reads it")
        self._links.dag.remove_nodes_from(doomed)
        for node in doomed:
            del self._members[node]
            if isinstance(node, Pull):
                del self._inputs[node]
            elif isinstance(node, Push):
                del self._outputs[node]
            set_slot(node, "graph", None)
            for region in node.regions:
                region.owner = None
            self._sorted = None
            self._notify(node)

    def release(self) -> tuple[Node, ...]:
        """Take every node out, in order, for a pass that then loads those that stay.

        That is much faster than many edits. `reorder` restores the order of the interface.
        """
        nodes = self.nodes
        for node in nodes:
            set_slot(node, "graph", None)
            for region in node.regions if node.schema.region_names else ():
                region.owner = None
        self._members, self._inputs, self._outputs = {}, {}, {}
        self._sorted, self._links = (), Links()
        self._notify(None)
        return nodes

    def reorder(self, interface: Sequence[Node]) -> None:
        """Put the inputs and the outputs in the order in which `interface` lists them all."""
        if {*interface} != {*self._inputs, *self._outputs}:
            raise GraphError("the new order must list every input and every output")
        self._inputs = {node: None for node in interface if isinstance(node, Pull)}
        self._outputs = {node: None for node in interface if isinstance(node, Push)}
        self._notify(None)

    def active_nodes(self) -> list[Node]:
        """The nodes that an output or an effect depends on, in order."""
        return traversal.active_nodes(self)

    @collector_paused
    def clone(self) -> Graph:
        """An independent copy, with nothing inferred. Constants and annotations are shared."""
        copy = Graph(self.name)
        copying.unflatten(copy, copying.flatten(self))
        return copy

    def __deepcopy__(self, memo: object) -> Graph:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.name,), copying.flatten(self)

    def __setstate__(self, state: copying.Flat) -> None:
        copying.unflatten(self, state)

    def __repr__(self) -> str:
        return (
            f"<Graph {self.name!r} of {len(self)} nodes>"
            if self.name
            else f"<Graph of {len(self)} nodes>"
        )

    def _admit(self, node: Node) -> None:
        operands = checked_operands(self, node, self.is_open)
        if node.schema.region_names:
            check_regions(self, node, kept=())
            for region in node.regions:
                region.owner = node
        set_slot(node, "operands", operands)
        set_slot(node, "graph", self)
        set_slot(node, "position", self._end)
        self._end += 1
        self._members[node] = self._sorted = None
        if isinstance(node, _INTERFACE):
            self._expose(node)
        if self.observers or self.owner:
            self._notify(node)

    def _expose(self, node: Node) -> None:
        if isinstance(node, Pull):
            self._inputs[node] = None
            if node.type is not UNKNOWN:
                self.dim_namer.reserve(expressions_in(node.type))
        elif isinstance(node, Push):
            self._outputs[node] = None

    def _check_member(self, node: Node) -> None:
        if node not in self._members:
            raise GraphError(f"{node} is not in this graph")

    def _bring_before(self, values: Sequence[Value], users: Sequence[Node]) -> None:
        late = late_ancestors(values, users)
        if not late:
            return
        if not move_before(late, min(map(by_position, users))):
            for position, node in enumerate(self.nodes):
                set_slot(node, "position", position)
            move_before(late, min(map(by_position, users)))
        self._sorted = None
        for node in late:
            self._notify(node)

    def _notify(self, node: Node | None) -> None:
        for observer in self.observers:
            observer(node)
        if self.owner and self.owner.graph:
            self.owner.graph._notify(self.owner)


class Sketch(Graph):
    """New nodes on the side of a graph, whose values they may read without that graph knowing."""

    is_open = True
