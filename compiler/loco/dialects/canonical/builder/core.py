"""Adding typed nodes: what every family of the builder's functions rests on."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.builder.var import Var
from loco.dialects.canonical.creation import ConstGen
from loco.errors import Declined, GraphError, ShapeError
from loco.inference import Context
from loco.inference.engine import Engine
from loco.inference.origins import Tracer
from loco.ir import Graph, Location, Node, Op, Pull, Push, Value
from loco.ir.checks import check_new
from loco.ir.freezing import freeze
from loco.ir.location import caller
from loco.ir.node import set_slot
from loco.layout import Layout
from loco.symbolic import Claim, DimLike
from loco.types import Array, DType, Tensor, TensorType, Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder.lowering import Lowering

N = TypeVar("N", bound=Node)
_MAX_SHARED_BYTES = 256
_HOLDERS = (Var, list, tuple)


class Core:
    """The graph, its scopes, and the engine that types what is added."""

    _stand_ins: Mapping[Value, Value] = MappingProxyType({})

    def _start(
        self,
        engine: Engine,
        scope: Scope,
        type_of: Callable[[Value], Type] | None = None,
        lower: Lowering | None = None,
    ) -> None:
        self._engine, self._scope, self._root = engine, scope, scope
        self._type_of, self._lower = type_of, lower
        self._is_expanding = lower is not None or scope.first_own_symbol is not None

    @property
    def graph(self) -> Graph:
        """The graph that it adds to."""
        return self._root.graph

    @property
    def reasoner(self) -> Context:
        """For the functions of `loco.shapes`, and for questions about dims."""
        return self._engine.context

    def input(
        self,
        name: str,
        dtype: Any,
        shape: Sequence[DimLike] | None,
        *,
        layout: Layout | str | None = None,
        encoding: Hashable = None,
    ) -> Var:
        """Add an input. A dim is a number, a name, a formula or None; no shape means any rank."""
        if self._scope.parent is not None or self._is_expanding:
            raise GraphError("only the top graph takes inputs; a function captures outer values")
        pull = self.graph.input(name, dtype, shape, layout=layout, encoding=encoding)
        self._engine.admit_input(pull)
        self._scope.values.append(pull)
        return self._var(pull)

    def output(self, name: str, value: Var) -> Push:
        """Add an output."""
        return self._emit(Push(self._value(value), name=name))

    def declare(self, condition: Claim | str) -> None:
        """Declare a fact about the input dims, such as `"1 <= seq <= 512"`."""
        count = len(self.graph.declared)
        self.graph.declare(condition)
        self.graph.check_declared()
        self._engine.context.declare(self.graph.declared[count:])

    def located(self, location: Location | None) -> AbstractContextManager[None]:
        """Give the nodes added in this block `location`, instead of the calling line."""
        return self.graph.located(location)

    def proves(self, claim: Claim) -> bool:
        """Whether a claim about dims is known to hold in every valid run."""
        return self.reasoner.proves(claim)

    def require(self, claim: Claim, reason: str = "") -> None:
        """In an expansion, state what the op needs beyond what its nodes do."""
        self.reasoner.require(claim, reason)

    @overload
    def __getitem__(self, value: Value) -> Var: ...
    @overload
    def __getitem__(self, value: None) -> None: ...
    def __getitem__(self, value: Value | None) -> Var | None:
        """The builder's value for a value of the graph, or for an operand in an expansion."""
        if value is None:
            return None
        value = self._stand_ins.get(value, value)
        if self._type_of is not None and value.node.graph is self.graph:
            self._type_of(value)
            self._root.values.append(value)
        if value not in self._engine.types:
            raise GraphError(f"{value.label} was not made by this builder, nor before it")
        return Var(self, value)

    def call(self, op: Callable[..., Op], *arguments: Any, **fields: Any) -> Var:
        """Add a node of any dialect, as in `b.call(Rotary, x, base=1e4)`, and return its result."""
        return self._add(self._node(op, arguments, fields))[0]

    def call_all(self, op: Callable[..., Node], *arguments: Any, **fields: Any) -> list[Var]:
        """Like `call`, for a node with any number of results."""
        return self._add(self._node(op, arguments, fields))

    def constant_of(self, x: Var) -> Array:
        """The elements of a value, if they are the same in every run. Otherwise it declines."""
        array = self.reasoner.constant(x.value)
        if array is None:
            raise Declined(f"{self._engine.context.original(x.value).label} is not a constant")
        return array

    def ints(self, x: Var) -> tuple[int, ...]:
        """The elements of an integer value, flat. It declines unless they are constants."""
        return self.reasoner.ints(x.value)

    def results_of(self, node: Node) -> Sequence[TensorType]:
        """In an expansion, the types that the node's written rule gives its results."""
        types = self._engine.by_written_rule(node)
        if not all(isinstance(type_, TensorType) for type_ in types):
            raise Declined("a result is not a tensor")
        return cast("Sequence[TensorType]", types)

    def type_of(self, x: Var) -> Type:
        """All that is known of a value."""
        try:
            return self._engine.context.type_with_items(x.value)
        except KeyError:
            raise GraphError(_ESCAPED) from None

    if TYPE_CHECKING:  # at run time it would slow down every other attribute

        def __getattr__(self, name: str) -> DType:
            """The dtypes, as in `b.float32`."""

    def _var(self, value: Value) -> Var:
        return Var(self, value)

    def _node(self, op: Callable[..., N], arguments: Sequence[Any], fields: dict[str, Any]) -> N:
        for name, field in fields.items():
            if isinstance(field, _HOLDERS):
                fields[name] = self._unwrapped(field)
        return op(*map(self._unwrapped, arguments), **fields)

    def _unwrapped(self, field: Any) -> Any:
        if isinstance(field, Var):
            return self._value(field)
        if isinstance(field, _HOLDERS) and Var in map(type, field):
            return tuple(map(self._unwrapped, field))
        return field

    def _value(self, x: Var) -> Value:
        """The value in the current scope. A region gets an outer one as an input."""
        if x.builder is not self:
            raise GraphError("the value belongs to another builder")
        value, scope = x.value, self._scope
        is_at_hand = getattr(value, "graph", None) is scope.graph or value in scope.outer
        return value if is_at_hand else self._captured(value, scope)

    def _captured(self, value: Value, scope: Scope) -> Value:
        if value.node.graph is scope.graph or value in scope.outer:
            return value
        if scope.parent is None:
            raise GraphError(_ESCAPED)
        outer = self._captured(value, scope.parent)
        if outer not in scope.captured:
            pull = scope.captured[outer] = scope.graph.load(Pull())
            self._engine.types[pull] = self._engine.types[outer]
            self._engine.context.aliases[pull] = outer
        return scope.captured[outer]

    def _op(self, node: Op) -> Var:
        return self._add(node)[0]

    def _add(self, node: Node) -> list[Var]:
        """Add a node whose operands are values of the current scope."""
        check_new(node)
        freeze(node)
        return [Var(self, x) for x in self._placed(node, None) if x is not None]

    def _placed(self, node: Node, wanted: Container[Value] | None) -> Sequence[Value | None]:
        """Add a node or, while lowering, what it stands for. An unwanted result may be None."""
        if self._lower is None:
            return self._emit(node).results
        return self._lower.place(self, node, wanted)

    def _emit(self, node: N) -> N:
        graph, engine = self._scope.graph, self._engine
        graph.load(self._located(node))
        try:
            engine.extend(node)
        except ShapeError as error:
            if not self._is_expanding:
                error.origins = Tracer(engine).clash(error)
            if not graph.is_open:
                graph.remove(node)
            raise
        self._scope.values += node.results
        return node

    def _located(self, node: N) -> N:
        if node.location is None:
            location = self._root.graph.location
            set_slot(node, "location", location or (None if self._is_expanding else caller()))
        return node

    def _constant(self, tensor: Tensor) -> Var:
        if tensor.dtype.bits is None or tensor.nbytes > _MAX_SHARED_BYTES:
            return self._var(self._emit(ConstGen(tensor)))
        key = tensor.dtype, tensor.shape, tensor.layout, tensor.array.tobytes()
        known = self._scope.made.get(key)
        if known is None or known.node.graph is None:
            known = self._scope.share(key, self._emit(ConstGen(tensor)))
        return self._var(known)

    @contextmanager
    def _within(self, scope: Scope) -> Iterator[None]:
        outer, self._scope = self._scope, scope
        try:
            yield
        finally:
            self._scope = outer


for _name, _dtype in DType.by_name.items():
    setattr(Core, _name, _dtype)

_ESCAPED = (
    "a value that was made in a branch or a loop's body is used outside it; return it instead"
)
