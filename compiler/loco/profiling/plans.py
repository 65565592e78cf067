"""One order of running and one arena, for every size of a graph's inputs."""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from loco.errors import LimitError, LocoError
from loco.inference import Analysis, ShapeInferenceRule
from loco.interpreter import RunError
from loco.interpreter.interface import Inputs
from loco.interpreter.plan import Plan, steps_in
from loco.interpreter.running import GraphMachine, execute
from loco.ir import Literal, Node, Value
from loco.profiling.envelopes import Envelopes, Sums, merge, split, terms_of
from loco.profiling.liveness import Activations, Lifetime, changes
from loco.profiling.placement import Intervals
from loco.profiling.sizes import Point, bytes_of, usual_point
from loco.symbolic import Dim, Expr, Symbol, ceil_div, maximum, symbols_of
from loco.symbolic.expr import linear_combination
from loco.types import Array, Type

MAX_SYMBOLS = 1000  # an offset may be a sum of them all, so the work grows with their square
_MAX_TERMS = 8  # of the formula for the arena
_MANY = 600  # buffers, for which only the order with the lowest peak is placed


class Buffer(NamedTuple):
    """The place of a value in the arena. Views, and results made in place, share one.

    Attributes:
        offset: A number, or a formula in the dims and the plan's `definitions`.
        first, last: The steps between which it is alive. Outputs live past the last step.
    """

    offset: Dim
    size: Dim
    first: int
    last: int


class MemoryPlan:
    """Where each activation lies while a graph runs; see `Profile`.

    It is made at one size. For all others it keeps which buffer lies on which, so it holds at each.

    Attributes:
        order: The nodes in the order of running, without constants, inputs and outputs.
        buffers: For each input, and each value that depends on one.
        definitions: Formulas that offsets share. Each may use the symbols of those before it.
        near: The sizes that it was made at.
        peak_node: The node at which most is alive, at those sizes.
    """

    def __init__(
        self,
        activations: Activations,
        analysis: Analysis,
        rules: Sequence[ShapeInferenceRule],
        alignment: int,
        near: Mapping[str, int],
    ) -> None:
        self._graph, self._analysis, self._rules = activations.graph, analysis, rules
        self._alignment = alignment
        distinct = set(activations.sizes.values())
        self._aligned = {size: ceil_div(size, alignment) * alignment for size in distinct}
        self._symbols = sorted({s for size in distinct for s in symbols_of(size)}, key=str)
        if len(self._symbols) > MAX_SYMBOLS:
            raise LimitError(f"a memory plan may depend on {MAX_SYMBOLS} dims; fix some of them")
        point = usual_point(analysis, distinct, near)
        self.near = {symbol.name: point[symbol] for symbol in self._symbols}
        # A buffer that is empty here still needs its place among the others.
        room = {
            s: max(point.of(x), alignment * isinstance(x, Expr)) for s, x in self._aligned.items()
        }
        self.order, self._lifetimes, intervals, offsets = _best(activations, room)
        peak = min(int(intervals.live.argmax()), len(self.order) - 1)
        self.peak_node = self.order[peak] if self.order else None
        self.definitions: dict[Symbol, Dim] = {}
        self._stacking = list(intervals.stacking(offsets)) if self._symbols else []
        places = self._formulas() if self._symbols else dict(enumerate(offsets.tolist()))
        self.buffers = {
            value: Buffer(places[number], buffer.size, buffer.first, buffer.last)
            for number, buffer in enumerate(self._lifetimes)
            for value in buffer.values
        }

    @functools.cached_property
    def peak_bytes(self) -> Dim:
        """The most that is alive at once, without gaps or alignment, if no input is empty."""
        buffers, sums, has_grown = self._lifetimes, Sums({0: 0}), False
        sizes = [split(self._actual(buffer)) for buffer in buffers]
        live, constant = Counter[Dim](), 0
        for begun, ended in changes(buffers, len(self.order)):
            for numbers, sign in ((begun, 1), (ended, -1)):
                if sign < 0 and ended and has_grown:
                    merge(sums, [(linear_combination(live.items()), constant)])
                for rest, fixed in map(sizes.__getitem__, numbers):
                    live[rest] += sign
                    constant, has_grown = constant + sign * fixed, sign > 0
        return self._envelopes.greatest(sums)

    @functools.cached_property
    def arena_bytes(self) -> Dim:
        """A size that holds every buffer. As a short formula it may exceed what `at` gives."""
        if not self._symbols:
            return self.at({})[1]
        ends: dict[int, Sums] = {}
        plus = functools.cache(operator.add)
        padded = {size: split(_padded(size, self._alignment)) for size in self._aligned}
        for number, supports in self._stacking:
            starts = self._highest([ends[support] for support in supports])
            rest, constant = padded[self._lifetimes[number].size]
            ends[number] = {plus(x, rest): fixed + constant for x, fixed in starts.items()}
        covered = {support for _, supports in self._stacking for support in supports}
        tops = self._highest([end for number, end in ends.items() if number not in covered])
        return maximum(*terms_of(self._envelopes.bounded(tops, _MAX_TERMS)))

    def at(self, sizes: Mapping[str, int]) -> tuple[dict[Value, int], int]:
        """The offset of each value and the size of the arena, for a size of each dim.

        A size that depends on data and has no bound counts as a dim: give the most to allow for.
        """
        if missing := [symbol.name for symbol in self._symbols if symbol.name not in sizes]:
            raise LocoError(f"the plan needs a size for {', '.join(missing)}")
        point = Point(self._analysis, sizes)
        for symbol, formula in self.definitions.items():
            point[symbol] = point.of(formula)
        offsets = {value: point.of(buffer.offset) for value, buffer in self.buffers.items()}
        ends = (offsets[x] + point.of(self._aligned[at.size]) for x, at in self.buffers.items())
        return offsets, max(ends, default=0)

    def run(self, inputs: Inputs, sizes: Mapping[str, int] | None = None) -> list[Array]:
        """Like the interpreter's `run`, in this order and with every activation in one buffer.

        Args:
            sizes: For sizes that depend on data and have no bound, the most to allow for.
        """
        graph = self._graph
        machine = _ArenaMachine(self, Plan.of(graph, self._rules), sizes or {})
        constants = [node for node in graph.nodes if isinstance(node, Literal)]
        steps = steps_in([*graph.inputs, *constants, *self.order, *graph.outputs], graph.outputs)
        return [array.copy() for array in execute(machine, steps, inputs, graph.outputs)]

    @functools.cached_property
    def _envelopes(self) -> Envelopes:
        return Envelopes(self._analysis)

    def _highest(self, ends: Sequence[Sums]) -> Sums:
        sums: Sums = {} if ends else {0: 0}
        for end in ends:
            merge(sums, end.items())
        return sums if len(sums) <= 2 * _MAX_TERMS else self._envelopes.bounded(sums, _MAX_TERMS)

    def _actual(self, buffer: Lifetime) -> Dim:
        size = bytes_of(self._analysis.type_of(buffer.values[0]))
        return buffer.size if size is None else size

    def _formulas(self) -> dict[int, Dim]:
        """Each buffer begins at the greatest end beneath it."""
        taken = {symbol.name for symbol in self._symbols}
        names = (name for count in itertools.count() if (name := f"offset{count}") not in taken)
        symbols: dict[Dim, Symbol] = {}
        offsets: dict[int, Dim] = {}
        ends: dict[int, Dim] = {}
        for number, supports in self._stacking:
            offset = maximum(*[ends[support] for support in supports] or [0])
            if isinstance(offset, Expr) and offset not in symbols:
                symbols[offset] = Symbol(next(names))
                self.definitions[symbols[offset]] = offset
            offsets[number] = symbols.get(offset, offset)
            ends[number] = offsets[number] + self._aligned[self._lifetimes[number].size]
        return offsets


