"""The builder's stand-in for an array."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from loco.errors import Declined, ShapeError
from loco.ir import Handle, Value
from loco.symbolic import Condition, Dim, product
from loco.types import Array, DType, Tensor, TensorType, Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder.builder import Builder


def _operator(name: str, *, reflected: bool = False) -> Callable[[Var, Operand], Var]:
    def apply(self: Var, other: Operand) -> Var:
        result: Var = getattr(self.builder, name)(*((other, self) if reflected else (self, other)))
        return result

    return apply


def _operators(name: str) -> tuple[Callable[[Var, Operand], Var], Callable[[Var, Operand], Var]]:
    return _operator(name), _operator(name, reflected=True)


class Var(Handle):
    """A value of the graph that is being built, with an array's attributes and operators.

    Asking for a dtype or a shape that is not known raises `Declined`.

    Attributes:
        value: The graph's value that it stands for.
    """

    __slots__ = ("builder", "value")
    __array_ufunc__ = None  # so that numpy leaves `array + var` to this class

    builder: Builder

    def __init__(self, builder: Any, value: Value) -> None:
        self.builder, self.value = builder, value

    @property
    def type(self) -> Type:
        """All that is known of it."""
        return self.builder.type_of(self)

    @property
    def tensor(self) -> TensorType:
        """Its type, which must be a tensor's."""
        type_ = self.builder.type_of(self)
        if not isinstance(type_, TensorType):
            raise ShapeError(f"{self.value.label} must be a tensor, not {type_}")
        return type_

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        dtype = self.tensor.dtype
        if dtype is None:
            raise Declined("the dtype is unknown")
        return dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        """Its dims, as numbers or formulas."""
        return self.tensor.dims

    @property
    def ndim(self) -> int:
        """Its rank."""
        return len(self.tensor.dims)

    @property
    def size(self) -> Dim:
        """The number of its elements."""
        return product(self.shape)

    @property
    def T(self) -> Var:
        """Its axes in reverse order."""
        return self.builder.permute_dims(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Var:
        """Its last two axes swapped."""
        return self.builder.matrix_transpose(self)

    def astype(self, dtype: Any) -> Var:
        """Its elements in another dtype."""
        return self.builder.astype(self, dtype)

    def reshape(self, *shape: Size | Sequence[Size]) -> Var:
        """Its elements under other dims, given as a sequence or one by one."""
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return self.builder.reshape(self, sizes)

    def named(self, name: str) -> Var:
        """Give the value a name, for messages and files, and return it."""
        self.value.name = name
        return self

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Var:  # type: ignore[override]
        return NotImplemented if other is None else self.builder.equal(self, other)

    def __ne__(self, other: Any) -> Var:  # type: ignore[override]
        return NotImplemented if other is None else self.builder.not_equal(self, other)

    def __neg__(self) -> Var:
        return self.builder.negative(self)

    def __pos__(self) -> Var:
        return self

    def __abs__(self) -> Var:
        return self.builder.abs(self)

    def __invert__(self) -> Var:
        return self.builder.bitwise_invert(self)

    def __getitem__(self, key: Any) -> Var:
        return self.builder.subscript(self, key)

    def __iter__(self) -> Iterator[Var]:
        return iter(self.builder.unstack(self))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} is true depends on the run; use the builder's `cond`")

    def __array_namespace__(self, *, api_version: str | None = None) -> Builder:
        return self.builder

    def __repr__(self) -> str:
        return f"<{self.value.label}: {self.type}>"


Size: TypeAlias = Dim | Var
"""A number, a formula, or an integer value with one element."""
Operand: TypeAlias = Var | Dim | Condition | complex | Array | np.generic | Tensor
"""What takes part in arithmetic. A Python number or a dim takes the dtype of the other side."""
