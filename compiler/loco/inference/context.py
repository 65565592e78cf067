"""What a shape rule can ask and state."""

import abc
from collections.abc import Sequence
from typing import Any

from loco.errors import Declined, ShapeError
from loco.ir import Graph, Literal, Node, Value
from loco.symbolic import Dim, Expr, Reasoner, Symbol, product
from loco.types import Array, DType, Item, TensorType, Type
from loco.types.tensor import array_of
from loco.types.values import MAX_INTEGER_ITEMS


class Context(Reasoner, abc.ABC):
    """A rule's view of its node's operands. It is also the `Reasoner` for `loco.shapes`."""

    @abc.abstractmethod
    def type_with_items(self, operand: Value) -> Type:
        """The operand's whole type, for a result that has the very same elements."""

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
            [x if isinstance(x, (int, Expr)) else self.fresh(None) for x in self.items(operand)]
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

    def rearranged(self, operand: Value, dims: Sequence[Dim] | None) -> TensorType:
        """The type of a result that holds each of the operand's elements, and no others."""
        source = self._tensor(operand)
        return TensorType(source.dtype, dims, span=source.span)

    def fresh_dims(self, rank: int) -> tuple[Dim, ...]:
        """A new symbol for each of `rank` axes."""
        return tuple([self.fresh() for _ in range(rank)])

    @abc.abstractmethod
    def fresh_for(self, value: Value, what: str, high: Dim | None = None) -> Dim:
        """Like `fresh`, but every rule that asks `what` of the same value gets the same symbol."""

    @abc.abstractmethod
    def stored(self, result: Value, dims: Sequence[Dim | None]) -> tuple[Dim, ...]:
        """The dims of a result of which there is only a file's word; None is one that it left open.

        Each is a reported assumption, or a new symbol where that may not be made.
        """

    @abc.abstractmethod
    def call(self, region: Graph, arguments: Sequence[Type]) -> list[Type]:
        """Infer a region that is sure to run, and return the types of its outputs."""

    def count_trips(self, index: Symbol, trips: Dim) -> None:
        """For `infer_loop`: the node is a loop, in whose regions `index` counts the trips."""

    @abc.abstractmethod
    def producer(self, value: Value) -> Node:
        """The node that makes a value. A rule must ask here, so that an edit there reruns it."""

    def _tensor(self, operand: Value) -> TensorType:
        type_ = self.type_with_items(operand)
        if not isinstance(type_, TensorType):
            raise ShapeError(f"{operand.label} must be a tensor, not {type_}")
        return type_
