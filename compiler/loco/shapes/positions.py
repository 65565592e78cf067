"""What is known of tensors of positions: where a range ends, and whether indices are in bounds."""

from loco.errors import ShapeError
from loco.shapes.axes import Dims
from loco.shapes.indexing import check_index, gather, range_length
from loco.symbolic import Dim, Expr, Reasoner, any_of, equal
from loco.types import DType, TensorType, Type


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
    """The span of a range that one number is added to."""
    return _shifted(first, second, 1) or _shifted(second, first, 1)


def span_of_difference(first: Type, second: Type) -> tuple[Dim, Dim] | None:
    """The span of a range that one number is taken from."""
    return _shifted(first, second, -1)


def _shifted(positions: Type, offset: Type, sign: int) -> tuple[Dim, Dim] | None:
    span, items = span_of(positions), offset.items if isinstance(offset, TensorType) else None
    if span is None or items is None or len(items) != 1 or not isinstance(items[0], int | Expr):
        return None
    return span[0] + sign * items[0], span[1] + sign * items[0]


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
