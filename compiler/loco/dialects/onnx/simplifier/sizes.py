"""Spells a vector of sizes with fewer nodes than exporters do."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loco import Array, Declined, Literal, Node, Value, int64
from loco.dialects.onnx.ops.indexing import Gather, Slice
from loco.dialects.onnx.ops.joining import Concat
from loco.dialects.onnx.ops.reshaping import Shape, View
from loco.dialects.onnx.simplifier.views import integers
from loco.interpreter import evaluate
from loco.ir.interfaces import TransposeOp, ViewOp
from loco.rewrite import Replacement, Rewriter

_MAX_ITEMS = 16
_MAX_DEPTH = 8
_SHAPE_HAS_RANGE = 15  # the opset from which on Shape takes `start` and `end`


class _Element(NamedTuple):
    """An element of a vector."""

    vector: Value
    place: int


class _Tracer:
    """Follows each element of a small tensor back through the ops that only move it."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self.origins: list[int | _Element] = []

    def tags(self, value: Value, depth: int) -> Array:
        """For each element, its position in `origins`."""
        node, dims = value.node, self._rewriter.tensor(value).static_dims
        if dims is None or np.prod(dims) > _MAX_ITEMS:
            raise Declined("it is no small tensor")
        if isinstance(node, Literal):
            return self._new(node.tensor.array.ravel().tolist()).reshape(dims)
        if depth and isinstance(node, _MOVES) and node not in self._rewriter.frozen:
            try:
                return self._moved(node, depth - 1)
            except Declined:
                pass
        if len(dims) != 1:
            raise Declined("it is no vector")
        return self._new([_Element(value, place) for place in range(dims[0])])

    def _moved(self, node: Node, depth: int) -> Array:
        count = len(node.operands) if isinstance(node, Concat) else 1
        data = [self.tags(value, depth) for value in node.operands[:count]]
        if isinstance(node, ViewOp):
            return data[0].reshape(self._rewriter.tensor(node.results[0]).static_dims or ())
        options = map(self._rewriter.constant, node.operands[count:])
        return evaluate(node, [*data, *options])[0]

    def _new(self, origins: list[Any]) -> Array:
        self.origins += origins
        return np.arange(len(self.origins) - len(origins), len(self.origins))


_MOVES = (Concat, Gather, Slice, ViewOp, TransposeOp)


def respell_sizes(
    node: Concat | Gather | Slice | View, rewriter: Rewriter, opset: int
) -> Replacement:
    """A vector that is picked together from others, as one Concat of runs of their elements."""
    type_ = rewriter.tensor(node)
    if type_.dtype is not int64 or len(type_.static_dims or ()) != 1:
        return None
    tracer = _Tracer(rewriter)
    elements = [tracer.origins[tag] for tag in tracer.tags(node, _MAX_DEPTH)]
    if type_.items:  # a size that is known needs no reading
        elements = [
            n if isinstance(n, int) else e for n, e in zip(type_.items, elements, strict=True)
        ]
    runs = [list(run) for _, run in itertools.groupby(elements, _vector_of)]
    if not runs or any(_vector_of(run[0]) is node for run in runs):
        return None
    parts = [_part(run, rewriter, opset) for run in runs]
    new = parts[0] if len(parts) == 1 else rewriter.add(Concat(parts, axis=0))
    fresh = set(_unread(new.node, rewriter))
    kept = {x.node for made in fresh for x in made.operands} | {new.node}
    is_shorter = len(fresh) < len(_needed_only_by(node, kept, rewriter))
    return rewriter.if_it_fits(node, new) if is_shorter else None


def _vector_of(element: int | _Element) -> Value | None:
    return element.vector if isinstance(element, _Element) else None


def _part(run: list[Any], rewriter: Rewriter, opset: int) -> Value:
    vector = _vector_of(run[0])
    if vector is None:
        return integers(run, rewriter)
    places = [element.place for element in run]
    first, past = places[0], places[-1] + 1
    is_run = places == list(range(first, past))
    if is_run and (len(places),) == rewriter.dims(vector):
        return vector
    if is_run and isinstance(vector, Shape) and not vector.start and opset >= _SHAPE_HAS_RANGE:
        return rewriter.add(Shape(vector.x, start=first, end=past))
    return rewriter.add(Gather(vector, integers(places, rewriter)))


def _unread(last: Node, rewriter: Rewriter) -> Iterator[Node]:
    """The computing nodes that have just been added."""
    if not rewriter.graph.users(last) and not isinstance(last, Literal):
        yield last
        for value in last.operands if isinstance(last, Concat) else ():
            if rewriter.graph.users(value) == [last] and not isinstance(value, Literal):
                yield value.node


def _needed_only_by(last: Node, kept: set[Node], rewriter: Rewriter) -> set[Node]:
    """The computing nodes that go with `last`."""
    going, pending = {last}, [last]
    while pending:
        for node in {value.node for value in pending.pop().operands} - going - kept:
            if isinstance(node, (*_MOVES, Shape)) and going.issuperset(rewriter.graph.users(node)):
                going.add(node)
                pending.append(node)
    return going
