"""Matrix products, and distances between rows."""

from collections.abc import Sequence

import loco
from loco import Builder, Declined, ShapeError, Var, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.reductions import require_inexact, sum_, vector_norm
from loco.dialects.torch.promotion import converted, floating, promoted


def require_ranks(*pairs: tuple[Var, int]) -> None:
    """Refuse a tensor that lacks the rank beside it."""
    for x, rank in pairs:
        if x.ndim != rank:
            raise ShapeError(f"an operand must have rank {rank}, not {x.ndim}")


def require_one_dtype(first: Var, *others: Var) -> None:
    """Refuse tensors of different dtypes, for an op that does not promote."""
    for other in others:
        if other.dtype is not first.dtype:
            raise ShapeError(f"dtypes differ: {first.dtype} and {other.dtype}")


@torch_op("matmul", "linalg_matmul")
def matmul(b: Builder, input: Var, other: Var) -> Var:
    require_one_dtype(input, other)
    return input @ other


@torch_op("mm")
def mm(b: Builder, input: Var, mat2: Var) -> Var:
    require_ranks((input, 2), (mat2, 2))
    return matmul(b, input, mat2)


@torch_op("bmm")
def bmm(b: Builder, input: Var, mat2: Var) -> Var:
    require_ranks((input, 3), (mat2, 3))
    b.reasoner.unify(input.shape[0], mat2.shape[0], "batch sizes")
    return matmul(b, input, mat2)


@torch_op("mv")
def mv(b: Builder, input: Var, vec: Var) -> Var:
    require_ranks((input, 2), (vec, 1))
    return matmul(b, input, vec)


@torch_op("dot")
def dot(b: Builder, input: Var, tensor: Var) -> Var:
    require_ranks((input, 1), (tensor, 1))
    return matmul(b, input, tensor)


@torch_op("outer", "ger")
def outer(b: Builder, input: Var, vec2: Var) -> Var:
    require_ranks((input, 1), (vec2, 1))
    return b.multiply(*promoted(b, b.expand_dims(input, 1), vec2))


@torch_op("inner")
def inner(b: Builder, input: Var, other: Var) -> Var:
    if not input.ndim or not other.ndim:
        return b.multiply(*promoted(b, input, other))
    return tensordot(b, input, other, (-1,), (-1,))


@torch_op("linear")
def linear(b: Builder, input: Var, weight: Var, bias: Var | None = None) -> Var:
    if weight.ndim > 2:
        raise ShapeError(f"the weight must have rank 1 or 2, not {weight.ndim}")
    result = matmul(b, input, weight.T)
    return result if bias is None else _plus(b, result, bias.astype(result.dtype))


@torch_op("bilinear")
def bilinear(b: Builder, input1: Var, input2: Var, weight: Var, bias: Var | None = None) -> Var:
    shapes.same(b.reasoner, input1.shape[:-1], input2.shape[:-1], "the inputs")
    result = b.einsum("...i,oij,...j->...o", input1, weight, input2)
    return result if bias is None else _plus(b, result, bias)


def _plus(b: Builder, result: Var, term: Var) -> Var:
    """A sum that keeps the shape of its first side."""
    if term.shape != result.shape[result.ndim - term.ndim :]:
        shapes.broadcast_to(b.reasoner, term.shape, result.shape)
    return result + term


def _blended(b: Builder, input: Var, result: Var, beta: Operand, alpha: Operand) -> Var:
    """`beta * input + alpha * result`. With a `beta` of 0, not even a NaN in `input` counts."""

    def scaled(x: Var, factor: Operand) -> Var:
        is_one = not isinstance(factor, Var) and factor == 1
        return x if is_one else x * converted(b, factor, x.dtype)

    require_one_dtype(input, result)
    if not isinstance(beta, Var) and beta == 0:
        shapes.broadcast_to(b.reasoner, input.shape, result.shape)
        return scaled(result, alpha)
    return _plus(b, scaled(result, alpha), scaled(input, beta))


@torch_op("addmm")
def addmm(
    b: Builder, input: Var, mat1: Var, mat2: Var, beta: Operand = 1, alpha: Operand = 1
) -> Var:
    return _blended(b, input, mm(b, mat1, mat2), beta, alpha)


@torch_op("baddbmm")
def baddbmm(
    b: Builder, input: Var, batch1: Var, batch2: Var, beta: Operand = 1, alpha: Operand = 1
) -> Var:
    return _blended(b, input, bmm(b, batch1, batch2), beta, alpha)


