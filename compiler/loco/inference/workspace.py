"""The engine's side of a rule's context."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from loco.errors import Declined, ShapeError
from loco.inference.context import Context
from loco.ir import Evaluation, Graph, Node, Value
from loco.symbolic import Condition, Dim, Expr, Symbol, equal, identifier
from loco.symbolic.reasoner import Assume
from loco.types import Array, TensorType, Type, map_dims
from loco.types.tensor import array_of

RegionRunner = Callable[[Graph, Sequence[Type]], list[Type]]


class Workspace(Context):
    """The context that the engine gives to rules, with what only the engine needs of it.

    Attributes:
        types: As inferred. Facts that came later may simplify them: see `refine`.
        is_reusable: Whether the current answer depends on nothing but types and attributes.
        dependents: For each node that a rule has looked at, the top graph's nodes that did so.
        aliases: For each stand-in and each captured input of a new region, what it stands for.
    """

    def __init__(self, run_region: RegionRunner, *, assume: Assume = True) -> None:
        super().__init__(assume=assume)
        self.types: dict[Value, Type] = {}
        self.is_reusable = True
        self.dependents: dict[Node, dict[Node, None]] = {}
        self.aliases: dict[Value, Value] = {}
        self.last_loop: tuple[Symbol, Dim] | None = None
        self._run_region = run_region
        self._serials: dict[Node, list[int]] = {}
        self._shared_serials: dict[Value, dict[str, int]] = {}
        self._minting_for: tuple[Node, int] | None = None

    @property
    def has_doubts(self) -> bool:
        """Whether anything was ever assumed that ordinary inputs might break."""
        return self._has_doubts

    def type_with_items(self, operand: Value) -> Type:
        stored = self.types[operand]
        return self.facts.cache.get(stored) or self.refine(stored)

    def original(self, value: Value) -> Value:
        """The value itself, or the one for which it stands."""
        while value in self.aliases:
            value = self.aliases[value]
        return value

    def producer(self, value: Value) -> Node:
        self.depend_on(node := self.original(value).node)
        return node

    def depend_on(self, node: Node) -> None:
        """Note that the current answer rests on another node."""
        self.is_reusable = False
        if self._minting_for is not None:
            self.dependents.setdefault(node, {})[self._minting_for[0]] = None

    @contextmanager
    def assuming_nothing(self) -> Iterator[None]:
        """A block inside `supposing` in which no assumption is made, nor any answer remembered."""
        outer, self._may_assume, self.facts.cache = self._may_assume, False, {}
        try:
            yield
        finally:
            self._may_assume = outer

    def sources(self, value: Value) -> list[Value]:
        """The operands of the node that makes a value, as far as they have types."""
        return [operand for operand in self.producer(value).operands if operand in self.types]

    def fresh_for(self, value: Value, what: str, high: Dim | None = None) -> Dim:
        graph = self.producer(value).graph
        if graph is None or graph.owner is not None:  # in a loop it may differ on each trip
            return self.fresh(0, high)
        serials = self._shared_serials.setdefault(self.original(value), {})
        if what not in serials:
            serials[what] = super()._next_serial()
        return self._mint(serials[what], 0, high)

    def stored(self, result: Value, dims: Sequence[Dim | None]) -> tuple[Dim, ...]:
        self.is_reusable = False
        return tuple(
            dim if dim is not None and self.trust(result, axis, dim) else self.fresh()
            for axis, dim in enumerate(dims)
        )

    def trust(self, value: Value, axis: int, size: Dim) -> bool:
        """Assume, on a file's word, that an axis has a size, if that is allowed."""
        if self._may_assume is not True:
            return False
        claim = equal(Symbol(identifier(f"{value.label}_dim{axis}"), serial=-1), size)
        assert isinstance(claim, Condition)
        self.statements.append(("trusts", claim))
        self._has_doubts = True
        return True

    def call(self, region: Graph, arguments: Sequence[Type]) -> list[Type]:
        return self._run_region(region, arguments)

    def count_trips(self, index: Symbol, trips: Dim) -> None:
        self.last_loop = index, trips

    def abbreviate(self, size: Expr) -> Dim:
        """Mint a symbol that stands for `size` from now on."""
        low, high = self.facts.bounds(size)
        symbol = self.fresh(max(low or 0, 0), high)
        if isinstance(symbol, Symbol) and isinstance(same := equal(symbol, size), Condition):
            self.facts.define(symbol, size)
            self.statements.append(("defines", same))
        return symbol

    def refine(self, type_: Type) -> Type:
        """The type, simplified by everything that is known now."""
        refined: Type | None = self.facts.cache.get(type_)
        if refined is None:
            simplify, refined = self.facts.simplify, type_
            formulas = type_.expressions if isinstance(type_, TensorType) else None
            if formulas is None or (formulas and tuple(map(simplify, formulas)) != formulas):
                # A dim that turns out negative shows that no run gets here, so any type will do.
                with contextlib.suppress(ShapeError):
                    refined = map_dims(type_, simplify)
            self.facts.cache[type_] = refined
        return refined

    def mint_for(self, node: Node, *, anew: bool = False) -> None:
        """A node gets the same symbols each time it runs, unless `anew`."""
        self.minted = []
        self._minting_for = node, len(self._serials.get(node, ())) if anew else 0

    def stop_crediting(self) -> None:
        """Give new symbols to no node in particular, from now on."""
        self._minting_for = None

    def forget(self, node: Node) -> None:
        """The node has left the graph."""
        self._serials.pop(node, None)
        for result in node.results:
            self._shared_serials.pop(result, None)

    def _next_serial(self) -> int:
        if self._minting_for is None:
            return super()._next_serial()
        node, skipped = self._minting_for
        serials = self._serials.setdefault(node, [])
        while skipped + len(self.minted) >= len(serials):
            serials.append(super()._next_serial())
        return serials[skipped + len(self.minted)]


class SymbolicEvaluation(Evaluation):
    """Runs a kernel on the elements that inference knows."""

    def __init__(self, context: Context, results: Sequence[Type]) -> None:
        super().__init__(context, results)
        self._context = context

    def __getitem__(self, operand: Value) -> Array:
        type_ = self._context.type_with_items(operand)
        if not isinstance(type_, TensorType):
            raise Declined("only tensors have elements")
        return array_of(type_)

    def tensor(self, operand: Value) -> TensorType:
        return self._context.tensor(operand)
