"""Branches and loops of the builder around ONNX's subgraphs.

A sequence whose tensors are known crosses the edge of a region as those tensors, so that lowering
can remove it on both sides.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from loco import Declined, Graph, ShapeError, TensorType, equal, int64
from loco.dialects.canonical.builder import Builder, Var
from loco.inference import flag_of
from loco.types import SequenceType

Body = Callable[[Sequence[Var]], list[Var]]
"""A subgraph as a function of its own inputs, without those that it captures."""

_MAX_UNROLLED = 256


def opened(b: Builder, values: Sequence[Var]) -> list[Any]:
    """The values, with a list of its tensors for each sequence that has one and is not empty."""
    return [
        b.unpack(x) if isinstance(x.type, SequenceType) and x.type.tensors else x for x in values
    ]


def closed(b: Builder, values: Sequence[Any]) -> list[Var]:
    """Undoes `opened`."""
    return [b.pack(x) if isinstance(x, list) else x for x in values]


def _lengths(values: Sequence[Any]) -> list[int | None]:
    return [len(x) if isinstance(x, list) else None for x in values]


def as_function(b: Builder, region: Graph, captured: Sequence[Var]) -> Body:
    """A function that copies the region to wherever the builder then is."""
    outer = opened(b, captured)
    return lambda arguments: b.inline(region, [*arguments, *closed(b, outer)])


class _CannotRunError(Exception):
    """Carries the fault of a subgraph that no valid run enters out of the builder's region."""

    def __init__(self, body: Body, fault: ShapeError) -> None:
        self.body, self.fault = body, fault


def _attempt(body: Body, arguments: Sequence[Var]) -> list[Var]:
    try:
        return body(arguments)
    except ShapeError as fault:
        raise _CannotRunError(body, fault) from None


def branch(b: Builder, condition: Var, then_body: Body, else_body: Body) -> list[Var]:
    """One body or the other. If one cannot run, every valid run takes the other."""
    flag = flag_of(condition.type)
    if isinstance(flag, int):
        return (then_body if flag else else_body)([])
    forms: list[list[int | None]] = []

    def traced(body: Body) -> list[Any]:
        results = opened(b, _attempt(body, []))
        forms.append(_lengths(results))
        if forms[0] != forms[-1]:
            raise Declined("the length of a sequence depends on the branch")
        return results

    try:
        return closed(b, b.cond(condition, lambda: traced(then_body), lambda: traced(else_body)))
    except _CannotRunError as error:
        takes_then = error.body is else_body
        b.require(flag is None or equal(flag, int(takes_then)), "the other branch cannot run")
        return (then_body if takes_then else else_body)([])


class Stacking(NamedTuple):
    """What is known of a value that leaves a loop once per trip.

    Attributes:
        row: Its type on one trip, with no dims unless each can be computed before the loop.
        sizes: For each axis, its size if that is a number; None if the rank is unknown.
        skipped: The dims that a loop with no trip gives it.
    """

    row: TensorType
    sizes: Sequence[int | None] | None
    skipped: Sequence[int]

    @classmethod
    def of(
        cls, row: TensorType, at_hand: TensorType, inferred: Sequence[int | None] | None
    ) -> "Stacking":
        """`inferred` is what onnxruntime surely knows of the row. It gives 0 for any other dim."""
        numbers = [dim if isinstance(dim, int) else None for dim in row.known_dims or ()]
        skipped = [size or 0 for size in (numbers if inferred is None else inferred)]
        if row.known_dims is None or len(skipped) != row.rank:
            return cls(at_hand, None, skipped)
        sizes = [
            size if size == other else None for size, other in zip(numbers, skipped, strict=True)
        ]
        return cls(at_hand, sizes, skipped)

    def start(self, b: Builder) -> tuple[Var, ...]:
        """The stack of no rows or, if their dims are not known yet, no elements and some dims."""
        if self.row.known_dims is not None:
            return (b.zeros((0, *self.row.dims), dtype=self.row.dtype),)
        return b.zeros(0, dtype=self.row.dtype), b.asarray(self.skipped, int64)

    def grown(self, b: Builder, stack: Sequence[Var], row: Var) -> tuple[Var, ...]:
        """The stack after one more trip."""
        if self.row.known_dims is not None:
            return (b.concat([stack[0], b.expand_dims(row)]),)
        return b.concat([stack[0], b.reshape(row, (-1,))]), b.shape_of(row)

    def finished(self, b: Builder, stack: Sequence[Var], trips: Var) -> Var:
        """The rows along a new first axis."""
        if self.row.known_dims is not None:
            return stack[0]
        elements, dims = stack
        if self.sizes is None:
            return b.reshape(elements, b.concat([b.expand_dims(trips), dims]))
        sizes = [dims[axis] if size is None else size for axis, size in enumerate(self.sizes)]
        return b.reshape(elements, b.stack([trips, *sizes]))


def loop(
    b: Builder,
    body: Body,
    limit: Var | None,
    condition: Var,
    initial: Sequence[Var],
    stackings: Sequence[Stacking],
) -> list[Var]:
    """ONNX's Loop as a while loop. If the body cannot run, no valid run enters it."""
    carried, traces = opened(b, initial), 0

    def proceeds(state: Any) -> Var:
        going: Var = state[1]
        return going if limit is None else going & (state[0] < limit)

    def trip(state: Any) -> Any:
        nonlocal traces
        traces += 1
        index, _, values, stacks = state
        arguments = [index, b.asarray(True), *closed(b, values)]
        going, *results = _attempt(body, arguments) if traces == 1 else body(arguments)
        values, rows = opened(b, results[: len(carried)]), results[len(carried) :]
        if _lengths(values) != _lengths(carried):
            raise Declined("the length of a sequence changes from trip to trip")
        stacks = [
            how.grown(b, stack, row)
            for how, stack, row in zip(stackings, stacks, rows, strict=False)
        ]
        return index + 1, b.reshape(going, ()), values, stacks

    state = b.asarray(0, int64), condition, carried, [how.start(b) for how in stackings]
    try:
        state = b.while_loop(proceeds, trip, state)
    except _CannotRunError as error:
        enters = flag_of(proceeds(state).type)
        if enters == 1:
            raise error.fault from None
        b.require(enters is None or equal(enters, 0), "the body cannot run")
    trips, _, carried, stacks = state
    pairs = zip(stackings, stacks, strict=True)
    return [*closed(b, carried), *[how.finished(b, stack, trips) for how, stack in pairs]]


def unrolled(
    b: Builder, body: Body, limit: Var | None, condition: Var, initial: Sequence[Var]
) -> list[Var]:
    """ONNX's Loop with one copy of the body for each trip. It declines unless they are known."""
    count = None if limit is None else b.ints(limit)[0]
    carried, rows = list(initial), list[list[Var]]()
    while (count is None or len(rows) < count) and b.constant_of(condition).item():
        if max(count or 0, len(rows) + 1) > _MAX_UNROLLED:
            raise Declined("there are too many trips to copy the body for each")
        condition, *results = body([b.asarray(len(rows), int64), b.asarray(True), *carried])
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    return [*carried, *map(b.stack, zip(*rows, strict=True))]
