"""numpy's broadcasting."""

import itertools
from collections.abc import Sequence

from loco.errors import ShapeError
from loco.shapes.axes import Dims
from loco.symbolic import Claim, Dim, Expr, Reasoner, any_of, equal, maximum, minimum
from loco.symbolic.expr import Max

MAX_SOURCES = 6  # each pair of them needs a condition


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


def _sources(reasoner: Reasoner, dim: Dim) -> Dims:
    """The sizes that `dim` is the broadcast of, so that broadcasting again nests nothing."""
    factors = next(iter(dim.terms)) if isinstance(dim, Expr) else ()
    if not factors or not isinstance(factors[0], Max):
        return (dim,)
    sizes = factors[0].args
    is_broadcast = dim == _largest_unless_empty(reasoner, sizes) and all(
        reasoner.proves(_compatible(a, b)) for a, b in itertools.combinations(sizes, 2)
    )
    return sizes if is_broadcast else (dim,)


def _largest_unless_empty(reasoner: Reasoner, sizes: Sequence[Dim]) -> Dim:
    return reasoner.simplify(maximum(*sizes) * minimum(*sizes, 1))


def _merge(reasoner: Reasoner, first: Dim, second: Dim, axis: int) -> Dim:
    """Many shapes share a pair of dims. An answer serves again if it has changed nothing."""
    cache, key, minted = reasoner.facts.cache, (_merge, first, second), len(reasoner.minted)
    merged: Dim | None = cache.get(key)
    if merged is None:
        merged = _merged(reasoner, first, second, axis)
        if cache is reasoner.facts.cache and minted == len(reasoner.minted):
            cache[key] = merged
    return merged


def _merged(reasoner: Reasoner, first: Dim, second: Dim, axis: int) -> Dim:
    left, right = _sources(reasoner, first), _sources(reasoner, second)
    if len({*left, *right}) > MAX_SOURCES:
        return reasoner.fresh()
    for a, b in itertools.product(left, right):
        reason = f"dims on axis {axis} do not broadcast"
        reasoner.require_of(_compatible(a, b), first, second, reason)
    sizes = list(dict.fromkeys(map(reasoner.simplify, left + right)))
    for size in sizes:
        if isinstance(size, int) and size != 1:
            return size
    # A size has no say if some other one is 1 only when it is 1 too.
    for size in sizes[::-1]:
        if size == 1 or any(_yields_to(reasoner, size, other) for other in sizes if other != size):
            sizes = [other for other in sizes if other != size] or sizes
    if len(sizes) == 1:
        return sizes[0]
    for size in sizes:
        reasoner.assume(size >= 1)
    return _largest_unless_empty(reasoner, sizes)


def _yields_to(reasoner: Reasoner, size: Dim, other: Dim) -> bool:
    with reasoner.supposing(equal(other, 1)) as possible:
        return not possible or reasoner.proves(equal(size, 1))
