"""Constants, conversions, and tensors that are made from sizes."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from loco import shapes
from loco.dialects.canonical.builder.sizes import SizeFunctions
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.creation import Fill, Range, Shape
from loco.dialects.canonical.joining import Stack
from loco.dialects.canonical.labels import AsEncoding
from loco.dialects.canonical.unary import Bitcast, Cast
from loco.errors import ShapeError
from loco.symbolic import Condition, Dim, Expr, indicator, maximum
from loco.types import DType, Tensor, TensorType
from loco.types.dtypes import bool_, complex64, complex128, float32, float64, int64

_KINDS = ("bool", "int", "float", "complex")
_DEFAULTS = dict(zip(_KINDS, (bool_, int64, float64, complex128), strict=True))
_WEAK = {bool: "bool", int: "int", float: "float", complex: "complex"}


def _weak_kind(x: object) -> str | None:
    """The kind of a Python number, a dim or a condition, none of which has a dtype of its own."""
    return (
        "int" if isinstance(x, Expr) else "bool" if isinstance(x, Condition) else _WEAK.get(type(x))
    )


def _level(kind: str) -> int:
    return _KINDS.index(kind) if kind in _KINDS else 1 if kind == "uint" else len(_KINDS)


@functools.cache
def _promoted(first: DType, second: DType) -> DType:
    try:
        return DType.of(np.promote_types(first.numpy, second.numpy))
    except TypeError:
        raise ShapeError(f"{first} and {second} have no common dtype; cast one") from None


class CreationFunctions(SizeFunctions):
    """Tensors from data, numbers and sizes. The default dtypes are numpy's."""

    e, pi, inf, nan, newaxis = np.e, np.pi, np.inf, np.nan, None

    def asarray(self, data: Any, dtype: Any = None) -> Var:
        """A value for an array, a number, a dim, a condition, or a list of any of those."""
        dtype = None if dtype is None else DType.of(dtype)
        if isinstance(data, Condition):
            flag = self.reasoner.simplify(indicator(self.reasoner.plainest(data)))
            data = self._var(self._formulas(TensorType(bool_, (), items=(flag,))))
        elif isinstance(data, Expr):
            data = self._var(self._scalar(self._size(data)))
        elif isinstance(data, list | tuple) and _is_traced(data):
            if all(isinstance(item, int | Expr) for item in data):
                data = self._var(self._vector(data))
            else:
                data = self._op(Stack(tuple(map(self._value, self.promote(*data)))))
        if isinstance(data, Var):
            return data if dtype is None else self.astype(data, dtype)
        is_ready = isinstance(data, Tensor) and dtype in (None, data.dtype)
        return self._constant(data if is_ready else Tensor(data, dtype))

    def astype(self, x: Operand, dtype: Any, *, checked: bool = True) -> Var:
        """Convert as C does: floats truncate and integers wrap.

        Args:
            checked: Whether a float that an integer dtype cannot hold is an error, and not just
                any number. Models cast infinities, and then mask them.
        """
        x, dtype = self.asarray(x), DType.of(dtype)
        if (source := x.tensor.dtype) is dtype:
            return x
        may_overflow = source is not None and source.is_float and dtype.is_integer
        return self._op(Cast(self._value(x), dtype, checked or not may_overflow))

    def bitcast(self, x: Var, dtype: Any) -> Var:
        """The same bits, read as another dtype of the same width."""
        return self._op(Bitcast(self._value(x), DType.of(dtype)))

    def with_encoding(self, x: Var, encoding: Hashable) -> Var:
        """The same elements under another encoding, or with None under none."""
        return (
            x if x.tensor.encoding == encoding else self._op(AsEncoding(self._value(x), encoding))
        )

    def widened(self, x: Var) -> Var:
        """Floats narrower than float32 as float32, for sums that would lose precision."""
        return self.astype(x, float32) if x.dtype.is_float and (x.dtype.bits or 0) < 32 else x

    def result_type(self, *operands: Any) -> DType:
        """The dtype to which operands, or dtypes, are promoted."""
        weak = [kind for kind in map(_weak_kind, operands) if kind]
        strong = [
            DType.of(x.dtype if isinstance(x, Var | Tensor | np.ndarray | np.generic) else x)
            for x in operands
            if not _weak_kind(x)
        ]
        kind = max(weak, key=_level, default="bool")
        dtype = functools.reduce(lambda a, b: a if a is b else _promoted(a, b), strong or [bool_])
        if _level(kind) <= _level(dtype.kind):
            return dtype
        return _promoted(dtype, complex64) if dtype.is_float else _DEFAULTS[kind]

    def promote(self, *operands: Any) -> list[Var]:
        """The operands as values of one dtype."""
        given = [x if isinstance(x, Var) or _weak_kind(x) else self.asarray(x) for x in operands]
        if (
            all(isinstance(x, Var) for x in given)
            and len({x.tensor.dtype for x in given} - {None}) < 2
        ):
            return given
        dtype = self.result_type(*given)
        return [self.asarray(x, dtype) for x in given]

    def full(self, shape: Size | Sequence[Size], fill_value: Operand, *, dtype: Any = None) -> Var:
        """A tensor with one number everywhere."""
        filler = self._value(self.asarray(fill_value, dtype))
        return self._op(Fill(self._vector(shape), filler))

    def zeros(self, shape: Size | Sequence[Size], *, dtype: Any = float64) -> Var:
        """A tensor of zeros."""
        return self.full(shape, 0, dtype=dtype)

    def ones(self, shape: Size | Sequence[Size], *, dtype: Any = float64) -> Var:
        """A tensor of ones."""
        return self.full(shape, 1, dtype=dtype)

    def full_like(self, x: Var, fill_value: Operand, *, dtype: Any = None) -> Var:
        """One number everywhere, in the shape and by default the dtype of `x`."""
        return self.full(self.shape_of(x), fill_value, dtype=dtype or x.dtype)

    def zeros_like(self, x: Var, *, dtype: Any = None) -> Var:
        """Zeros in the shape of `x`."""
        return self.full_like(x, 0, dtype=dtype)

    def ones_like(self, x: Var, *, dtype: Any = None) -> Var:
        """Ones in the shape of `x`."""
        return self.full_like(x, 1, dtype=dtype)

    def shape_of(self, x: Var) -> Var:
        """The dims of `x` as an int64 vector, also where its rank is not known."""
        dims = x.tensor.known_dims
        return self._op(Shape(self._value(x))) if dims is None else self._var(self._vector(dims))

    def arange(
        self, start: Operand, stop: "Operand | None" = None, step: Operand = 1, *, dtype: Any = None
    ) -> Var:
        """Numbers from `start` up to `stop`, `step` apart; or from 0, if only one is given."""
        ends = self.promote(*((0, start) if stop is None else (start, stop)), step)
        result = self._op(Range(*map(self._value, ends)))
        return result if dtype is None else self.astype(result, dtype)

    def linspace(
        self, start: Operand, stop: Operand, num: Size, *, dtype: Any = None, endpoint: bool = True
    ) -> Var:
        """`num` evenly spaced numbers."""
        count = self._size(num)
        first, last = (self.asarray(end, float64) for end in (start, stop))
        steps = maximum(count - int(endpoint), 1)
        points = first + self.arange(count, dtype=float64) * ((last - first) / steps)
        return self.astype(points, dtype or float64)

    def eye(
        self, n_rows: Size, n_cols: "Size | None" = None, *, k: Size = 0, dtype: Any = float64
    ) -> Var:
        """A matrix with ones on diagonal `k`."""
        columns = self.arange(n_rows if n_cols is None else n_cols)
        return self.astype(self.arange(n_rows)[:, None] + k == columns, dtype)

    def broadcast_shapes(self, *given: Sequence[Dim]) -> tuple[Dim, ...]:
        """The shape to which all the shapes broadcast."""
        return shapes.broadcast(self.reasoner, (), *map(tuple, given))


def _is_traced(items: Sequence[Any]) -> bool:
    return any(
        _is_traced(x) if isinstance(x, list | tuple) else isinstance(x, Var | Expr | Condition)
        for x in items
    )
