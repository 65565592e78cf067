"""What a shape rule can ask and state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from loco.errors import Declined, ShapeError
from loco.ir import Evaluation, Graph, Literal, Node, Value
from loco.symbolic import Dim, Expr, Reasoner, product
from loco.symbolic.reasoner import Assume
from loco.types import Array, DType, Item, TensorType, Type, map_dims
from loco.types.tensor import array_of
from loco.types.values import MAX_INTEGER_ITEMS

RegionRunner = Callable[[Graph, Sequence[Type]], list[Type]]


class Context(Reasoner):
    """A rule's view of its node's operands. It is also the `Reasoner` for `loco.shapes`.

    Attributes:
        is_reusable: Whether the current answer depends on nothing but types and attributes.
        onlookers: For each node that a rule has looked at, the top graph's nodes that did so.
    """

    def __init__(
        self, types: dict[Value, Type], run_region: RegionRunner, *, assume: Assume = True
    ) -> None:
        super().__init__(assume=assume)
        self.is_reusable = True
        self.types = types
        self._run_region = run_region
        self.onlookers: dict[Node, dict[Node, None]] = {}
        self._serials: dict[Node, list[int]] = {}
        self._shared_serials: dict[Value, dict[str, int]] = {}
        self._minting_for: tuple[Node, int] | None = None

    def type_with_items(self, operand: Value) -> Type:
        """The operand's whole type, for a result that has the very same elements."""
        stored = self.types[operand]
        return self.facts.cache.get(stored) or self.refine(stored)

    def type(self, operand: Value) -> Type:
        """The operand's type, which need not be a tensor."""
        type_ = self.type_with_items(operand)
        return type_.plain if isinstance(type_, TensorType) else type_

    def tensor(self, operand: Value) -> TensorType:
        """The type of an operand that must be a tensor."""
        return self._tensor(operand).plain

    def dims(self, operand: Value, rank: int | None = None) -> tuple[Dim, ...]:
        """The operand's dims. It must have `rank`, if given; otherwise an unknown rank declines."""
        type_ = self._tensor(operand)
        if rank is None:
            return type_.dims
        if type_.known_dims is None:
            return self.fresh_dims(rank)
        if type_.rank != rank:
            raise ShapeError(f"{operand.label} must have rank {rank}, not {type_.rank}")
        return type_.dims

    def dtype(self, first: Value, *others: Value | None) -> DType | None:
        """The dtype that the operands must share. Absent ones are passed over."""
        shared = self._tensor(first).dtype
        for operand in others:
            dtype = None if operand is None else self._tensor(operand).dtype
            if shared and dtype and dtype is not shared:
                raise ShapeError(f"dtypes differ: {shared} and {dtype}")
            shared = shared or dtype
        return shared

    def items(self, operand: Value) -> tuple[Item, ...]:
        """The operand's elements, flat, with None for each unknown. Declines if uncounted."""
        type_ = self._tensor(operand)
        if type_.items is not None:
            return type_.items
        count = product(type_.dims)
        if isinstance(count, Expr):
            raise Declined("the number of elements is not known")
        data = self.constant(operand) if count else None
        if data is not None:
            return tuple(data.ravel().tolist())
        if count > MAX_INTEGER_ITEMS:
            raise Declined("there are too many elements to follow")
        return (None,) * count

    def values(self, operand: Value) -> tuple[Dim, ...]:
        """The elements of an integer operand, with a new symbol for each unknown."""
        dtype = self._tensor(operand).dtype
        if dtype is not None and not dtype.is_integer:
            raise ShapeError(f"{operand.label} must hold integers, not {dtype}")
        return tuple(
            [x if isinstance(x, int | Expr) else self.fresh(None) for x in self.items(operand)]
        )

    def value(self, operand: Value) -> Dim:
        """The only element of an integer operand, or a new symbol if it is unknown."""
        if self._tensor(operand).static_dims is None:
            return self.fresh(None)
        values = self.values(operand)
        if len(values) != 1:
            raise ShapeError(f"{operand.label} must have one element, not {len(values)}")
        return values[0]

    def ints(self, operand: Value) -> tuple[int, ...]:
        """The elements of an integer operand. Declines unless all are numbers."""
        items: tuple[Any, ...] = self.items(operand)
        if not all(isinstance(item, int) for item in items):
            raise Declined("an element is not a constant")
        return items

    def span(self, operand: Value) -> tuple[Dim, Dim] | None:
        """The operand's least and greatest element in runs where it has any, if known."""
        return self._tensor(operand).span

    def constant(self, operand: Value) -> Array | None:
        """The data of a constant operand of any size, if it is at hand."""
        type_ = self._tensor(operand)
        try:
            if type_.items is not None and (array := array_of(type_)).dtype.kind != "O":
                return array
            source = self.producer(operand)
            return source.tensor.array if isinstance(source, Literal) else None
        except Declined:
            return None

    def producer(self, value: Value) -> Node:
        """The node that makes a value. A rule must ask here, so that an edit there reruns it."""
        self.is_reusable = False
        if self._minting_for is not None:
            self.onlookers.setdefault(value.node, {})[self._minting_for[0]] = None
        return value.node

    def fresh_for(self, value: Value, what: str, high: Dim | None = None) -> Dim:
        """Like `fresh`, but every rule that asks `what` of the same value gets the same symbol."""
        graph = self.producer(value).graph
        if graph is None or graph.owner is not None:  # in a loop it may differ on each trip
            return self.fresh(0, high)
        serials = self._shared_serials.setdefault(value, {})
        if what not in serials:
            serials[what] = super()._next_serial()
        return self._mint(serials[what], 0, high)

    def stored(self, result: Value, dims: Sequence[Dim | None]) -> tuple[Dim, ...]:
        """The dims of a result of which there is only a file's word; None is one that it left open.

        Each is a reported assumption, or a new symbol where that may not be made.
        """
        self.is_reusable = False
        return tuple(
            dim
            if dim is not None and self.trust(f"{result.label}_dim{axis}", dim)
            else self.fresh()
            for axis, dim in enumerate(dims)
        )

    def rearranged(self, operand: Value, dims: Sequence[Dim] | None) -> TensorType:
        """The type of a result that holds each of the operand's elements, and no others."""
        source = self._tensor(operand)
        return TensorType(source.dtype, dims, span=source.span)

    def fresh_dims(self, rank: int) -> tuple[Dim, ...]:
        """A new symbol for each of `rank` axes."""
        return tuple([self.fresh() for _ in range(rank)])

    def call(self, region: Graph, arguments: Sequence[Type]) -> list[Type]:
        """Infer a region that is sure to run, and return the types of its outputs."""
        return self._run_region(region, arguments)

    def refine(self, type_: Type) -> Type:
        """The type, simplified by everything that is known now."""
        refined: Type | None = self.facts.cache.get(type_)
        if refined is None:
            simplify, refined = self.facts.simplify, type_
            formulas = type_.expressions if isinstance(type_, TensorType) else None
            if formulas is None or (formulas and tuple(map(simplify, formulas)) != formulas):
                refined = map_dims(type_, simplify)
            self.facts.cache[type_] = refined
        return refined

    def mint_for(self, node: Node, *, anew: bool = False) -> None:
        """For the engine: a node gets the same symbols each time it runs, unless `anew`."""
        self.minted = []
        self._minting_for = node, len(self._serials.get(node, ())) if anew else 0

    def forget(self, node: Node) -> None:
        """For the engine: the node has left the graph."""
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

    def _tensor(self, operand: Value) -> TensorType:
        stored = self.types[operand]
        type_ = self.facts.cache.get(stored) or self.refine(stored)
        if not isinstance(type_, TensorType):
            raise ShapeError(f"{operand.label} must be a tensor, not {type_}")
        return type_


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
