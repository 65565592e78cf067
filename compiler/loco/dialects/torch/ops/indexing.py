"""Reading and writing elements at positions that tensors give."""

from collections.abc import Sequence
from typing import Literal

from loco import Builder, Declined, ShapeError, Var, shapes
from loco.dialects.canonical import TakeAlongAxis
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.views import atleast_1d, axis_in, flatten
from loco.dialects.torch.promotion import converted

_COMBINES: dict[str, Literal["replace", "add", "mul", "max", "min"]] = {
    "replace": "replace",
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _entries(b: Builder, input: Var, indices: Sequence[Var | None]) -> list[Var | None]:
    """The indices, with masks of bytes as booleans."""
    if len(indices) > input.ndim:
        raise ShapeError(f"{len(indices)} indices do not fit rank {input.ndim}")
    return [x.astype(b.bool) if x is not None and x.dtype is b.uint8 else x for x in indices]


@torch_op("index.Tensor", "_unsafe_index.Tensor")
def index(b: Builder, input: Var, indices: Sequence[Var | None]) -> Var:
    return input[tuple(slice(None) if x is None else x for x in _entries(b, input, indices))]


def _picks(b: Builder, input: Var, entries: Sequence[Var | None]) -> dict[int, Var]:
    """The positions on each axis that is indexed."""
    picks: list[Var | None] = []
    for entry in entries:
        if entry is None or entry.dtype is not b.bool:
            picks.append(entry)
        elif not entry.ndim:
            raise Declined("a mask without axes")
        else:
            masked = input.shape[len(picks) :][: entry.ndim]
            shapes.same(b.reasoner, entry.shape, masked, "a mask and its axes")
            picks += b.nonzero(entry)
    if not (found := {axis: pick for axis, pick in enumerate(picks) if pick is not None}):
        raise ShapeError("there must be an index")
    if not all(pick.dtype.is_integer for pick in found.values()):
        raise ShapeError("indices must be integers or masks")
    return found


@torch_op("index_put", "_unsafe_index_put")
def index_put(
    b: Builder, input: Var, indices: Sequence[Var | None], values: Var, accumulate: bool = False
) -> Var:
    entries, values = _entries(b, input, indices), values.astype(input.dtype)
    given = [(axis, entry) for axis, entry in enumerate(entries) if entry is not None]
    if len(given) == 1 and given[0][1].dtype is b.bool and values.size == 1 and not accumulate:
        [(axis, mask)] = given  # this needs no size that depends on data
        masked = input.shape[axis:][: mask.ndim]
        shapes.same(b.reasoner, mask.shape, masked, "a mask and its axes")
        mask = b.expand_dims(mask, range(mask.ndim, input.ndim - axis))
        return b.where(mask, b.reshape(values, ()), input)
    picks = _picks(b, input, entries)
    axes, front = list(picks), range(len(picks))
    places = b.stack(b.broadcast_arrays(*[x.astype(b.int64) for x in picks.values()]), axis=-1)
    x = b.moveaxis(input, axes, front)
    picked, rest = places.shape[:-1], x.shape[len(axes) :]
    at = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    values = b.squeeze(values, range(values.ndim - len(picked) - len(rest)))
    values = b.broadcast_to(values, (*rest[:at], *picked, *rest[at:]))
    values = b.moveaxis(values, range(at, at + len(picked)), range(len(picked)))
    if not accumulate:
        return b.moveaxis(b.scatter_nd(x, places, values), front, axes)
    summed = b.scatter_nd(b.widened(x), places, b.widened(values), combine="add")
    return b.moveaxis(summed.astype(input.dtype), front, axes)


def _vector(b: Builder, index: Var) -> Var:
    if index.ndim > 1:
        raise ShapeError(f"the index must be a vector, not of rank {index.ndim}")
    return atleast_1d(b, index)


@torch_op("index_select")
def index_select(b: Builder, input: Var, dim: int, index: Var) -> Var:
    taken = b.take(atleast_1d(b, input), _vector(b, index), axis=dim)
    return taken if input.ndim else b.reshape(taken, ())


@torch_op("index_copy")
def index_copy(b: Builder, input: Var, dim: int, index: Var, source: Var) -> Var:
    written = b.put(atleast_1d(b, input), _vector(b, index), atleast_1d(b, source), axis=dim)
    return b.reshape(written, input.shape)


@torch_op("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(b: Builder, input: Var, dim: int, index: Var, value: Operand) -> Var:
    dims = shapes.with_dim(input.shape or (1,), dim, index.size)
    return index_copy(b, input, dim, index, b.full(dims, converted(b, value, input.dtype)))


@torch_op("index_add")
def index_add(b: Builder, input: Var, dim: int, index: Var, source: Var, alpha: Operand = 1) -> Var:
    if isinstance(alpha, Var) or alpha != 1:
        scale = converted(b, alpha, source.dtype)
        source = source & scale if source.dtype is b.bool else source * scale
    return index_reduce(b, input, dim, index, source, "sum")


@torch_op("index_reduce")
def index_reduce(
    b: Builder,
    input: Var,
    dim: int,
    index: Var,
    source: Var,
    reduce: str,
    include_self: bool = True,
) -> Var:
    axis, index, source = axis_in(input, dim), _vector(b, index), atleast_1d(b, source)
    dims = shapes.with_dim(input.shape or (1,), axis, index.size)
    dims = shapes.same(b.reasoner, dims, source.shape, "the indexed slices and the source")
    places = b.broadcast_to(b.expand_dims(index, range(1, len(dims) - axis)), dims)
    return scatter_reduce(b, input, axis, places, source, reduce, include_self)


@torch_op("gather")
def gather(b: Builder, input: Var, dim: int, index: Var, sparse_grad: bool = False) -> Var:
    axis = axis_in(input, dim)
    if index.size == 0:
        return b.zeros(index.shape, dtype=input.dtype)
    taken = b.call(TakeAlongAxis, atleast_1d(b, input), atleast_1d(b, index), axis)
    return b.reshape(taken, index.shape)


@torch_op("take_along_dim")
def take_along_dim(b: Builder, input: Var, indices: Var, dim: int | None = None) -> Var:
    if dim is None:
        return take(b, input, flatten(b, indices))
    if input.ndim != indices.ndim:
        raise ShapeError(f"ranks differ: {input.ndim} and {indices.ndim}")
    if not input.ndim:
        return gather(b, input, dim, indices)
    return b.take_along_axis(input, indices, axis=dim)


@torch_op("take")
def take(b: Builder, input: Var, index: Var) -> Var:
    return b.take(input, index)


@torch_op("put")
def put(b: Builder, input: Var, index: Var, source: Var, accumulate: bool = False) -> Var:
    flat, places, values = (flatten(b, x) for x in (input, index, source))
    written = index_reduce(b, flat, 0, places, values, "sum" if accumulate else "replace")
    return b.reshape(written, input.shape)


@torch_op("scatter.src", "scatter.reduce")
def scatter(b: Builder, input: Var, dim: int, index: Var, src: Var, reduce: str = "replace") -> Var:
    return scatter_reduce(b, input, dim, index, src, reduce)


@torch_op("scatter.value", "scatter.value_reduce")
def scatter_value(
    b: Builder, input: Var, dim: int, index: Var, value: Operand, reduce: str = "replace"
) -> Var:
    src = b.full(index.shape, converted(b, value, input.dtype))
    return scatter_reduce(b, input, dim, index, src, reduce)


@torch_op("scatter_add")
def scatter_add(b: Builder, input: Var, dim: int, index: Var, src: Var) -> Var:
    return scatter_reduce(b, input, dim, index, src, "sum")


@torch_op("scatter_reduce.two")
def scatter_reduce(
    b: Builder, input: Var, dim: int, index: Var, src: Var, reduce: str, include_self: bool = True
) -> Var:
    if reduce not in _COMBINES:
        raise ShapeError(f"{reduce!r} is not a reduction")
    if src.dtype is not input.dtype:
        raise ShapeError(f"dtypes differ: {input.dtype} and {src.dtype}")
    axis, combine = axis_in(input, dim), _COMBINES[reduce]
    if index.size == 0:
        return input
    x, index, src = (atleast_1d(b, each) for each in (input, index, src))
    src = _corner(b, src, index)
    if x.dtype is b.bool and combine in ("max", "min"):  # the same, and onnxruntime has these
        combine = "add" if combine == "max" else "mul"
    if combine != "replace":
        x, src = b.widened(x), b.widened(src)
    if not include_self:
        start = {"add": 0, "mul": 1}.get(combine, src)
        x = b.put_along_axis(x, index, start, axis=axis)
    x = b.put_along_axis(x, index, src, axis=axis, combine=combine)
    if reduce == "mean":
        counts = b.full(x.shape, int(include_self), dtype=b.int64)
        counts = b.maximum(b.put_along_axis(counts, index, 1, axis=axis, combine="add"), 1)
        x = (x // counts).astype(x.dtype) if x.dtype.is_integer else x / counts.astype(x.dtype)
    return b.reshape(x.astype(input.dtype), input.shape)


def _corner(b: Builder, src: Var, index: Var) -> Var:
    """The part of a source that a smaller index covers."""
    if src.ndim != index.ndim:
        raise ShapeError(f"ranks differ: {src.ndim} and {index.ndim}")
    pairs = zip(index.shape, src.shape, strict=True)
    corner = src[tuple(slice(None if used == size else used) for used, size in pairs)]
    return b.reshape(corner, index.shape)


def _check_mask(b: Builder, mask: Var) -> None:
    if mask.dtype is not b.bool:
        raise ShapeError(f"a mask must be bool, not {mask.dtype}")


@torch_op("masked_select")
def masked_select(b: Builder, input: Var, mask: Var) -> Var:
    _check_mask(b, mask)
    x, mask = (flatten(b, each) for each in b.broadcast_arrays(input, mask))
    return x[mask]


@torch_op("masked_scatter")
def masked_scatter(b: Builder, input: Var, mask: Var, source: Var) -> Var:
    _check_mask(b, mask)
    x, mask = b.broadcast_arrays(input, mask)
    [places] = b.nonzero(flatten(b, mask))
    values = b.take(source, b.arange(places.size))
    return b.reshape(b.put(flatten(b, x), places, values), x.shape)
