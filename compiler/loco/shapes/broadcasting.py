"""numpy's broadcasting."""

from collections.abc import Sequence

from loco.errors import ShapeError
from loco.shapes.axes import Dims
from loco.symbolic import Claim, Dim, Reasoner, any_of, equal, maximum, minimum
from loco.symbolic.expr import Max


def broadcast(reasoner: Reasoner, first: Sequence[Dim], *others: Sequence[Dim]) -> Dims:
    """The shape to which all the shapes broadcast."""
    result = tuple(first)
    for dims in others:
        if not dims or dims == result:
            continue
        extra = len(dims) - len(result)
        pairs = zip((1,) * extra + result, (1,) * -extra + tuple(dims), strict=True)
        result = tuple(
            [
                a if b in (1, a) else b if a == 1 else _merge(reasoner, a, b, axis)
                for axis, (a, b) in enumerate(pairs)
            ]
        )
    return result


def broadcast_to(reasoner: Reasoner, dims: Sequence[Dim], target: Sequence[Dim]) -> Dims:
    """Require that `dims` broadcasts to `target` without changing it, and return `target`."""
    if len(dims) > len(target):
        raise ShapeError(f"rank {len(dims)} cannot broadcast to rank {len(target)}")
    for axis, dim in enumerate(dims, len(target) - len(dims)):
        if dim not in (1, target[axis]):
            fits = equal(dim, target[axis]) | equal(dim, 1)
            reasoner.require_of(fits, dim, target[axis], f"dims on axis {axis} do not broadcast")
    return tuple(target)


def _compatible(first: Dim, second: Dim) -> Claim:
    return any_of((equal(first, second), equal(first, 1), equal(second, 1)))


def _is_settled(reasoner: Reasoner, first: Dim, second: Dim) -> bool:
    """Whether these are earlier broadcasts of sizes that are already known to fit each other."""
    left, right = (dim.args if isinstance(dim, Max) else (dim,) for dim in (first, second))
    return len(left + right) > 2 and all(
        reasoner.proves(_compatible(a, b)) and reasoner.proves(minimum(a, b) >= 1)
        for a in left
        for b in right
    )


def _merge(reasoner: Reasoner, first: Dim, second: Dim, axis: int) -> Dim:
    if not _is_settled(reasoner, first, second):
        reason = f"dims on axis {axis} do not broadcast"
        reasoner.require_of(_compatible(first, second), first, second, reason)
    first, second = reasoner.simplify(first), reasoner.simplify(second)
    pairs = (first, second), (second, first)
    if first == second:
        return first
    for dim, other in pairs:
        if isinstance(dim, int):
            return other if dim == 1 else dim
    # A dim is the result unless it is 1 while the other is not.
    for dim, other in pairs:
        with reasoner.supposing(equal(dim, 1)) as possible:
            wins = not possible or reasoner.proves(equal(other, 1))
        if wins:
            return dim
    for dim, other in pairs:
        with reasoner.supposing(equal(dim, 0) & equal(other, 1)) as possible:
            pass
        if possible and not reasoner.assume(dim >= 1):
            return maximum(first, second) * minimum(first, second, 1)
    return maximum(first, second)
