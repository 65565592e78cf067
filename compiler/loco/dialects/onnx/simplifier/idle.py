"""Patterns for nodes that provably do nothing."""

from loco import Declined, TensorType, Value, equal, shapes
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.ops.indexing import Slice
from loco.dialects.onnx.ops.joining import Concat, Pad, Split, Tile
from loco.dialects.onnx.ops.reshaping import Expand, Transpose, View
from loco.dialects.onnx.ops.unary import Cast, CastLike, Dropout, Identity
from loco.dialects.onnx.simplifier.editing import view_sources
from loco.rewrite import Pattern, Replacement, Rewriter


def _identity(node: Identity, rewriter: Rewriter) -> Replacement:
    return node.x


def _view(node: View, rewriter: Rewriter) -> Replacement:
    return next((x for x in view_sources(node) if rewriter.same_dims(x, node)), None)


def _repetition(node: Expand | Tile, rewriter: Rewriter) -> Replacement:
    return node.x if rewriter.same_dims(node.x, node) else None


def _slice(node: Slice, rewriter: Rewriter) -> Replacement:
    is_forward = node.steps is None or bool((rewriter.constant(node.steps) > 0).all())
    return node.x if is_forward and rewriter.same_dims(node.x, node) else None


def _pad(node: Pad, rewriter: Rewriter) -> Replacement:
    pads = node.pads_attribute if node.pads is None else rewriter.constant(node.pads).tolist()
    return None if pads is None or any(pads) else rewriter.if_it_fits(node, node.x)


def _cast(node: Cast | CastLike, rewriter: Rewriter) -> Replacement:
    source, target = rewriter.tensor(node.x).dtype, rewriter.tensor(node).dtype
    if target is None:
        return None
    # A cast to a narrow float saturates infinities, even from the same dtype.
    if source is target and not (target.is_float and (target.bits or 0) < 16):
        return node.x
    if isinstance(node, CastLike):  # the second operand is idle: only its dtype counts
        cast = Cast(node.x, to_onnx(target), extra=node.extra, source=node.source)
        return rewriter.if_it_fits(node, rewriter.add(cast))
    return None


def _transpose(node: Transpose, rewriter: Rewriter) -> Replacement:
    first, perm = node.x, _perm(node, rewriter)
    if _keeps_order(first, perm, rewriter) and rewriter.same_dims(first, node):
        return first
    if not isinstance(first, Transpose):
        return None
    inner = _perm(first, rewriter)
    both = rewriter.add_edited(node, x=first.x, perm=tuple(inner[axis] for axis in perm))
    return rewriter.if_it_fits(node, both)


def _perm(node: Transpose, rewriter: Rewriter) -> tuple[int, ...]:
    rank = len(rewriter.dims(node))
    perm = range(rank)[::-1] if node.perm is None else node.perm
    return tuple(shapes.normalize_axes(perm, rank))


def _keeps_order(x: Value, perm: tuple[int, ...], rewriter: Rewriter) -> bool:
    dims = rewriter.dims(x)
    moved = [axis for axis in perm if dims[axis] != 1]
    return moved == sorted(moved)


def _concat(node: Concat, rewriter: Rewriter) -> Replacement:
    if len(node.inputs) == 1:
        return node.inputs[0]
    parts = [x for x in node.inputs if not _is_empty(rewriter.tensor(x), node.axis, rewriter)]
    if not parts or len(parts) == len(node.inputs):
        return None
    return rewriter.if_it_fits(node, rewriter.add_edited(node, inputs=parts))


def _is_empty(type_: TensorType, axis: int, rewriter: Rewriter) -> bool:
    return -type_.rank <= axis < type_.rank and rewriter.proves(equal(type_.dims[axis], 0))


def _split(node: Split, rewriter: Rewriter) -> Replacement:
    return rewriter.if_it_fits(node.results[0], node.x) if node.outputs == 1 else None


def _dropout(node: Dropout, rewriter: Rewriter) -> Replacement:
    if node.training_mode is not None and rewriter.constant(node.training_mode).any():
        raise Declined("it drops elements")
    masks = node.results[1:]
    return None if any(map(rewriter.graph.users, masks)) else [node.x, *[None] * len(masks)]


PATTERNS: list[Pattern] = [
    *(_identity, _view, _repetition, _slice, _pad, _cast, _transpose, _concat, _split, _dropout)
]
