"""Moves an Unsqueeze up, to where one serves for several or merges with another view."""

from loco import Declined, Literal, Node, Value
from loco.dialects.onnx.ops.indexing import Gather
from loco.dialects.onnx.ops.joining import Concat, Split
from loco.dialects.onnx.ops.reshaping import Expand, Squeeze, Unsqueeze, View
from loco.dialects.onnx.simplifier.views import integers, on_axes
from loco.rewrite import Replacement, Rewriter
from loco.shapes import normalize_axes


def _new_axes(node: Node, rewriter: Rewriter) -> list[int] | None:
    """Where an Unsqueeze puts its axes. None for any other node."""
    if not isinstance(node, Unsqueeze) or node in rewriter.frozen:
        return None
    axes = node.axes_attribute or () if node.axes is None else rewriter.constant(node.axes).flat
    return sorted(normalize_axes(list(map(int, axes)), len(rewriter.dims(node))))


def _read_with(value: Value, rewriter: Rewriter) -> list[int] | None:
    """The axes that a value's only user adds to it."""
    users = rewriter.graph.users(value)
    return _new_axes(users[0], rewriter) if len(users) == 1 else None


def _place(axis: int, rank: int, added: list[int]) -> int:
    """Where an axis lies once others have been added."""
    return [place for place in range(rank + len(added)) if place not in added][axis]


def above_split(node: Split, rewriter: Rewriter, opset: int) -> Replacement:
    """The Squeezes that it leaves cancel with the Unsqueezes."""
    axes, *others = [_read_with(part, rewriter) for part in node.results]
    if not axes or not others or any(other != axes for other in others):
        return None
    x = on_axes(Unsqueeze, node.x, axes, rewriter, opset)
    new = rewriter.add_edited(node, x=x, axis=_place(node.axis, len(rewriter.dims(node.x)), axes))
    for part in new.results:
        part.name = None
    return [on_axes(Squeeze, part, axes, rewriter, opset) for part in new.results]


def above_gather(node: Unsqueeze, rewriter: Rewriter, opset: int) -> Replacement:
    """For rows that are picked from one tensor, and all get the same axes."""
    row, axes = node.x.node, _new_axes(node, rewriter)
    if not isinstance(row, Gather) or not rewriter.is_private(row) or rewriter.dims(row.indices):
        return None
    axis = row.axis % (rank := len(rewriter.dims(row.x)))
    if rank == 1 or not axes:
        return None
    outer = [place + (place >= axis) for place in axes]
    if sum(_would_share(x, row, axes, outer, rewriter) for x in rewriter.graph.users(row.x)) < 2:
        return None
    x = on_axes(Unsqueeze, row.x, outer, rewriter, opset)
    new = rewriter.add_edited(row, x=x, axis=_place(axis, rank, outer), name=None)
    return rewriter.if_it_fits(node, new)


def _would_share(
    user: Node, row: Gather, axes: list[int], outer: list[int], rewriter: Rewriter
) -> bool:
    try:
        if isinstance(user, Gather) and (user.x, user.axis) == (row.x, row.axis):
            return not rewriter.dims(user.indices) and _read_with(user, rewriter) == axes
        return _new_axes(user, rewriter) == outer
    except Declined:
        return False


def above_expand(node: Unsqueeze, rewriter: Rewriter, opset: int) -> Replacement:
    """For a last axis, which a view or a constant before the Expand can have already."""
    grid = node.x.node
    if not isinstance(grid, Expand) or not rewriter.is_private(grid):
        return None
    source, rank = grid.x.node, len(rewriter.dims(grid))
    is_free = isinstance(source, Literal) or (
        isinstance(source, View) and rewriter.is_private(source)
    )
    if not is_free or _new_axes(node, rewriter) != [rank]:
        return None
    x = on_axes(Unsqueeze, grid.x, [len(rewriter.dims(grid.x))], rewriter, opset)
    shape = rewriter.add(Concat([grid.shape, integers([1], rewriter)], axis=0))
    return rewriter.if_it_fits(node, rewriter.add(Expand(x, shape)))
