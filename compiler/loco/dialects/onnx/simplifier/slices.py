"""Shortens chains of Slices, and makes one Split of the Slices that share out an axis."""

from typing import Any, NamedTuple

from loco import Declined, Graph, Value
from loco.dialects.onnx.ops.indexing import Slice
from loco.dialects.onnx.ops.joining import Concat, Split
from loco.dialects.onnx.simplifier.views import integers
from loco.rewrite import Pass, Replacement, Rewriter
from loco.shapes import normalize_axis

_END = 2**63 - 1
_SIZES_AS_INPUT = 13  # the opset from which on Split takes its sizes as an input


class _Cut(NamedTuple):
    start: int
    stop: int
    step: int = 1


def _cuts(node: Slice, rewriter: Rewriter) -> dict[int, _Cut]:
    """What is taken of each axis. Declines unless all is constant, and runs forwards."""
    if node.starts is None or node.ends is None or node in rewriter.frozen:
        raise Declined("the Slice is of the first version, or has to stay")
    starts, ends = (rewriter.constant(x).ravel().tolist() for x in (node.starts, node.ends))
    axes = (
        range(len(starts)) if node.axes is None else rewriter.constant(node.axes).ravel().tolist()
    )
    steps = [1] * len(starts) if node.steps is None else rewriter.constant(node.steps).ravel()
    dims, cuts = rewriter.dims(node.x), {}
    for axis, start, stop, step in zip(axes, starts, ends, map(int, steps), strict=True):
        size = dims[axis]
        if step < 1 or stop == 2**31 - 1:  # onnxruntime reads that stop as the end
            raise Declined("the Slice runs backwards, or to the end of int32")
        if isinstance(size, int):
            start, stop, _ = slice(start, stop).indices(size)
        cuts[normalize_axis(axis, len(dims))] = _Cut(start, stop, step)
    return cuts


def slice_of_slice(node: Slice, rewriter: Rewriter) -> Replacement:
    inner = node.x.node
    if not isinstance(inner, Slice) or not rewriter.is_private(inner):
        return None
    cuts = _cuts(inner, rewriter)
    for axis, cut in _cuts(node, rewriter).items():
        first = cuts.setdefault(axis, cut)
        if first is not cut:
            if min(*first, *cut) < 0:
                return None
            start, stop = (min(first.start + n * first.step, first.stop) for n in cut[:2])
            cuts[axis] = _Cut(start, stop, min(first.step * cut.step, _END))
    starts, ends, steps = (integers(list(x), rewriter) for x in zip(*cuts.values(), strict=True))
    axes = integers(list(cuts), rewriter)
    new = rewriter.add_edited(node, x=inner.x, starts=starts, ends=ends, axes=axes, steps=steps)
    return rewriter.if_it_fits(node, new)


def split_of_concat(node: Split, rewriter: Rewriter) -> Replacement:
    """The parts, if they are cut where they were joined."""
    whole = node.x.node
    if not isinstance(whole, Concat) or whole in rewriter.frozen:
        return None
    rank, parts = len(rewriter.dims(whole)), whole.operands
    is_alike = whole.axis % rank == node.axis % rank and len(parts) == len(node.results)
    return parts if is_alike and all(map(rewriter.same_dims, parts, node.results)) else None


class MergeSlices(Pass):
    """Replaces the Slices that cut one axis of a tensor into consecutive parts with a Split."""

    keeps_values = True

    def __init__(self, opset: int) -> None:
        self._opset = opset

    def rewrite(self, rewriter: Rewriter) -> bool:
        return self._merge(rewriter.root, rewriter)

    def _merge(self, graph: Graph, rewriter: Rewriter) -> bool:
        changed, seen = False, set[Value]()
        for node in rewriter.sweep(graph):
            for region in node.regions:
                changed |= self._merge(region, rewriter)
            if isinstance(node, Slice) and node.x not in seen:
                seen.add(node.x)
                changed |= self._split(node.x, rewriter)
        return changed

    def _split(self, x: Value, rewriter: Rewriter) -> bool:
        for axis, by_start in _runs(x, rewriter).items():
            parts, sizes, size, at = list[Slice](), list[int](), rewriter.dims(x)[axis], 0
            while at in by_start:
                parts.append(by_start[at][0])
                sizes.append(by_start[at][1] - at)
                at += sizes[-1]
            if len(parts) > 1 and at == size:
                given: dict[str, Any] = {"split_attribute": tuple(sizes)}
                if self._opset >= _SIZES_AS_INPUT:
                    given = {"split": integers(sizes, rewriter)}
                split = rewriter.add(Split(x, axis=axis, outputs=len(parts), **given))
                rewriter.replace_values(dict(zip(parts, split.results, strict=True)))
                return True
        return False


def _runs(x: Value, rewriter: Rewriter) -> dict[int, dict[int, tuple[Slice, int]]]:
    """By axis and start, each Slice that takes one run of `x`, and its stop."""
    found: dict[int, dict[int, tuple[Slice, int]]] = {}
    for user in rewriter.graph.users(x):
        if isinstance(user, Slice) and user.x is x and not rewriter.analysis.is_faulty(user):
            try:
                (axis, cut), *others = _cuts(user, rewriter).items()
            except (Declined, ValueError):  # the second: no axis at all
                continue
            if not others and cut.step == 1 and 0 <= cut.start < cut.stop:
                found.setdefault(axis, {})[cut.start] = user, cut.stop
    return found
