"""Cutting pieces out of a tensor, and putting others in their place."""

from collections.abc import Sequence

from loco import Builder, Dim, ShapeError, Var, equal, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.mutation import positions, write_at
from loco.dialects.torch.ops.views import diagonal
from loco.symbolic import ceil_div


def size_along(x: Var, dim: int) -> Dim:
    """The size of an axis, which must exist."""
    return x.shape[shapes.normalize_axis(dim, x.ndim)]


@torch_op("slice.Tensor", "slice_copy.Tensor")
def slice_(
    b: Builder,
    input: Var,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: Dim = 1,
) -> Var:
    b.require(step >= 1, "the step of a slice must be positive")
    is_open = end == b.int64.limits[1]
    axis = shapes.normalize_axis(dim, input.ndim)
    return b.slice_along(input, axis, start, None if is_open else end, step)


@torch_op("narrow", "narrow.Tensor", "narrow_copy")
def narrow(b: Builder, input: Var, dim: int, start: Dim | Var, length: Dim) -> Var:
    size = size_along(input, dim)
    given = b.sizes(b.reshape(start, ()))[0] if isinstance(start, Var) else start
    first = shapes.from_end_if_negative(b.reasoner, given, size)
    for claim in (length >= 0, first >= 0, first + length <= size):
        b.require(claim, f"{length} elements from {given} must lie on an axis of size {size}")
    return b.slice_along(input, dim, first, first + length)


@torch_op("select.int", "select_copy.int")
def select(b: Builder, input: Var, dim: int, index: Dim) -> Var:
    return b.take(input, index, axis=dim)


@torch_op("split_with_sizes", "split_with_sizes_copy", "unsafe_split_with_sizes")
def split_with_sizes(b: Builder, input: Var, split_sizes: Sequence[Dim], dim: int = 0) -> list[Var]:
    return b.split(input, split_sizes, axis=dim) if split_sizes else []


@torch_op("split.Tensor", "split.sizes", "split", "split_copy.Tensor", "unsafe_split.Tensor")
def split(
    b: Builder, input: Var, split_size: Dim | Sequence[Dim], dim: int = 0, outputs: int = 1
) -> list[Var]:
    if isinstance(split_size, Sequence):
        return split_with_sizes(b, input, split_size, dim)
    rest = size_along(input, dim) - split_size * (outputs - 1)
    for claim in (rest <= split_size, outputs == 1 or rest >= 1):
        b.require(claim, f"the program was traced with {outputs} pieces")
    return b.split(input, [*[split_size] * (outputs - 1), rest], axis=dim)


@torch_op("chunk", "unsafe_chunk")
def chunk(b: Builder, input: Var, chunks: int, dim: int = 0, outputs: int = 1) -> list[Var]:
    if chunks < 1:
        raise ShapeError(f"there cannot be {chunks} chunks")
    size = size_along(input, dim)
    each = b.reasoner.simplify(ceil_div(size, chunks))
    if outputs != chunks:
        b.require(size >= 1, f"the program was traced with {outputs} pieces")
        return split(b, input, each, dim, outputs)
    rest = size - each * (chunks - 1)
    if rest != each:
        b.require((rest >= 1) | equal(size, 0), f"the program was traced with {outputs} pieces")
    return b.split(input, [*[each] * (chunks - 1), rest], axis=dim)


@torch_op("tensor_split.sections", "tensor_split.indices")
def tensor_split(
    b: Builder,
    input: Var,
    sections: Dim | None = None,
    indices: Sequence[Dim] = (),
    dim: int = 0,
    outputs: int = 1,
) -> list[Var]:
    if sections is None:
        ends = zip([None, *indices], [*indices, None], strict=True)
        return [slice_(b, input, dim, start, end) for start, end in ends]
    b.require(equal(sections, outputs), f"the program was traced with {outputs} pieces")
    size = size_along(input, dim)
    return b.split(input, [ceil_div(size - piece, outputs) for piece in range(outputs)], axis=dim)


@torch_op("unbind.int", "unbind_copy.int")
def unbind(b: Builder, input: Var, dim: int = 0, outputs: int = 1) -> list[Var]:
    b.require(
        equal(size_along(input, dim), outputs), f"the program was traced with {outputs} pieces"
    )
    return [b.take(input, index, axis=dim) for index in range(outputs)]


@torch_op("slice_scatter")
def slice_scatter(
    b: Builder,
    input: Var,
    src: Var,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: Dim = 1,
) -> Var:
    places = slice_(b, b.arange(size_along(input, dim)), 0, start, end, step)
    return b.put(input, places, src.astype(input.dtype), axis=dim)


@torch_op("select_scatter")
def select_scatter(b: Builder, input: Var, src: Var, dim: int, index: Dim) -> Var:
    return b.put(input, index, src.astype(input.dtype), axis=dim)


@torch_op("diagonal_scatter")
def diagonal_scatter(
    b: Builder, input: Var, src: Var, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Var:
    places = diagonal(b, positions(b, input), offset, dim1, dim2)
    shapes.same(b.reasoner, places.shape, src.shape, "the diagonal and its source")
    return write_at(b, input, places, src.astype(input.dtype))
