"""Which shapes a tensor in memory may have."""

from collections.abc import Sequence

from loco.errors import LimitError, ShapeError
from loco.symbolic import Dim, Expr

MAX_ITEMS = 2**40
MAX_RANK = 64  # numpy's


def check_shape(dims: Sequence[Dim]) -> None:
    """Refuse dims that no tensor may have. A symbolic dim may be 0, so counting stops there.

    Raises:
        ShapeError: If a dim is negative or not an integer.
        LimitError: If the rank is past 64, or the dims up to some axis hold over 2**40 items.
    """
    if len(dims) > MAX_RANK:
        raise LimitError(f"rank {len(dims)} is past the limit of {MAX_RANK}")
    for dim in dims:
        if not (isinstance(dim, Expr) or hasattr(dim, "__index__")):
            raise ShapeError(f"a dim must be an integer, not {dim!r}")
        if not isinstance(dim, Expr) and dim < 0:
            raise ShapeError(f"a dim cannot be negative: {list(dims)}")
    count = 1
    for dim in dims:
        count *= 0 if isinstance(dim, Expr) else int(dim)
        if count > MAX_ITEMS:
            raise LimitError(f"the shape {list(dims)} is past the limit of 2**40 items")
