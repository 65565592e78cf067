"""Adding typed nodes: what every family of the builder's functions rests on."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.builder.var import Var
from loco.dialects.canonical.creation import ConstGen
from loco.errors import Declined, GraphError, ShapeError
from loco.inference import Context
from loco.inference.engine import Engine
from loco.inference.origins import Tracer
from loco.ir import Graph, Location, Node, Op, Pull, Push, Value
from loco.ir.checks import check_new, checked_operands
from loco.ir.freezing import freeze
from loco.ir.location import caller
from loco.ir.node import set_slot
from loco.layout import Layout
from loco.symbolic import Claim, DimLike
from loco.types import Array, DType, Tensor, TensorType, Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder.builder import Builder
    from loco.dialects.canonical.builder.lowering import Lowering

N = TypeVar("N", bound=Node)
_MAX_SHARED_BYTES = 256


class Core:
    """The graph, its scopes, and the engine that types what is added."""

    def _start(
        self,
        engine: Engine,
        scope: Scope,
        type_of: Callable[[Value], Type] | None = None,
        lower: Lowering | None = None,
    ) -> None:
        self._engine, self._scope, self._root = engine, scope, scope
        self._type_of, self._lower = type_of, lower
        self._is_expanding = scope.first_own_symbol is not None
        self._stand_ins: dict[Value, Value] = {}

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
    ) -> Var:
        """Add an input. A dim is a number, a name, a formula or None; no shape means any rank."""
        if self._scope.parent is not None or self._is_expanding:
            raise GraphError("only the top graph takes inputs; a function captures outer values")
        pull = self.graph.input(name, dtype, shape, layout=layout)
        self._engine.admit_input(pull)
        self._scope.note([pull], self._engine.types)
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
            self._root.note([value], self._engine.types)
        if value not in self._engine.types:
            raise GraphError(f"{value.label} was not made by this builder, nor before it")
        return self._var(value)

    def call(self, op: Callable[..., Op], *arguments: Any, **fields: Any) -> Var:
        """Add a node of any dialect, as in `b.call(Rotary, x, base=1e4)`, and return its result."""
        return self.call_all(op, *arguments, **fields)[0]

    def call_all(self, op: Callable[..., Node], *arguments: Any, **fields: Any) -> list[Var]:
        """Like `call`, for a node with any number of results."""
        for name, field in fields.items():
            fields[name] = self._unwrapped(field)
        return self._add(op(*[self._unwrapped(field) for field in arguments], **fields))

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
        if x.value not in self._engine.types:
            raise GraphError(_ESCAPED)
        return self._engine.context.type_with_items(x.value)

    if TYPE_CHECKING:  # at run time it would slow down every other attribute

        def __getattr__(self, name: str) -> DType:
            """The dtypes, as in `b.float32`."""

    def _var(self, value: Value) -> Var:
        return Var(cast("Builder", self), value)

    def _unwrapped(self, field: Any) -> Any:
        if isinstance(field, Var):
            return self._value(field)
        if isinstance(field, (list, tuple)) and Var in map(type, field):
            return tuple([self._unwrapped(item) for item in field])
        return field

    def _value(self, x: Var) -> Value:
        """The value in the current scope. A region gets an outer one as an input."""
        if x.builder is not self:
            raise GraphError("the value belongs to another builder")
        return self._captured(x.value, self._scope)

    def _captured(self, value: Value, scope: Scope) -> Value:
        if value.node.graph is scope.graph:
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
        if self._lower is None:
            return [self._var(value) for value in self._emit(node).results]
        results = self._placed(node, node.results)
        return [self._var(value) for value in results if value is not None]

    def _placed(self, node: Node, wanted: Container[Value]) -> Sequence[Value | None]:
        """Add a node or, while lowering, what it stands for. An unwanted result may be None."""
        if self._lower is None:
            return self._emit(node).results
        set_slot(node, "operands", checked_operands(self._scope.graph, node))
        return self._lower.place(cast("Builder", self), node, wanted)

    def _emit(self, node: N) -> N:
        graph, engine = self._scope.graph, self._engine
        if not self._is_expanding and self._lower is None and node.location is None:
            set_slot(node, "location", self.graph.location or caller())
        graph.load(node)
        try:
            engine.extend(node)
        except ShapeError as error:
            if not self._is_expanding:
                error.origins = Tracer(engine).clash(error)
            graph.remove(node)
            raise
        self._scope.note(node.results, engine.types)
        return node

    def _constant(self, tensor: Tensor) -> Var:
        if tensor.dtype.bits is None or tensor.nbytes > _MAX_SHARED_BYTES:
            return self._var(self._emit(ConstGen(tensor)))
        key, made = (
            (tensor.dtype, tensor.shape, tensor.layout, tensor.array.tobytes()),
            self._scope.made,
        )
        if key not in made or made[key].node.graph is None:
            made[key] = self._emit(ConstGen(tensor))
        return self._var(made[key])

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
