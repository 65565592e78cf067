"""Spells `STABLEHLO_CASE` as a tree of `If` nodes, since an op has a fixed set of regions."""

from collections.abc import Sequence

import numpy as np

from loco import FormatError, Graph, Node, Pull, Push, Tensor, Value
from loco.dialects.tflite import ops


def case_node(graph: Graph, operands: Sequence[Value | None], branches: Sequence[Graph]) -> Node:
    """A node that runs the branch at its first operand, or the last if there is none at that.

    Its condition is added to `graph`.
    """
    present = [value for value in operands if value is not None]
    if not branches or not present or len(present) < len(operands):
        raise FormatError("it lacks a branch or an input")
    if len({len(branch.outputs) for branch in branches}) > 1:
        raise FormatError("its branches differ in their numbers of outputs")
    index, *arguments = present
    if len(branches) == 1:
        return ops.StablehloComposite(tuple(arguments), branches[0], "stablehlo.case")
    for branch in branches:
        branch.load(Pull())  # the index, which the tree passes down
    return _choice(graph, [*arguments, index], branches, range(len(branches)))


def _choice(
    graph: Graph, arguments: Sequence[Value], branches: Sequence[Graph], span: range
) -> Node:
    def region(part: range) -> Graph:
        if len(part) == 1:
            return branches[part.start]
        inner = Graph()
        node = _choice(inner, [inner.load(Pull()) for _ in arguments], branches, part)
        for value in inner.load(node).results:
            inner.load(Push(value))
        return inner

    index, half = arguments[-1], len(span) // 2
    start, stop = (graph.load(ops.Const(Tensor(np.int32(span[at])))) for at in (0, half))
    tests = graph.load(ops.GreaterEqual(index, start)), graph.load(ops.Less(index, stop))
    is_early = graph.load(ops.LogicalAnd(*tests))
    return ops.If(is_early, tuple(arguments), region(span[:half]), region(span[half:]))
