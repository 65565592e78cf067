"""Copies that join, repeat, reorder or pad elements."""

from collections.abc import Sequence
from typing import Literal

from loco import Builder, Dim, ShapeError, Var, equal, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.views import atleast_1d, atleast_2d, axis_in, diagonal, transpose
from loco.dialects.torch.promotion import converted, promoted
from loco.symbolic import maximum, minimum, product


def _joinable(b: Builder, tensors: Sequence[Var]) -> list[Var]:
    if not tensors:
        raise ShapeError("there is nothing to join")
    return promoted(b, *tensors)


@torch_op("cat", "concat", "concatenate")
def cat(b: Builder, tensors: Sequence[Var], dim: int = 0) -> Var:
    parts = _joinable(b, tensors)
    if any(part.ndim > 1 for part in parts):
        for vector in (part for part in parts if part.ndim == 1):
            b.require(equal(vector.size, 0), "only an empty vector joins tensors of another rank")
        parts = [part for part in parts if part.ndim != 1]
    elif all(part.shape == (0,) for part in parts):
        return parts[0]
    return b.concat(parts, axis=dim)


@torch_op("stack")
def stack(b: Builder, tensors: Sequence[Var], dim: int = 0) -> Var:
    return b.stack(_joinable(b, tensors), axis=dim)


@torch_op("hstack")
def hstack(b: Builder, tensors: Sequence[Var]) -> Var:
    parts = [atleast_1d(b, x) for x in tensors]
    return cat(b, parts, 1 if parts and parts[0].ndim > 1 else 0)


@torch_op("vstack", "row_stack")
def vstack(b: Builder, tensors: Sequence[Var]) -> Var:
    return cat(b, [atleast_2d(b, x) for x in tensors])


@torch_op("repeat")
def repeat(b: Builder, input: Var, repeats: Sequence[Dim]) -> Var:
    if len(repeats) < input.ndim:
        raise ShapeError(f"{len(repeats)} repeats do not fit rank {input.ndim}")
    return tile(b, input, repeats)


@torch_op("tile")
def tile(b: Builder, input: Var, dims: Sequence[Dim]) -> Var:
    return b.tile(input, dims) if dims else input


@torch_op("flip")
def flip(b: Builder, input: Var, dims: Sequence[int]) -> Var:
    axes = shapes.normalize_axes(dims, max(input.ndim, 1))
    return b.flip(input, axis=axes) if input.ndim else input


@torch_op("fliplr")
def fliplr(b: Builder, input: Var) -> Var:
    return b.flip(input, axis=1)


@torch_op("flipud")
def flipud(b: Builder, input: Var) -> Var:
    return b.flip(input, axis=0)


@torch_op("rot90")
def rot90(b: Builder, input: Var, k: int = 1, dims: Sequence[int] = (0, 1)) -> Var:
    if len(dims) != 2:
        raise ShapeError(f"a plane has 2 axes, not {len(dims)}")
    first, second = shapes.normalize_axes(dims, input.ndim)
    flipped = b.flip(input, axis=[(), (second,), (first, second), (first,)][k % 4])
    return transpose(b, flipped, first, second) if k % 2 else flipped


@torch_op("roll")
def roll(b: Builder, input: Var, shifts: Sequence[Dim], dims: Sequence[int] = ()) -> Var:
    if len(shifts) != max(len(dims), 1):
        raise ShapeError(f"{len(shifts)} shifts do not fit {len(dims)} axes")
    if input.size == 0:
        return input
    if not dims:
        return b.roll(input, shifts)
    for shift, axis in zip(shifts, dims, strict=True):
        input = b.roll(input, shift, axis=axis)
    return input


@torch_op("tril")
def tril(b: Builder, input: Var, diagonal: Dim = 0) -> Var:
    return b.tril(input, k=diagonal)


@torch_op("triu")
def triu(b: Builder, input: Var, diagonal: Dim = 0) -> Var:
    return b.triu(input, k=diagonal)


