"""The shapes on the two sides of a transfer, for numbers and for symbolic dims."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import attrs

from loco.errors import Declined, FormatError, ShapeError
from loco.layout.layouts import Element, Layout
from loco.layout.limits import check_shape
from loco.layout.tiling import permutation
from loco.symbolic import Dim, Expr, Reasoner, ceil_div

Dims: TypeAlias = tuple[Dim, ...]


@attrs.frozen
class Plan:
    """A transfer that has passed every check.

    Attributes:
        source: With its cube size settled, like `target`.
        plain: The tensor's own dims, in the order of the source's axes.
        order: The transposition from that order to the order of the target's axes.
        result: The stored dims of the target.
    """

    source: Layout
    target: Layout
    plain: Dims
    order: tuple[int, ...]
    result: Dims


def transfer_shape(
    dims: Sequence[Dim],
    source: Layout | str,
    target: Layout | str,
    *,
    dtype: Element | None = None,
    shape: Sequence[Dim] | None = None,
    groups: int = 1,
    cube: int | None = None,
    reasoner: Reasoner | None = None,
) -> Dims:
    """The shape that `transfer` gives for an array of these dims, which may be symbolic.

    Args:
        dtype: Sets the cube size, unless `cube` does.
        reasoner: Is told what symbolic dims must satisfy. In a rule, pass the context.

    Raises:
        Declined: If the answer needs the dtype, or the channels of a grouped filter as numbers.
    """
    source, target = with_options(source, target, groups, cube)
    return plan_transfer(reasoner or Reasoner(), dims, source, target, dtype, shape).result


def with_options(
    source: Layout | str, target: Layout | str, groups: int, cube: int | None
) -> tuple[Layout, Layout]:
    """Both layouts, each with the options that apply to it."""
    first, second = Layout.of(source, cube=cube), Layout.of(target, cube=cube)
    if first.takes_groups:
        first = Layout.of(first, groups=groups)
    if second.takes_groups or not first.takes_groups:
        second = Layout.of(second, groups=groups)
    return first, second


def plan_transfer(
    reasoner: Reasoner,
    dims: Sequence[Dim],
    source: Layout,
    target: Layout,
    dtype: Element | None,
    shape: Sequence[Dim] | None,
) -> Plan:
    """Check a transfer and work out its shapes, for a pass that reasons about transfers."""
    _check_axes(source, target)
    dims, wanted = _checked(dims), None if shape is None else _checked(shape)
    if not source.is_blocked:
        plain = dims
    elif wanted is None:
        raise ShapeError(f"unpacking {source} needs the plain shape, which its padding hides")
    else:
        plain = wanted
    for layout in source, target:
        _check_rank(layout, plain)
    order = tuple(range(len(plain)))
    if not (source.is_batched or target.is_batched):
        order = permutation(source.axes, target.axes)
        if source.is_blocked and not target.is_blocked:
            plain = tuple(plain[axis] for axis in permutation(target.axes, source.axes))
    source, target = source.for_dtype(dtype), target.for_dtype(dtype)
    result = _stored(reasoner, target, tuple(plain[axis] for axis in order))
    if source.is_blocked:
        expected = _stored(reasoner, source, plain)
        fault = f"the shape {list(wanted or ())} is {list(expected)} in {source}, not {list(dims)}"
        _require_same(reasoner, expected, dims, fault)
    elif wanted is not None:
        fault = f"{source} {list(dims)} is {list(result)} in {target}, not {list(wanted)}"
        is_plain_shape = target.is_blocked and len(wanted) == len(dims) and wanted != result
        _require_same(reasoner, dims if is_plain_shape else result, wanted, fault)
    check_shape(result)
    return Plan(source, target, plain, order, result)


def check_stored(layout: Layout, dims: Sequence[int], dtype: Element) -> None:
    """Refuse dims that no tensor has in this layout."""
    step = layout.for_dtype(dtype).steps[-1]
    spare = len(dims) - len(step.dims)
    if spare < 0 or (spare and not step.is_batched):
        raise ShapeError(f"{layout} stores {len(step.dims)} dims, but the shape is {list(dims)}")
    for size, parts in zip(dims[spare:], step.dims, strict=True):
        tile = math.prod(part.size or 1 for part in parts)
        is_fixed = all(part.size for part in parts) and layout.groups == 1
        if size % tile or (is_fixed and size != tile):
            raise ShapeError(f"{list(dims)} is not {layout}: {size} does not fit tiles of {tile}")


def share_matrices(layout: Layout, plain: Sequence[Dim]) -> tuple[int, Dims]:
    """How many groups share a block-diagonal matrix, and the plain dims of one such matrix."""
    [step] = layout.steps
    _, sizes = step.split(plain)
    filters, channels = sizes["N"], sizes["C"]
    if isinstance(filters, Expr) or isinstance(channels, Expr):
        raise Declined("a grouped layout has a formula only where N and C are numbers")
    if filters % layout.groups:
        raise ShapeError(f"{filters} filters do not divide into {layout.groups} groups")
    block = {"N": filters // layout.groups, "C": channels}
    # The fewest blocks that end on the edge of a tile, along both axes.
    filling = [step.tiles[axis] // math.gcd(step.tiles[axis], block[axis]) for axis in block]
    sharing = min(layout.groups, math.lcm(*filling))
    return sharing, tuple(sharing * block[a] if a in block else sizes[a] for a in step.axes)


def _stored(reasoner: Reasoner, layout: Layout, dims: Dims) -> Dims:
    if not layout.is_blocked:
        return dims
    matrices: Dim = 1
    if layout.groups > 1:
        sharing, dims = share_matrices(layout, dims)
        matrices = ceil_div(layout.groups, sharing)
    for step in layout.steps:
        for axis in step.bounded:
            size, most = step.split(dims)[1][axis], step.tiles[axis]
            reasoner.require(size <= most, f"{layout} holds {axis} up to {most}, not {size}")
        dims = step.shape(dims)
    return (dims[0] * matrices, *dims[1:])


def _checked(dims: Sequence[Dim]) -> Dims:
    if not hasattr(dims, "__len__"):
        raise FormatError(f"a shape is a sequence of dims, not {dims!r}")
    check_shape(dims)
    return tuple(dim if isinstance(dim, Expr) else int(dim) for dim in dims)


def _check_axes(source: Layout, target: Layout) -> None:
    if source.is_batched == target.is_batched:
        if not source.is_batched and sorted(source.axes) != sorted(target.axes):
            raise ShapeError(f"{source} has the axes {source.axes}, but {target} has {target.axes}")
        return
    unnamed, named = (source, target) if source.is_batched else (target, source)
    if named.is_blocked:
        raise ShapeError(
            f"{named} needs axes with names, and {unnamed} has only positions: "
            f"go by way of a layout such as {named.axes}"
        )


def _check_rank(layout: Layout, plain: Dims) -> None:
    if not plain or not (layout.is_batched or len(plain) == len(layout.axes)):
        rank = "1 or more" if layout.is_batched else len(layout.axes)
        raise ShapeError(f"{layout} needs a tensor of rank {rank}, not the shape {list(plain)}")


def _require_same(reasoner: Reasoner, expected: Dims, dims: Dims, fault: str) -> None:
    if len(expected) != len(dims):
        raise ShapeError(fault)
    for first, second in zip(expected, dims, strict=True):
        reasoner.unify(first, second, f"{fault}; dims")
