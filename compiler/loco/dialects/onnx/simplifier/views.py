"""Shortens chains of views, and puts constants in the place of computed sizes and dtypes."""

from collections.abc import Sequence

from loco import Dim, Literal, Node, Tensor, Value, equal, int64
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.indexing import Gather
from loco.dialects.onnx.ops.joining import Concat
from loco.dialects.onnx.ops.reshaping import Expand, Reshape, Squeeze, Transpose, Unsqueeze, View
from loco.dialects.onnx.ops.unary import Cast, CastLike
from loco.ir.interfaces import ViewOp
from loco.passes.canonicalize import keeps_order, view_sources
from loco.rewrite import Pattern, Replacement, Rewriter

_AXES_AS_INPUT = 13  # the opset from which on Squeeze and Unsqueeze take their axes as an input
_ALLOWS_ZERO = 14  # and from which on Reshape can take 0 for a size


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


def _is_view(node: Node, rewriter: Rewriter) -> bool:
    """Also a Transpose that moves only axes of one element, and a Gather of such an axis."""
    if isinstance(node, Transpose):
        return keeps_order(node, rewriter)
    if isinstance(node, Gather):
        is_single = set(rewriter.dims(node.indices)) <= {1} and isinstance(node.indices, Literal)
        return is_single and rewriter.dims(node.x)[node.axis] == 1
    return isinstance(node, ViewOp)


def view_of_view(node: View | Transpose | Gather, rewriter: Rewriter, opset: int) -> Replacement:
    """One view for two, or none."""
    inner = node.x.node
    if inner in rewriter.frozen or not (_is_view(node, rewriter) and _is_view(inner, rewriter)):
        return None
    source = inner.operands[0]
    if rewriter.same_dims(source, node):
        return rewriter.if_it_fits(node, source)
    if not rewriter.is_private(inner):
        return None
    return _with_ones(source, node, rewriter, opset) or reshaped(source, node, rewriter)


def _with_ones(source: Value, old: Value, rewriter: Rewriter, opset: int) -> Value | None:
    """An Unsqueeze or a Squeeze, if the shapes differ only by axes of one element."""
    given, wanted = rewriter.dims(source), rewriter.dims(old)
    short, long = sorted((list(given), list(wanted)), key=len)
    axes = []
    for axis, dim in enumerate(long):
        if short and rewriter.proves(equal(dim, short[0])):
            del short[0]
        else:
            axes.append(axis)
    if short or any(long[axis] != 1 for axis in axes):
        return None
    view = Unsqueeze if len(wanted) > len(given) else Squeeze
    return rewriter.if_it_fits(old, on_axes(view, source, axes, rewriter, opset))


def on_axes(
    view: type[Squeeze | Unsqueeze], x: Value, axes: list[int], rewriter: Rewriter, opset: int
) -> Value:
    """Add a Squeeze or an Unsqueeze."""
    if opset < _AXES_AS_INPUT:
        return rewriter.add(view(x, axes_attribute=tuple(axes)))
    return rewriter.add(view(x, integers(axes, rewriter)))


def reshaped(source: Value, old: Value, rewriter: Rewriter) -> Value | None:
    """A Reshape of `source` to the shape of `old`, if a constant can say that."""
    target = _constant_target(rewriter.tensor(source).known_dims, rewriter.dims(old), rewriter)
    if target is None:
        return None
    return rewriter.if_it_fits(old, rewriter.add(Reshape(source, integers(target, rewriter))))


def view_of_gather(node: Unsqueeze, rewriter: Rewriter) -> Replacement:
    """Gather with a vector of one index keeps the axis that a scalar drops."""
    inner = node.x.node
    if not isinstance(inner, Gather) or not rewriter.is_private(inner):
        return None
    if not isinstance(inner.indices, Literal) or rewriter.dims(inner.indices):
        return None
    index = integers([int(rewriter.constant(inner.indices))], rewriter)
    new = rewriter.add_edited(inner, indices=index, name=None)
    return rewriter.if_it_fits(node, new) if rewriter.same_dims(node, new) else None


def stack_as_concat(node: Concat, rewriter: Rewriter) -> Replacement:
    """Parts that each get a new axis are joined along the axis after it, and viewed once."""
    parts, rank = [x.node for x in node.inputs], len(rewriter.dims(node))
    if len(parts) < 2 or (axis := node.axis % rank) == rank - 1:
        return None
    dims = rewriter.dims(node)[:axis] + rewriter.dims(node)[axis + 1 :]
    sources = [x.x for x in parts if isinstance(x, Unsqueeze) and rewriter.is_private(x)]
    is_stack = rewriter.dims(node)[axis] == len(parts) == len(sources)
    if not is_stack or any(rewriter.dims(source) != dims for source in sources):
        return None
    return reshaped(rewriter.add_edited(node, inputs=sources, axis=axis, name=None), node, rewriter)


def transpose_between_views(node: Reshape, rewriter: Rewriter, opset: int) -> Replacement:
    """Swapping the last two axes does not need the others to be joined first."""
    swap, dims = node.x.node, rewriter.dims(node)
    if not isinstance(swap, Transpose) or node.shape is None or opset < _ALLOWS_ZERO:
        return None
    if node.allowzero != 1 and rewriter.tensor(node.shape).items != dims:
        return None
    view, rank = swap.x.node, len(rewriter.dims(swap))
    if not isinstance(view, View) or not all(map(rewriter.is_private, (swap, view))):
        return None
    if rank < 2 or swap.perm != _last_two_swapped(rank) or rewriter.dims(swap)[-2:] != dims[-2:]:
        return None
    order = _last_two_swapped(len(dims))
    shape = rewriter.add(Gather(node.shape, integers(list(order), rewriter)))
    rows = rewriter.add_edited(node, x=view.x, shape=shape, allowzero=1, name=None)
    return rewriter.if_it_fits(node, rewriter.add_edited(swap, x=rows, perm=order, name=None))


def _last_two_swapped(rank: int) -> tuple[int, ...]:
    return *range(rank - 2), rank - 1, rank - 2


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


CHAINS: list[Pattern] = [view_of_gather, stack_as_concat]
TARGETS: list[Pattern] = [_reshape, _expand, _cast_like]
