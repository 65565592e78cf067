"""Shapes given by a range for each dim, in GraphEngine's conventions."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import attrs

from loco.errors import FormatError, ShapeError
from loco.symbolic import Condition, Dim, Facts, Symbol, identifier
from loco.symbolic.naming import as_integer

Range: TypeAlias = tuple[int, int | None]
"""The least and greatest size, inclusive. None is no upper bound."""

_UNKNOWN_DIM, _UNKNOWN_RANK, _UNBOUNDED = -1, -2, -1
_NUMBER = "(-?[0-9]{1,19})"
_ITEM = re.compile(
    rf"\s*(?:\{{\s*{_NUMBER}\s*,\s*{_NUMBER}\s*\}}|{_NUMBER}(?:\s*~\s*{_NUMBER})?)\s*"
)


def dim_range(dim: Dim, conditions: Iterable[Condition] = ()) -> Range:
    """Bounds that a size never leaves while the conditions hold. They need not be reached."""
    return _range_of(dim, _facts(conditions))


@attrs.frozen(repr=False)
class ShapeRange:
    """A range for each dim, or None for any rank. It prints as `[{1,-1},{3,3}]` or `[-2]`."""

    ranges: tuple[Range, ...] | None

    def __attrs_post_init__(self) -> None:
        for low, high in self.ranges or ():
            if low < 0 or (high is not None and high < low):
                raise ShapeError(f"no size lies in the range {_text((low, high))}")

    @staticmethod
    def of(shape: Sequence[int], ranges: Sequence[Sequence[int | None]] = ()) -> ShapeRange:
        """Read a shape in which -1 is an unknown dim and `[-2]` an unknown rank.

        Args:
            ranges: A (low, high) for each dim, where a high of -1 or None is unbounded.
                Without them an unknown dim is `{1,-1}`, which leaves out empty tensors.
        """
        sizes = list(map(as_integer, shape))
        if sizes == [_UNKNOWN_RANK]:
            return ShapeRange(None)
        given = ShapeRange(tuple(map(_pair, ranges) if len(ranges) else map(_single, sizes)))
        if not given.admits(sizes):
            raise ShapeError(f"the shape {sizes} does not lie in the ranges {given}")
        pairs = zip(sizes, given.ranges or (), strict=True)
        return ShapeRange(tuple(r if n == _UNKNOWN_DIM else (n, n) for n, r in pairs))

    @staticmethod
    def parse(text: str) -> ShapeRange:
        """Read what `str` prints, or option text such as `[1~8,3,-1]`, where -1 is `{1,-1}`."""
        body = text.strip()
        body = (body[1:-1] if body[:1] + body[-1:] in ("[]", "()") else body).strip()
        if body == str(_UNKNOWN_RANK):
            return ShapeRange(None)
        ranges = []
        for item in re.split(r",(?![^{]*\})", body.removesuffix(",")) if body else ():
            if not (match := _ITEM.fullmatch(item)):
                raise FormatError(f"{item.strip()!r} in {text!r} is not 3, -1, 1~8 or {{1,8}}")
            numbers = [int(number) for number in match.groups() if number]
            ranges.append(_pair(numbers) if len(numbers) == 2 else _single(numbers[0]))
        return ShapeRange(tuple(ranges))

    @staticmethod
    def from_dims(dims: Sequence[Dim] | None, conditions: Iterable[Condition] = ()) -> ShapeRange:
        """The `dim_range` of each dim. None is an unknown rank."""
        facts = _facts(conditions)
        return ShapeRange(None if dims is None else tuple(_range_of(dim, facts) for dim in dims))

    def to_dims(self, name: str) -> tuple[tuple[Dim, ...] | None, list[Condition]]:
        """Dims for `Graph.input`, called `NAME_dimAXIS`, and their bounds for `Graph.declare`."""
        if self.ranges is None:
            return None, []
        dims: list[Dim] = []
        claims = []
        for axis, (low, high) in enumerate(self.ranges):
            dims.append(low if low == high else Symbol(identifier(f"{name}_dim{axis}")))
            claims += [dims[-1] >= low, high is None or dims[-1] <= high]
        return tuple(dims), [claim for claim in claims if isinstance(claim, Condition)]

    @property
    def shape(self) -> tuple[int, ...]:
        """The dims with -1 for each that varies, or `(-2,)` for an unknown rank."""
        if self.ranges is None:
            return (_UNKNOWN_RANK,)
        return tuple(low if low == high else _UNKNOWN_DIM for low, high in self.ranges)

    def admits(self, shape: Sequence[int]) -> bool:
        """Whether a shape may lie in the ranges. Its -1 dims, and `[-2]`, always may."""
        if self.ranges is None or list(shape) == [_UNKNOWN_RANK]:
            return True
        return len(shape) == len(self.ranges) and all(
            size == _UNKNOWN_DIM or (low <= size and (high is None or size <= high))
            for size, (low, high) in zip(shape, self.ranges, strict=True)
        )

    def __repr__(self) -> str:
        items = [str(_UNKNOWN_RANK)] if self.ranges is None else map(_text, self.ranges)
        return f"[{','.join(items)}]"


def _single(size: int) -> Range:
    return (1, None) if size == _UNKNOWN_DIM else (size, size)


def _pair(ends: Sequence[int | None]) -> Range:
    if len(ends) != 2 or ends[0] is None:
        raise FormatError(f"a range is a low and a high, not {ends}")
    low, high = ends[0], ends[1]
    return operator.index(low), None if high is None or high == _UNBOUNDED else operator.index(high)


def _text(ends: Range) -> str:
    return f"{{{ends[0]},{_UNBOUNDED if ends[1] is None else ends[1]}}}"


def _facts(conditions: Iterable[Condition]) -> Facts:
    facts = Facts()
    for condition in conditions:
        if not facts.learn(condition):
            raise ShapeError(f"{condition} contradicts the conditions before it")
    return facts


def _range_of(dim: Dim, facts: Facts) -> Range:
    low, high = facts.bounds(dim)
    if high is not None and high < 0:
        raise ShapeError(f"a dim cannot be negative: {dim}")
    return max(low or 0, 0), high