@torch_op("addbmm")
def addbmm(
    b: Builder, input: Var, batch1: Var, batch2: Var, beta: Operand = 1, alpha: Operand = 1
) -> Var:
    total = sum_(b, bmm(b, batch1, batch2), 0, dtype=batch1.dtype)
    return _blended(b, input, total, beta, alpha)


@torch_op("addmv")
def addmv(b: Builder, input: Var, mat: Var, vec: Var, beta: Operand = 1, alpha: Operand = 1) -> Var:
    return _blended(b, input, mv(b, mat, vec), beta, alpha)


@torch_op("addr")
def addr(
    b: Builder, input: Var, vec1: Var, vec2: Var, beta: Operand = 1, alpha: Operand = 1
) -> Var:
    input, vec1, vec2 = promoted(b, input, vec1, vec2)
    return _blended(b, input, outer(b, vec1, vec2), beta, alpha)


@torch_op("einsum")
def einsum(
    b: Builder, equation: str, tensors: Sequence[Var], path: Sequence[int] | None = None
) -> Var:
    if not tensors:
        raise ShapeError("there is nothing to multiply")
    operands = promoted(b, *tensors)
    dtype = operands[0].dtype
    if floating(dtype) is not dtype and dtype is not loco.int64:
        raise Declined(f"whether torch widens {dtype} depends on the order in which it sums")
    return b.einsum(equation, *operands)


@torch_op("tensordot")
def tensordot(
    b: Builder, input: Var, other: Var, dims_self: Sequence[int], dims_other: Sequence[int]
) -> Var:
    require_one_dtype(input, other)
    if len(dims_self) != len(dims_other):
        raise ShapeError("both sides must name the same number of axes")
    ours = shapes.normalize_axes(dims_self, input.ndim)
    theirs = shapes.normalize_axes(dims_other, other.ndim)
    left, right = list(input.shape), list(other.shape)
    for i, j in zip(ours, theirs, strict=True):
        [left[i]] = [right[j]] = b.broadcast_shapes([left[i]], [right[j]])
    input, other = b.broadcast_to(input, left), b.broadcast_to(other, right)
    return b.tensordot(input, other, axes=(ours, theirs))


@torch_op("cdist", "_cdist_forward")
def cdist(b: Builder, x1: Var, x2: Var, p: float = 2.0, compute_mode: int | None = None) -> Var:
    if min(x1.ndim, x2.ndim) < 2:
        raise ShapeError("both sides must have rank 2 or more")
    b.reasoner.unify(x1.shape[-1], x2.shape[-1], "the lengths of the rows")
    return _distance(b, b.expand_dims(x1, -2), b.expand_dims(x2, -3), p)


@torch_op("pdist", "_pdist_forward")
def pdist(b: Builder, input: Var, p: float = 2.0) -> Var:
    require_ranks((input, 2))
    rows = input.shape[0]
    count = rows * (rows - 1) // 2
    # Counted from the end, the pairs of each first row start at a triangular number.
    from_end = count - 1 - b.arange(count)
    run = ((b.sqrt((8 * from_end + 1).astype(loco.float64)) - 1) / 2).astype(loco.int64)
    first, second = rows - 2 - run, rows - 1 - (from_end - run * (run + 1) // 2)
    return _distance(b, b.take(input, first, axis=0), b.take(input, second, axis=0), p)


def _distance(b: Builder, x: Var, y: Var, p: float) -> Var:
    require_one_dtype(x, y)
    if p < 0:
        raise ShapeError(f"p cannot be {p}")
    if p == b.inf:  # rows without elements are 0 apart
        return b.maximum(b.max(abs(x - y), axis=-1), 0)
    return vector_norm(b, x - y, p, -1)


@torch_op("pairwise_distance")
def pairwise_distance(
    b: Builder, x1: Var, x2: Var, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Var:
    difference = b.subtract(*promoted(b, x1, x2))
    return vector_norm(b, difference.astype(floating(difference.dtype)) + eps, p, -1, keepdim)


@torch_op("cosine_similarity")
def cosine_similarity(b: Builder, x1: Var, x2: Var, dim: int = 1, eps: float = 1e-8) -> Var:
    x1, x2 = b.broadcast_arrays(*promoted(b, x1, x2))
    require_inexact(x1)
    first, second = (x / b.maximum(vector_norm(b, x, 2, dim, True), eps) for x in (x1, x2))
    return sum_(b, first * second, dim)
