"""The same elements under other dims or in another order of axes."""

from collections.abc import Sequence

from loco import Builder, Declined, Dim, DType, ShapeError, Var, equal, shapes
from loco.dialects.torch.base import torch_op
from loco.symbolic import maximum, minimum, product, unequal


def axis_in(x: Var, dim: int) -> int:
    """The position of an axis. torch lets a scalar pass for a vector."""
    return shapes.normalize_axis(dim, max(x.ndim, 1))


@torch_op("alias", "alias_copy", "detach", "detach_copy", "lift_fresh", "lift_fresh_copy")
def alias(b: Builder, input: Var) -> Var:
    return input


@torch_op("clone")
def clone(b: Builder, input: Var) -> Var:
    return input


@torch_op("contiguous")
def contiguous(b: Builder, input: Var) -> Var:
    return input


@torch_op("view", "_unsafe_view", "view_copy")
def view(b: Builder, input: Var, size: Sequence[Dim]) -> Var:
    return b.reshape(input, size)


@torch_op("view.dtype", "view_copy.dtype")
def view_dtype(b: Builder, input: Var, dtype: DType) -> Var:
    if dtype.bits != input.dtype.bits:
        raise Declined(f"{input.dtype} and {dtype} differ in width")
    return input if dtype is input.dtype else b.bitcast(input, dtype)


@torch_op("reshape")
def reshape(b: Builder, input: Var, shape: Sequence[Dim]) -> Var:
    return b.reshape(input, shape)


@torch_op("view_as", "reshape_as")
def view_as(b: Builder, input: Var, other: Var) -> Var:
    return b.reshape(input, other.shape)


@torch_op("flatten.using_ints", "ravel")
def flatten(b: Builder, input: Var, start_dim: int = 0, end_dim: int = -1) -> Var:
    dims, first, last = input.shape, axis_in(input, start_dim), axis_in(input, end_dim)
    if first > last:
        raise ShapeError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    return b.reshape(input, (*dims[:first], product(dims[first : last + 1]), *dims[last + 1 :]))


@torch_op("unflatten.int")
def unflatten(b: Builder, input: Var, dim: int, sizes: Sequence[Dim]) -> Var:
    dims, axis = input.shape, shapes.normalize_axis(dim, input.ndim)
    if not sizes:
        raise ShapeError("an axis cannot be unflattened into none")
    parts = shapes.reshape(b.reasoner, [dims[axis]], sizes)
    return b.reshape(input, (*dims[:axis], *parts, *dims[axis + 1 :]))


@torch_op(
    *("squeeze", "squeeze.dim", "squeeze.dims"),
    *("squeeze_copy", "squeeze_copy.dim", "squeeze_copy.dims"),
)
def squeeze(
    b: Builder, input: Var, dim: int | Sequence[int] | None = None, traced_ones: Sequence[int] = ()
) -> Var:
    """A program is traced for one rank, so whether each axis goes is a condition of it.

    Args:
        traced_ones: The axes that had size 1 in the trace, where their formulas leave it open.
    """
    given = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes, dropped = shapes.normalize_axes(given, max(input.ndim, 1)), []
    for axis in axes if input.ndim else ():
        size = input.shape[axis]
        is_one = b.reasoner.decide(equal(size, 1))
        if is_one or (is_one is None and axis in traced_ones):
            dropped.append(axis)
        else:
            b.require(unequal(size, 1), f"the program was traced with axis {axis} not squeezed")
    return b.squeeze(input, dropped)


@torch_op("unsqueeze", "unsqueeze_copy")
def unsqueeze(b: Builder, input: Var, dim: int) -> Var:
    return b.expand_dims(input, dim)


@torch_op("atleast_1d")
def atleast_1d(b: Builder, input: Var) -> Var:
    return b.expand_dims(input, range(1 - input.ndim))


@torch_op("atleast_2d")
def atleast_2d(b: Builder, input: Var) -> Var:
    return b.expand_dims(input, range(2 - input.ndim))


@torch_op("atleast_3d")
def atleast_3d(b: Builder, input: Var) -> Var:
    return input if input.ndim > 2 else b.expand_dims(atleast_2d(b, input), 2)