@torch_op("diag_embed")
def diag_embed(b: Builder, input: Var, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Var:
    x = atleast_1d(b, input)
    columns = _padded(b, x, (max(offset, 0), max(-offset, 0)))
    is_on = b.eye(columns.shape[-1], k=offset, dtype=b.bool)
    matrices = b.where(is_on, b.expand_dims(columns, -2), b.asarray(0, x.dtype))
    return b.moveaxis(matrices, (-2, -1), (dim1, dim2))


_diagonal_of = diagonal  # `diag` has a parameter of that name


@torch_op("diag")
def diag(b: Builder, input: Var, diagonal: int = 0) -> Var:
    if input.ndim not in (1, 2):
        raise ShapeError(f"the input must have rank 1 or 2, not {input.ndim}")
    return (diag_embed if input.ndim == 1 else _diagonal_of)(b, input, diagonal)


def _images(b: Builder, x: Var, block: int) -> Var:
    """`x` with exactly one batch axis."""
    if x.ndim < 3 or block < 1:
        raise ShapeError(f"rank {x.ndim} has no blocks of pixels of size {block}")
    return b.reshape(x, (product(x.shape[:-3]), *x.shape[-3:]))


@torch_op("pixel_shuffle")
def pixel_shuffle(b: Builder, input: Var, upscale_factor: int) -> Var:
    y = b.depth_to_space(_images(b, input, upscale_factor), upscale_factor, blocks_first=False)
    return b.reshape(y, (*input.shape[:-3], *y.shape[1:]))


@torch_op("pixel_unshuffle")
def pixel_unshuffle(b: Builder, input: Var, downscale_factor: int) -> Var:
    y = b.space_to_depth(_images(b, input, downscale_factor), downscale_factor, blocks_first=False)
    return b.reshape(y, (*input.shape[:-3], *y.shape[1:]))


@torch_op("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(b: Builder, input: Var, groups: Dim) -> Var:
    if input.ndim < 3:
        raise ShapeError(f"the input must have rank 3 or more, not {input.ndim}")
    batch, channels, *space = input.shape
    each = shapes.divide_evenly(b.reasoner, channels, groups, "the number of channels")
    grouped = b.reshape(input, (batch, groups, each, *space))
    return b.reshape(b.moveaxis(grouped, 1, 2), input.shape)


def _padded(
    b: Builder,
    x: Var,
    amounts: Sequence[Dim],
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    filler: Var | None = None,
) -> Var:
    """`amounts` are in torch's order: before and after the last axis, then the one before it."""
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise ShapeError(f"{len(amounts)} pads do not fit rank {x.ndim}")
    if not amounts:
        return x
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    return b.pad(x, [*[(0, 0)] * (x.ndim - len(pairs)), *pairs], mode, constant_values=filler)


@torch_op("constant_pad_nd")
def constant_pad_nd(b: Builder, input: Var, pad: Sequence[Dim], value: Operand = 0) -> Var:
    return _padded(b, input, pad, filler=converted(b, value, input.dtype))


def _bordered(b: Builder, x: Var, amounts: Sequence[Dim], mode: Literal["reflect", "edge"]) -> Var:
    """A border is made of the whole axis, also where its other end is cropped."""
    if x.ndim - len(amounts) // 2 not in (1, 2):
        raise ShapeError(f"{len(amounts)} pads do not fit rank {x.ndim}")
    for place, amount in enumerate(amounts if mode == "reflect" else ()):
        b.require(amount < x.shape[-1 - place // 2], "a reflection must be shorter than its axis")
    grown = _padded(b, x, [maximum(amount, 0) for amount in amounts], mode)
    return _padded(b, grown, [minimum(amount, 0) for amount in amounts])


@torch_op("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(b: Builder, input: Var, padding: Sequence[Dim]) -> Var:
    return _bordered(b, input, padding, "reflect")


@torch_op("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(b: Builder, input: Var, padding: Sequence[Dim]) -> Var:
    return _bordered(b, input, padding, "edge")


@torch_op("_pad_circular")
def circular_pad(b: Builder, input: Var, pad: Sequence[Dim]) -> Var:
    padded = _padded(b, input, pad, "wrap")
    for place, amount in enumerate(pad):
        b.require(amount <= input.shape[-1 - place // 2], "a border cannot wrap more than once")
    return padded


@torch_op("pad")
def pad(
    b: Builder, input: Var, pad: Sequence[Dim], mode: str = "constant", value: Operand | None = None
) -> Var:
    if mode == "constant":
        return constant_pad_nd(b, input, pad, 0 if value is None else value)
    if mode == "circular":
        return circular_pad(b, input, pad)
    if mode not in ("reflect", "replicate"):
        raise ShapeError(f"{mode!r} is not a mode of padding")
    return _bordered(b, input, pad, "reflect" if mode == "reflect" else "edge")


@torch_op("repeat_interleave.Tensor")
def repeated_positions(b: Builder, repeats: Var, output_size: Dim | None = None) -> Var:
    if repeats.ndim != 1 or not repeats.dtype.is_integer:
        raise ShapeError("the repeats must be a vector of integers")
    total = b.sizes(b.sum(repeats))[0] if output_size is None else output_size
    b.require(total >= 0, "the repeats cannot be negative")
    # Each position is the number of runs that have ended by then.
    marks = b.zeros(total + 1, dtype=b.int64)
    ends = b.put_along_axis(marks, b.cumulative_sum(repeats), 1, combine="add")
    return b.cumulative_sum(ends[:-1]).astype(repeats.dtype)


@torch_op("repeat_interleave.self_int", "repeat_interleave.self_Tensor")
def repeat_interleave(
    b: Builder,
    input: Var,
    repeats: Dim | Var,
    dim: int | None = None,
    output_size: Dim | None = None,
) -> Var:
    x = b.reshape(input, (input.size,)) if dim is None else atleast_1d(b, input)
    axis = axis_in(x, dim or 0)
    if isinstance(repeats, Var) and repeats.shape not in ((), (1,)):
        places = repeated_positions(b, b.broadcast_to(repeats, (x.shape[axis],)), output_size)
        return b.take(x, places, axis=axis)
    result = b.repeat(x, repeats, axis=axis)
    if output_size is not None:
        b.reasoner.unify(result.shape[axis], output_size, "the repeated axis and output_size")
    return result
