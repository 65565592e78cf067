"""Meet combines facts about one value; join merges the values of two control paths."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from loco.errors import ShapeError
from loco.symbolic import Dim, Expr
from loco.types.values import UNKNOWN, Item, OptionalType, SequenceType, TensorType, Type

T = TypeVar("T")
Merge = Callable[[Dim, Dim], Dim]


def meet(first: Type, second: Type, unify: Merge) -> Type:
    """Everything that two descriptions of one value say. `unify` combines two dims.

    Raises:
        ShapeError: If they conflict.
    """
    if first is second or second is UNKNOWN:
        return first
    if first is UNKNOWN:
        return second
    if isinstance(first, OptionalType) and isinstance(second, OptionalType):
        present = _either(first.present, second.present, "presences")
        return OptionalType(meet(first.element, second.element, unify), present)
    if isinstance(first, SequenceType) and isinstance(second, SequenceType):
        _either(first.dtype, second.dtype, "dtypes")
        return max(first, second, key=lambda s: (s.tensors is not None, s.dims is not None))
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        if first != second:
            raise ShapeError(f"a value cannot be both {first} and {second}")
        return first
    dtype = _either(first.dtype, second.dtype, "dtypes")
    dims, domain = first.known_dims, first.domain
    if dims is None:
        dims, domain = second.known_dims, second.domain
    elif second.known_dims is not None:
        _either(first.rank, second.rank, "ranks")
        _either(first.domain.value, second.domain.value, "domains")
        dims = tuple(map(unify, dims, second.dims))
    layout = _either(first.layout, second.layout, "layouts")
    encoding = _either(first.encoding, second.encoding, "encodings")
    labelled = TensorType(dtype, dims, domain=domain, layout=layout, encoding=encoding)
    return labelled.with_items(first.items or second.items, first.span or second.span)


def _either(first: T, second: T, what: str) -> T:
    if first is not None and second is not None and first != second:
        raise ShapeError(f"{what} differ: {first} and {second}")
    return second if first is None else first


def _shared(first: T, second: T) -> T | None:
    return first if first == second else None


def join(
    first: Type, second: Type, merge: Merge, merge_items: Callable[[Dim, Dim], Item] | None = None
) -> Type:
    """What holds of a value that is one or the other.

    Args:
        merge: Gives the dim for two dims whose forms differ.
        merge_items: Likewise for two integer elements; by default they become unknown.

    Raises:
        ShapeError: If their dtypes or encodings differ.
    """
    if first is second:
        return first
    if isinstance(first, OptionalType) or isinstance(second, OptionalType):
        left, right = (
            t if isinstance(t, OptionalType) else OptionalType(t, True) for t in (first, second)
        )
        return OptionalType(
            join(left.element, right.element, merge), _shared(left.present, right.present)
        )
    if isinstance(first, SequenceType) and isinstance(second, SequenceType):
        return _join_sequences(first, second, merge)
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        return first if first == second else UNKNOWN
    dtype = first.dtype and second.dtype and _either(first.dtype, second.dtype, "dtypes")
    if first.encoding != second.encoding and UNKNOWN not in (first, second):
        raise ShapeError(f"encodings differ: {first.encoding} and {second.encoding}")
    a, b = first.known_dims, second.known_dims
    alike = first.domain is second.domain and first.layout == second.layout
    if a is None or b is None or len(a) != len(b) or not alike:
        return TensorType(dtype, None)

    def item(x: Item, y: Item) -> Item:
        if x != y and merge_items and isinstance(x, int | Expr) and isinstance(y, int | Expr):
            return merge_items(x, y)
        return _shared(x, y)

    items = None
    if a == b and first.items and second.items:
        items = tuple(map(item, first.items, second.items))
        items = None if items.count(None) == len(items) else items
    dims = [x if x == y else merge(x, y) for x, y in zip(a, b, strict=True)]
    return first.with_dtype(dtype).resized(dims, items)


def _join_sequences(first: SequenceType, second: SequenceType, merge: Merge) -> SequenceType:
    if first == second:
        return first
    length = _shared(first.length, second.length)
    if length is None and first.length is not None and second.length is not None:
        length = merge(first.length, second.length)
    dims = shared_dims([s.dims for s in (first, second) if s.length != 0])
    return SequenceType(_either(first.dtype, second.dtype, "dtypes"), dims, length)


def shared_dims(shapes: Sequence[tuple[Dim | None, ...] | None]) -> tuple[Dim | None, ...] | None:
    """The dims on which all shapes agree, with None elsewhere; None if their ranks may differ."""
    ranked = [dims for dims in shapes if dims is not None]
    if len(ranked) < len(shapes) or len(set(map(len, ranked))) != 1:
        return None
    return tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*ranked, strict=True))


def sequence_of(tensors: Iterable[TensorType]) -> SequenceType:
    """The type of a sequence that holds exactly these tensors."""
    tensors = tuple(tensors)
    dtype = None
    for tensor in tensors:
        dtype = _either(dtype, tensor.dtype, "dtypes")
    dims = shared_dims([tensor.known_dims for tensor in tensors])
    return SequenceType(dtype, dims, len(tensors), tensors)
