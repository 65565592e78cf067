"""Shape arithmetic on plain tuples of dims, shared by every dialect.

A function that may need to prove or require something takes a `Reasoner` first; in a rule, pass
the context. A mismatch raises `ShapeError`.
"""

from loco.shapes.axes import (
    Dims,
    normalize_axes,
    normalize_axis,
    reduce,
    same,
    squeeze,
    transpose,
    unsqueeze,
    with_dim,
)
from loco.shapes.blocks import fold_blocks, unfold_blocks
from loco.shapes.broadcasting import broadcast, broadcast_to
from loco.shapes.indexing import (
    check_index,
    from_end_if_negative,
    gather,
    gather_nd,
    range_length,
    slice_length,
)
from loco.shapes.joining import concat, divide_evenly, non_negative, pad, split, stack, tile
from loco.shapes.positions import (
    check_indices,
    integer_range,
    span_of,
    span_of_difference,
    span_of_product,
    span_of_sum,
    take,
)
from loco.shapes.products import einsum, matmul, swap_last_axes
from loco.shapes.reshaping import flatten, reshape
from loco.shapes.windows import Window, per_axis

__all__ = [
    "Dims",
    "Window",
    "broadcast",
    "broadcast_to",
    "check_index",
    "check_indices",
    "concat",
    "divide_evenly",
    "einsum",
    "flatten",
    "fold_blocks",
    "from_end_if_negative",
    "gather",
    "gather_nd",
    "integer_range",
    "matmul",
    "non_negative",
    "normalize_axes",
    "normalize_axis",
    "pad",
    "per_axis",
    "range_length",
    "reduce",
    "reshape",
    "same",
    "slice_length",
    "span_of",
    "span_of_difference",
    "span_of_product",
    "span_of_sum",
    "split",
    "squeeze",
    "stack",
    "swap_last_axes",
    "take",
    "tile",
    "transpose",
    "unfold_blocks",
    "unsqueeze",
    "with_dim",
]
