"""Moving an array from one layout to another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loco.errors import LocoError, ShapeError
from loco.layout.chunking import Array, Index, boxes
from loco.layout.copying import as_bits, copy
from loco.layout.formulas import Plan, plan_transfer, with_options
from loco.layout.layouts import Layout
from loco.layout.storage import Storage, storage_of
from loco.symbolic import Expr, Reasoner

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
    checked = plan_transfer(Reasoner(), array.shape, source, target, array.dtype, shape)
    if any(isinstance(dim, Expr) for dim in checked.plain):
        raise ShapeError(f"the dims of an array must be numbers, not {shape}")
    if array.dtype.hasobject:
        if source.is_blocked or target.is_blocked:
            raise LocoError("a blocked layout needs elements of a fixed size, not Python objects")
        return array.transpose(checked.order).copy()
    return _move(as_bits(array), checked).view(array.dtype)


def _move(array: Array, plan: Plan) -> Array:
    plain: Any = plan.plain
    dims: Any = plan.result
    # Fresh memory is zero for free, but clearing used memory takes a pass over it.
    is_sparse = 0 in plain or math.prod(dims) > 2 * math.prod(plain)
    result = np.zeros(dims, array.dtype) if is_sparse else np.empty(dims, array.dtype)
    if 0 in plain:
        return result
    reader = storage_of(array, plan.source, plain) if plan.source.is_blocked else None
    if plan.target.is_blocked:
        writer = storage_of(result, plan.target, [plain[axis] for axis in plan.order])
        if not is_sparse:
            writer.clear_padding()
        if reader:
            _repack(reader, writer, plan, array.dtype)
        else:
            _pack(array.transpose(plan.order), writer)
    elif reader:
        _unpack(reader, result.transpose(np.argsort(plan.order)))
    else:
        copy(result, array.transpose(plan.order))
    return result


def _pack(array: Array, writer: Storage) -> None:
    for index in _boxes(array.shape, array.itemsize, writer):
        writer.write(array[index], _origin(index))


def _unpack(reader: Storage, array: Array) -> None:
    for index in _boxes(array.shape, array.itemsize, reader):
        reader.read(array[index], _origin(index))


def _boxes(shape: Sequence[int], itemsize: int, storage: Storage) -> list[Index]:
    items = _SCRATCH_BYTES // itemsize if storage.needs_scratch else math.prod(shape)
    return boxes(shape, storage.grains, items)


def _repack(reader: Storage, writer: Storage, plan: Plan, dtype: np.dtype[Any]) -> None:
    """Go from one blocked layout to another by way of a small plain box at a time."""
    plain: Any = plan.plain
    grains = list(reader.grains)
    for axis, grain in zip(plan.order, writer.grains, strict=True):
        grains[axis] = math.lcm(grains[axis], grain)
    for index in boxes(plain, grains, _SCRATCH_BYTES // dtype.itemsize):
        box, origin = np.empty([span.stop - span.start for span in index], dtype), _origin(index)
        reader.read(box, origin)
        writer.write(box.transpose(plan.order), [origin[axis] for axis in plan.order])


def _origin(index: Index) -> list[int]:
    return [span.start for span in index]
