"""Counting, checking and fitting shapes whose dims may be symbolic."""

from collections.abc import Sequence

from loco.errors import LimitError, ShapeError
from loco.layout import check_shape
from loco.symbolic import Dim, product
from loco.types.dtypes import DType
from loco.types.values import TensorType


def item_count(dims: Sequence[Dim]) -> Dim:
    """The number of elements; 1 for a scalar. A negative dim is a `ShapeError`."""
    return product(TensorType(None, dims).dims)


def byte_size(dims: Sequence[Dim], dtype: DType) -> Dim:
    """The bytes that the elements take, with sub-byte elements packed."""
    return DType.of(dtype).byte_size(item_count(dims))


def is_valid_shape(dims: Sequence[Dim]) -> bool:
    """Whether no dim is negative, and the rank and the item count are within the limits."""
    try:
        check_shape(dims)
    except (LimitError, ShapeError):
        return False
    return True


def fit_shape(dims: Sequence[Dim], requested: Sequence[Dim]) -> tuple[Dim, ...]:
    """The requested shape, if `dims` is that shape padded with ones; otherwise `dims`.

    Padding is trailing ones, or the ones around a vector that became the C axis of NCHW.
    """
    dims, requested = tuple(dims), tuple(requested)
    is_padded = dims == requested + (1,) * (len(dims) - len(requested))
    is_channels = len(requested) == 1 and dims == (1, *requested, 1, 1)
    return requested if is_padded or is_channels else dims
