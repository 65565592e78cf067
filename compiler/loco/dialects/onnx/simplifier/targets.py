"""Patterns that put constants in the place of computed sizes and dtypes."""

from collections.abc import Sequence

from loco import Dim, Literal, Tensor, Value, equal, int64
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.reshaping import Expand, Reshape
from loco.dialects.onnx.ops.unary import Cast, CastLike
from loco.passes.canonicalize import view_sources
from loco.rewrite import Pattern, Replacement, Rewriter


def _reshape(node: Reshape, rewriter: Rewriter) -> Replacement:
    """Spell the target with 0 and -1, and skip the views before it where that is possible."""
    for source in view_sources(node, rewriter):
        if source is node.x and isinstance(node.shape, Literal):
            break
        target = _constant_target(rewriter.tensor(source).known_dims, rewriter.dims(node), rewriter)
        if target is not None:
            new = rewriter.add_edited(node, x=source, shape=integers(target, rewriter), allowzero=0)
            if rewriter.can_replace(node, new):
                return new
    return None


def _constant_target(
    given: Sequence[Dim] | None, wanted: Sequence[Dim], rewriter: Rewriter
) -> list[int] | None:
    target = []
    for axis, dim in enumerate(wanted):
        if isinstance(dim, int) and dim > 0:
            target.append(dim)
        else:
            is_copied = given and axis < len(given) and rewriter.proves(equal(dim, given[axis]))
            target.append(0 if is_copied else -1)
    if target.count(-1) > 1:
        return None
    # Beside an empty axis, any size would do for -1.
    copied = [dim for dim, entry in zip(wanted, target, strict=True) if entry == 0]
    is_clear = -1 not in target or all(rewriter.proves(dim >= 1) for dim in copied)
    return target if is_clear else None


def _expand(node: Expand, rewriter: Rewriter) -> Replacement:
    """An axis that already has its size needs only a 1."""
    if isinstance(node.shape, Literal):
        return None
    given, wanted = rewriter.dims(node.x), rewriter.dims(node)
    target = []
    for old, new in zip((1,) * (len(wanted) - len(given)) + given, wanted, strict=True):
        if not isinstance(new, int) and not rewriter.proves(equal(old, new)):
            return None
        target.append(new if isinstance(new, int) else 1)
    return rewriter.if_it_fits(node, rewriter.add_edited(node, shape=integers(target, rewriter)))


def _cast_like(node: CastLike, rewriter: Rewriter) -> Replacement:
    """Only the second operand's dtype counts."""
    dtype = rewriter.tensor(node).dtype
    if dtype is None:
        return None
    cast = Cast(
        node.x, to_onnx(dtype), node.saturate, node.round_mode, extra=node.extra, source=node.source
    )
    return rewriter.if_it_fits(node, rewriter.add(cast))


def integers(values: list[int], rewriter: Rewriter) -> Value:
    """Add a constant vector of int64."""
    return rewriter.add(Initializer(Tensor(values, int64)))


PATTERNS: list[Pattern] = [_reshape, _expand, _cast_like]