def _padded(size: Dim, alignment: int) -> Dim:
    """No less than the size rounded up to the alignment, without a division."""
    if not isinstance(size, Expr):
        return ceil_div(size, alignment) * alignment
    return size + alignment - math.gcd(alignment, size.constant, *size.terms.values())


def _best(
    activations: Activations, room: Mapping[Dim, int]
) -> tuple[list[Node], list[Lifetime], Intervals, Array]:
    """The order, its buffers and their offsets, with the least arena of those that are tried."""
    candidates = []
    for order in activations.orders({x: room[size] for x, size in activations.sizes.items()}):
        buffers = activations.lifetimes(order)
        candidates.append((order, buffers, Intervals(buffers, [room[b.size] for b in buffers])))
    found: list[tuple[int, tuple[list[Node], list[Lifetime], Intervals, Array]]] = []
    for order, buffers, intervals in sorted(
        candidates, key=lambda each: (each[2].peak, each[2].live.sum())
    ):
        if found and (min(x[0] for x in found) <= intervals.peak or len(buffers) > _MANY):
            break
        top, offsets = intervals.placed()
        found.append((top, (order, buffers, intervals, offsets)))
    return min(found, key=lambda each: each[0])[1]


class _ArenaMachine(GraphMachine):
    def __init__(self, memory: MemoryPlan, plan: Plan, sizes: Mapping[str, int]) -> None:
        super().__init__(memory._graph, plan)
        self._memory, self._given = memory, sizes

    @functools.cached_property
    def _arena(self) -> tuple[Array, dict[Value, int], Point]:
        """Made at the first input, when the sizes of all are known."""
        found = {s.name: self.context.facts.simplify(s) for s in self._memory._symbols}
        sizes = {name: size for name, size in found.items() if isinstance(size, int)} | {
            **self._given
        }
        offsets, size = self._memory.at(sizes)
        return np.full(size, 0xA5, np.uint8), offsets, Point(self._memory._analysis, sizes)

    def store(self, value: Value, array: Array, like: Type) -> None:
        super().store(value, array, like)
        array, buffer = self.arrays[value], self._memory.buffers.get(value)
        dtype = getattr(self.types[value], "dtype", None)
        if buffer is None or dtype is None or dtype.bits != 8 * array.itemsize:
            return  # numpy gives a whole byte to an element that is smaller
        arena, offsets, point = self._arena
        if array.nbytes > point.of(buffer.size):
            raise RunError(f"{value.label} has {array.nbytes} bytes, and the plan has fewer for it")
        place = np.ndarray(array.shape, array.dtype, arena, offsets[value])
        place[...] = array
        self.arrays[value] = place
