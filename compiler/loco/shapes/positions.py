"""What is known of tensors of positions: where a range ends, and whether indices are in bounds."""

from loco.errors import ShapeError
from loco.shapes.axes import Dims
from loco.shapes.indexing import check_index, gather, range_length
from loco.symbolic import Dim, Expr, Reasoner, any_of, equal
from loco.types import DType, TensorType, Type
from loco.types.dtypes import int64


def integer_range(reasoner: Reasoner, dtype: DType, start: Dim, stop: Dim, step: Dim) -> TensorType:
    """The type of `arange(start, stop, step)`, with its span if the step is a number."""
    length = range_length(reasoner, start, stop, step)
    if not isinstance(step, int) or length == 0:
        return TensorType(dtype, [length])
    last = stop - step if abs(step) == 1 else start + (length - 1) * step
    return TensorType(dtype, [length], span=(start, last) if step > 0 else (last, start))


def span_of(type_: Type) -> tuple[Dim, Dim] | None:
    """The least and greatest element of a tensor, in runs where it has any, if they are known."""
    return type_.span if isinstance(type_, TensorType) else None


def span_of_sum(first: Type, second: Type) -> tuple[Dim, Dim] | None:
    """The span of a range plus one number, or plus a range along other axes."""
    a, b = span_of(first), span_of(second)
    if a is None or b is None:
        return _shifted(first, second, 1) or _shifted(second, first, 1)
    left, right = (getattr(type_, "known_dims", None) for type_ in (first, second))
    if left is None or right is None:
        return None
    is_outer = all(1 in pair for pair in zip(left[::-1], right[::-1], strict=False))
    return (a[0] + b[0], a[1] + b[1]) if is_outer else None


def span_of_product(reasoner: Reasoner, first: Type, second: Type) -> tuple[Dim, Dim] | None:
    """The span of a range of int64 times a size. In a narrower dtype it might wrap."""
    for positions, factor in ((first, second), (second, first)):
        span, number = span_of(positions), _only_item(factor)
        if span is not None and number is not None and getattr(factor, "dtype", None) is int64:
            return (span[0] * number, span[1] * number) if reasoner.proves(number >= 0) else None
    return None


def _only_item(type_: Type) -> Dim | None:
    items = type_.items if isinstance(type_, TensorType) else None
    return items[0] if items and len(items) == 1 and isinstance(items[0], int | Expr) else None


def span_of_difference(first: Type, second: Type) -> tuple[Dim, Dim] | None:
    """The span of a range that one number is taken from."""
    return _shifted(first, second, -1)


def _shifted(positions: Type, offset: Type, sign: int) -> tuple[Dim, Dim] | None:
    if (span := span_of(positions)) is None or (number := _only_item(offset)) is None:
        return None
    return span[0] + sign * number, span[1] + sign * number


def check_indices(
    reasoner: Reasoner, indices: TensorType, size: Dim, *, negative: bool = True
) -> None:
    """Like `check_index`, for as much as a type knows of its elements."""
    if indices.dtype and not indices.dtype.is_integer:
        raise ShapeError(f"indices must be integers, not {indices.dtype}")
    if indices.span is not None and indices.known_dims is not None:
        _, last = indices.span
        if not reasoner.proves(last < size):
            fits = any_of([last < size, *[equal(dim, 0) for dim in indices.dims]])
            reasoner.require(fits, f"index {last} is out of range for size {size}")
        return
    items = indices.items or ()
    numbers = [item for item in items if isinstance(item, int)]
    # A symbol without a lower bound stands for data, about which a condition would say nothing.
    formulas = [
        item
        for item in items
        if isinstance(item, Expr) and all(symbol.low is not None for symbol in item.symbols)
    ]
    extremes: list[Dim] = [max(numbers), min(numbers)] if numbers else []
    for index in (*extremes, *formulas):
        check_index(reasoner, index, size, negative=negative)


def take(reasoner: Reasoner, dims: Dims, indices: TensorType, axis: int) -> Dims:
    """Take slices along `axis`, at indices that must lie on it."""
    result = gather(reasoner, dims, indices.dims, axis)
    check_indices(reasoner, indices, dims[axis])
    return result
