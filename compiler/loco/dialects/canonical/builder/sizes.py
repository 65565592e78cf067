"""Turns formulas into the nodes that compute them, and small integer tensors into formulas."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from loco.dialects.canonical.broadcasting import (
    EltwiseAdd,
    EltwiseFloorDiv,
    EltwiseMax,
    EltwiseMin,
    EltwiseMul,
    EltwiseSub,
)
from loco.dialects.canonical.builder.core import Core
from loco.dialects.canonical.builder.scope import Carrier, Scope
from loco.dialects.canonical.builder.var import Size, Var
from loco.dialects.canonical.creation import Shape
from loco.dialects.canonical.indexing import Gather
from loco.dialects.canonical.joining import Stack
from loco.dialects.canonical.unary import Cast
from loco.dialects.canonical.views import FixedReshape
from loco.errors import Declined
from loco.ir import Op, Pull, Value
from loco.symbolic import Dim, Expr, Symbol
from loco.symbolic.division import split_linear
from loco.symbolic.expr import Atom, FloorDiv, Max, Min
from loco.symbolic.naming import as_integer
from loco.types import Tensor, TensorType
from loco.types.dtypes import int64

_INTEGER = TensorType(int64, ())
_OPS: dict[type, Callable[[Value, Value], Op]] = {
    FloorDiv: EltwiseFloorDiv,
    Min: EltwiseMin,
    Max: EltwiseMax,
}


class SizeFunctions(Core):
    """Sizes, as formulas and as values."""

    def sizes(self, x: Var) -> tuple[Dim, ...]:
        """The elements of a small integer value as dims, flat. One that is data gets a symbol."""
        type_ = x.tensor
        if type_.dtype is None or type_.static_dims is None:
            raise Declined("the number of elements is not known")
        sizes = self.reasoner.values(x.value)
        if type_.items is None or None in type_.items:
            value = self._value(x)
            for position, size in enumerate(sizes):
                if isinstance(size, Symbol):
                    self._carriers(self._scope).setdefault(size, Carrier(value, True, position))
        return sizes

    def _size(self, size: Size) -> Dim:
        if isinstance(size, Var):
            [dim] = self.sizes(size)
            return dim
        return self.reasoner.simplify(size) if isinstance(size, Expr) else as_integer(size)

    def _shape(self, shape: Size | Sequence[Size]) -> tuple[Dim, ...]:
        if isinstance(shape, Var):
            return self.sizes(shape)
        sizes = shape if isinstance(shape, (tuple, list, Sequence, np.ndarray)) else [shape]
        return tuple([size if type(size) is int else self._size(size) for size in sizes])

    def _vector(self, sizes: Size | Sequence[Size]) -> Value:
        """An int64 vector in the current scope, or the one that was given."""
        if isinstance(sizes, Var) and sizes.tensor.known_dims != ():
            return self._value(sizes)
        dims = self._shape(sizes)
        return self._formulas(TensorType(int64, [len(dims)], items=dims))

    def _formulas(self, type_: TensorType) -> Value:
        """A value in the current scope that has the elements of a type."""
        scope, dtype, dims = self._scope, type_.dtype, type_.static_dims
        known = scope.made.get(type_)
        if known is not None and known.node.graph is not None:
            return known
        assert type_.items is not None and dims is not None and dtype is not None
        items = [item for item in type_.items if isinstance(item, int | Expr)]
        if not type_.expressions:
            return self._constant(
                Tensor(np.array(items, dtype.numpy).reshape(dims), copy=False)
            ).value
        if self._is_supplied(type_.expressions, scope):
            value: Value = scope.graph.load(Pull(type_))
        elif dtype is not int64:
            value = self._counted(
                Cast(self._formulas(TensorType(int64, dims, items=type_.items)), dtype)
            )
        elif not dims:
            value = self._computed(items[0])
        elif len(dims) > 1:
            value = self._counted(FixedReshape(self._vector(items), dims))
        else:
            value = self._counted(Stack(tuple(map(self._scalar, items))))
        scope.share(type_, value)
        if getattr(self._engine.types.get(value), "items", None) != type_.items:
            self._engine.types[value] = type_
        return value

    def _is_supplied(self, formulas: Sequence[Expr], scope: Scope) -> bool:
        """On the side a formula is taken as given, unless the expansion minted a symbol in it."""
        if scope.first_own_symbol is None:
            return False
        own = set(self._engine.context.minted[scope.first_own_symbol :])
        return not own or all(own.isdisjoint(formula.symbols) for formula in formulas)

    def _counted(self, node: Op, type_: TensorType = _INTEGER) -> Value:
        """Add arithmetic on sizes without inferring it, since its formula is what was asked for."""
        self._engine.types[self._located(node)] = type_
        self._scope.values.append(self._scope.graph.load(node))
        return node

    def _scalar(self, size: Dim) -> Value:
        return self._formulas(TensorType(int64, (), items=(size,)))

    def _computed(self, size: Dim) -> Value:
        assert isinstance(size, Expr)
        carrier = self._carriers(self._scope).get(size)
        if carrier is not None and not self._is_outer(size):
            return self._read(carrier)
        if self._scope.parent is not None and self._is_outer(size):
            with self._within(self._scope.parent):
                outer = self._scalar(size)
            return self._captured(outer, self._scope)
        if isinstance(size, Atom):
            return self._atom(size)
        added, taken = (
            [self._term(m, abs(c)) for m, c in size.terms.items() if c * sign > 0]
            for sign in (1, -1)
        )
        if size.constant > 0 or not added:
            added.append(self._scalar(max(size.constant, 0)))
        if size.constant < 0:
            taken.append(self._scalar(-size.constant))
        return self._folded(EltwiseSub, [self._folded(EltwiseAdd, added), *taken])

    def _carriers(self, scope: Scope) -> dict[Expr, Carrier]:
        return scope.carriers(self._engine.types)

    def _is_outer(self, size: Expr) -> bool:
        """Whether a scope around this one has the size. None computes a quotient for a branch."""
        scope = self._scope.parent
        while scope is not None:
            if size in self._carriers(scope) or (
                not size.divisors and self._is_supplied([size], scope)
            ):
                return True
            scope = scope.parent
        return False

    def _term(self, atoms: Sequence[Atom], coefficient: int) -> Value:
        factors: list[Dim] = [*atoms, *[coefficient] * (coefficient != 1)]
        return self._folded(EltwiseMul, list(map(self._scalar, factors)))

    def _atom(self, atom: Atom) -> Value:
        if not isinstance(atom, Symbol):
            try:
                return self._folded(_OPS[type(atom)], list(map(self._scalar, atom.args)))
            except Declined:
                pass
        return self._solved(atom)

    def _solved(self, atom: Atom) -> Value:
        """An atom that is only part of a size at hand, as `h` is of `2*h + 1`."""
        if atom not in self._unsolved:
            self._unsolved.add(atom)
            try:
                scope: Scope | None = self._scope
                while scope is not None:
                    for size in list(self._carriers(scope)):
                        if (value := self._solved_from(size, atom)) is not None:
                            return value
                    scope = scope.parent
            finally:
                self._unsolved.remove(atom)
        raise Declined(f"no value at hand has the size {atom}")

    def _solved_from(self, size: Expr, atom: Atom) -> Value | None:
        weight, rest = ((atom,) in size.terms and split_linear(size, atom)) or (None, 0)
        if not isinstance(weight, int) or (isinstance(rest, Expr) and atom in rest.atoms):
            return None
        try:
            part = self._folded(EltwiseSub, [self._scalar(size), self._scalar(rest)])
        except Declined:
            return None
        return part if weight == 1 else self._counted(EltwiseFloorDiv(part, self._scalar(weight)))

    @functools.cached_property
    def _unsolved(self) -> set[Atom]:
        return set()

    def _folded(self, op: Callable[[Value, Value], Op], values: Sequence[Value]) -> Value:
        return functools.reduce(lambda a, b: self._counted(op(a, b)), values)

    def _read(self, carrier: Carrier) -> Value:
        value, type_ = carrier.value, self.reasoner.tensor(carrier.value)
        if not carrier.is_element:
            shape = TensorType(int64, [type_.rank], items=type_.dims)
            known = self._scope.made.get((Shape, value))
            is_there = known is not None and known.node.graph is not None
            value = known if known and is_there else self._counted(Shape(value), shape)
            self._scope.share((Shape, carrier.value), value)
        elif type_.dtype is not int64:
            value = self._emit(Cast(value, int64))
        if carrier.is_element and type_.rank != 1:
            if not type_.rank:
                return value
            value = self._emit(FixedReshape(value, (-1,)))
        return self._counted(Gather(value, self._scalar(carrier.position)))
