"""The same elements under another shape."""

from collections.abc import Sequence

from loco.errors import ShapeError
from loco.shapes.axes import Dims, with_dim
from loco.shapes.joining import divide_evenly, non_negative
from loco.symbolic import Dim, Reasoner, any_of, equal, product


def reshape(
    reasoner: Reasoner,
    dims: Sequence[Dim] | None,
    target: Sequence[Dim],
    *,
    skips_zeros: bool = False,
) -> Dims:
    """Reshape to `target`, in which one -1 takes whatever is left. `dims` may be unknown.

    Args:
        skips_zeros: Beside an empty axis, -1 is no error: the empty axes of both are left out.
    """
    if target.count(-1) > 1:
        raise ShapeError(f"the target {list(target)} has more than one -1")
    result = tuple(target)
    if -1 not in result:
        result = _settle_signs(reasoner, result)
    given = non_negative(reasoner, [dim for dim in result if dim != -1])
    if dims is None:
        return tuple(reasoner.fresh() if dim == -1 else dim for dim in result)
    shared, left, right = _cancel(dims, given)
    count, known = product(left), product(right)
    if len(given) == len(result):
        if count != known:
            agree = any_of([equal(count, known), *[equal(dim, 0) for dim in shared]])
            reasoner.require_of(agree, product(dims), product(given), "element counts differ")
        return result
    if (
        skips_zeros
        and 0 in given
        and 0 in dims
        and all(isinstance(d, int) for d in (*dims, *given))
    ):
        count, known = (product([dim for dim in side if dim != 0]) for side in (dims, given))
        return with_dim(result, result.index(-1), divide_evenly(reasoner, count, known))
    is_clear = skips_zeros and all(reasoner.proves(dim >= 1) for dim in (*left, *right))
    if skips_zeros and not is_clear and not all(reasoner.assume(dim >= 1) for dim in given):
        return with_dim(result, result.index(-1), reasoner.fresh())
    for dim in () if is_clear else given:
        if not reasoner.proves(dim >= 1):
            reasoner.require(dim >= 1, "-1 has no meaning beside an empty axis")
    if not reasoner.proves(divides := equal(count % known, 0)):
        reasoner.require(divides, f"{product(dims)} elements do not fill {list(target)}")
    return with_dim(result, result.index(-1), count // known)


def _settle_signs(reasoner: Reasoner, target: Dims) -> Dims:
    """Deal with symbolic entries that may turn out to be -1."""
    unsure = [axis for axis, dim in enumerate(target) if reasoner.decide(dim >= 0) is None]
    unsure = [axis for axis in unsure if not reasoner.assume(target[axis] >= 0)]
    others = [dim for axis, dim in enumerate(target) if axis not in unsure]
    if len(unsure) == 1 and all(reasoner.proves(dim >= 1) for dim in others):
        return with_dim(target, unsure[0], -1)  # a size there can only be what -1 would give
    return tuple(reasoner.fresh() if axis in unsure else dim for axis, dim in enumerate(target))


def _cancel(first: Sequence[Dim], second: Sequence[Dim]) -> tuple[list[Dim], list[Dim], list[Dim]]:
    """The dims that both have, and the rest of each."""
    shared, left, right = [], [], list(second)
    for dim in first:
        if dim in right:
            right.remove(dim)
            shared.append(dim)
        else:
            left.append(dim)
    return shared, left, right


def flatten(dims: Sequence[Dim], axis: int) -> Dims:
    """A matrix whose rows are the axes before `axis`."""
    if not -len(dims) <= axis <= len(dims):
        raise ShapeError(f"axis {axis} is out of range for rank {len(dims)}")
    return product(dims[:axis]), product(dims[axis:])