@torch_op("permute", "permute_copy")
def permute(b: Builder, input: Var, dims: Sequence[int]) -> Var:
    return b.permute_dims(input, dims)


@torch_op("transpose.int", "transpose_copy.int", "swapdims")
def transpose(b: Builder, input: Var, dim0: int, dim1: int) -> Var:
    first, second = axis_in(input, dim0), axis_in(input, dim1)
    swapped = {first: second, second: first}
    return b.permute_dims(input, [swapped.get(axis, axis) for axis in range(input.ndim)])


@torch_op("swapaxes")
def swapaxes(b: Builder, input: Var, axis0: int, axis1: int) -> Var:
    return transpose(b, input, axis0, axis1)


@torch_op("t", "t_copy")
def t(b: Builder, input: Var) -> Var:
    if input.ndim > 2:
        raise ShapeError(f"the input must have rank 2 or less, not {input.ndim}")
    return input.T


@torch_op("numpy_T")
def reverse_axes(b: Builder, input: Var) -> Var:
    return input.T


@torch_op("mT")
def matrix_transpose(b: Builder, input: Var) -> Var:
    return input.mT if input.ndim else input


@torch_op("movedim.int", "movedim.intlist", "moveaxis.int", "moveaxis.intlist")
def movedim(
    b: Builder, input: Var, source: int | Sequence[int], destination: int | Sequence[int]
) -> Var:
    old, new = (
        shapes.normalize_axes([axes] if isinstance(axes, int) else axes, max(input.ndim, 1))
        for axes in (source, destination)
    )
    if len(old) != len(new):
        raise ShapeError(f"{len(old)} axes cannot move to {len(new)} places")
    return b.moveaxis(input, old, new) if input.ndim else input


@torch_op("expand", "expand_copy", "broadcast_to")
def expand(b: Builder, input: Var, size: Sequence[Dim], implicit: bool = False) -> Var:
    own = (-1,) * (len(size) - input.ndim) + input.shape
    if len(own) > len(size):
        raise ShapeError(f"rank {input.ndim} cannot expand to rank {len(size)}")
    pairs = zip(own, size, strict=True)
    return b.broadcast_to(input, [old if new == -1 else new for old, new in pairs])


@torch_op("expand_as")
def expand_as(b: Builder, input: Var, other: Var) -> Var:
    return b.broadcast_to(input, other.shape)


@torch_op("broadcast_tensors")
def broadcast_tensors(b: Builder, tensors: Sequence[Var]) -> list[Var]:
    return b.broadcast_arrays(*tensors)


@torch_op("meshgrid", "meshgrid.indexing")
def meshgrid(b: Builder, tensors: Sequence[Var], indexing: str = "ij") -> list[Var]:
    if indexing not in ("ij", "xy"):
        raise ShapeError(f"indexing must be 'ij' or 'xy', not {indexing!r}")
    if any(x.ndim > 1 or x.dtype is not tensors[0].dtype for x in tensors):
        raise ShapeError("a grid is made of vectors of one dtype")
    return b.meshgrid(*[atleast_1d(b, x) for x in tensors], indexing=indexing)


@torch_op("unfold", "unfold_copy")
def unfold(b: Builder, input: Var, dimension: int, size: int, step: int) -> Var:
    axis, x = axis_in(input, dimension), atleast_1d(b, input)
    if size < 0 or step < 1:
        raise ShapeError(f"windows cannot have size {size} and step {step}")
    b.require(x.shape[axis] >= size, f"a window of {size} must fit the axis")
    if not input.ndim:
        return x[:size]
    starts = b.arange((x.shape[axis] - size) // step + 1) * step
    return b.moveaxis(b.take(x, starts[:, None] + b.arange(size), axis=axis), axis + 1, -1)


@torch_op("diagonal", "diagonal_copy")
def diagonal(b: Builder, input: Var, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Var:
    x = b.moveaxis(input, (dim1, dim2), (-2, -1))
    *batch, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    steps = b.arange(maximum(minimum(rows - top, columns - left), 0))
    places = steps * (columns + 1) + (top * columns + left)
    return b.take(b.reshape(x, (*batch, rows * columns)), places, axis=-1)
