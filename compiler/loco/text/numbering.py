"""The numbers by which a text calls unnamed values."""

import itertools

from loco.ir import Graph, Value, walk


class Numbering:
    """Gives a value the number that it had in the last text, or else one that no value had."""

    def __init__(self, graph: Graph) -> None:
        graphs = [graph, *[region for node in walk(graph) for region in node.regions]]
        highest = max((number for each in graphs for number in each.numbers.values()), default=-1)
        self._unused = itertools.count(highest + 1)
        self._shown: dict[int, Value] = {}
        for each in graphs:
            each.numbers = {v: n for v, n in each.numbers.items() if v.node.graph is each}

    def of(self, value: Value) -> int:
        """The number for a value, which its graph then remembers."""
        assert value.node.graph is not None
        numbers = value.node.graph.numbers
        if value not in numbers or self._shown.setdefault(numbers[value], value) is not value:
            numbers[value] = next(self._unused)
        return numbers[value]
