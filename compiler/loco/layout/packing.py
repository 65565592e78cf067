"""Moving an array from one layout to another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loco.errors import LocoError
from loco.layout.copying import Array, as_bits, boxes, copy
from loco.layout.formulas import Plan, plan, with_options
from loco.layout.layouts import Layout
from loco.layout.storage import storage_of
from loco.symbolic import Reasoner

_SCRATCH_BYTES = 1 << 20


def transfer(
    array: ArrayLike,
    source: Layout | str,
    target: Layout | str,
    *,
    shape: Sequence[int] | None = None,
    groups: int = 1,
    cube: int | None = None,
) -> Array:
    """A new contiguous array that holds the tensor in another layout. Padding is zero bits.

    Args:
        shape: The plain shape, which unpacking needs. Its axes are in the target's order, or in
            the order of `source.axes` if the target is blocked too.
        groups: The number of groups of a filter in a layout such as FRACTAL_Z.
        cube: The cube size. By default it is 32 for one-byte dtypes and 16 for the others.

    Raises:
        LocoError: Before anything is allocated, if a layout is unknown, a shape does not fit
            or there are more than 2**40 items.
    """
    source, target = with_options(source, target, groups, cube)
    try:
        array = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise LocoError(f"numpy cannot read this data; try loco.Tensor(data): {error}") from None
    checked = plan(Reasoner(), array.shape, source, target, array.dtype, shape)
    if array.dtype.hasobject:
        if source.is_blocked or target.is_blocked:
            raise LocoError("a blocked layout needs elements of a fixed size, not Python objects")
        return array.transpose(checked.order).copy()
    dims: Any = checked.result
    is_padded = math.prod(dims) != math.prod(checked.plain)  # type: ignore[arg-type]
    result = np.zeros(dims, array.dtype) if is_padded else np.empty(dims, array.dtype)
    if 0 not in checked.plain:
        _move(as_bits(array), as_bits(result), checked)
    return result


def _move(array: Array, result: Array, plan: Plan) -> None:
    plain: Any = plan.plain
    order, back = plan.order, np.argsort(plan.order)
    reader = storage_of(array, plan.source, plain) if plan.source.is_blocked else None
    writer = None
    if plan.target.is_blocked:
        writer = storage_of(result, plan.target, [plain[axis] for axis in order])
    grains = list(plain)
    sides = [(side, axes) for side, axes in [(reader, range(len(plain))), (writer, back)] if side]
    if len(sides) == 2 or any(side.needs_scratch for side, _ in sides):
        grains = [
            math.lcm(*[side.grains[axes[a]] for side, axes in sides]) for a in range(len(plain))
        ]
    for index in boxes(plain, grains, _SCRATCH_BYTES // array.itemsize):
        origin = [span.start for span in index]
        if reader is None:
            box = array[index]
        else:
            sizes = [span.stop - span.start for span in index]
            box = np.empty(sizes, array.dtype) if writer else result.transpose(back)[index]
            reader.read(box, origin)
        if writer:
            writer.write(box.transpose(order), [origin[axis] for axis in order])
        elif reader is None:
            copy(result, box.transpose(order))
