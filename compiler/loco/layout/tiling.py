"""The language that describes a layout, and the shape formula that follows from it."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence

import attrs

from loco.errors import FormatError, ShapeError
from loco.symbolic import Dim, ceil_div, product

_PART = r"(?:[A-Z]|=?(?:[1-9][0-9]{0,8})?[a-z])"
_DIM = rf"(?:{_PART}|\({_PART}+\))"
_STEP = re.compile(rf"(?:(?P<axes>(?:\.\.\.)?[A-Z]*)->)?(?P<dots>\.\.\.)?(?P<dims>{_DIM}*)")


def permutation(source: Sequence[str], target: Sequence[str]) -> tuple[int, ...]:
    """The argument of `numpy.transpose` that reorders axes from `source` to `target`.

    Axes are letters, as in `permutation("NCHW", "NHWC") == (0, 2, 3, 1)`, or lists of names.

    Raises:
        ShapeError: Unless both name the same axes, once each.
    """
    if sorted(source) != sorted(target) or len(set(source)) != len(source):
        raise ShapeError(f"{source} and {target} must name the same axes, once each")
    return tuple(map(source.index, target))


@attrs.frozen
class Part:
    """One digit of the index along an axis.

    Attributes:
        size: How many values the digit takes. None for the highest digit, which counts tiles,
            and 0 for the cube size.
        is_echo: Whether it repeats the part before it, so that data lies on their diagonal.
    """

    axis: str
    size: int | None
    is_echo: bool = False


@attrs.frozen
class Tiling:
    """Splits axes into parts, reorders the parts and merges neighbours.

    Attributes:
        axes: The letters of the plain axes, in order.
        dims: The parts that each stored dim merges.
        is_batched: Whether any number of unnamed axes come first.
    """

    axes: str
    dims: tuple[tuple[Part, ...], ...]
    is_batched: bool

    @functools.cached_property
    def parts(self) -> list[Part]:
        """Every part, in the order of storage."""
        return [part for dim in self.dims for part in dim]

    def with_cube(self, cube: int) -> Tiling:
        """The same tiling, with a number wherever it says cube size."""
        dims = tuple(
            tuple(attrs.evolve(part, size=cube) if part.size == 0 else part for part in dim)
            for dim in self.dims
        )
        return Tiling(self.axes, dims, self.is_batched)

    @functools.cached_property
    def tiles(self) -> dict[str, int]:
        """The size that each axis is padded to a multiple of."""
        parts = [part for part in self.parts if not part.is_echo]
        return {a: math.prod(p.size or 1 for p in parts if p.axis == a) for a in self.axes}

    @functools.cached_property
    def bounded(self) -> list[str]:
        """The axes that must fit in one tile, because no part counts their tiles."""
        return [axis for axis in self.axes if Part(axis, None) not in self.parts]

    def split(self, plain: Sequence[Dim]) -> tuple[tuple[Dim, ...], dict[str, Dim]]:
        """The leading dims, and the size of each named axis. Missing axes have size 1."""
        padded = (*[1] * (len(self.axes) - len(plain)), *plain)
        leading = len(padded) - len(self.axes)
        return padded[:leading], dict(zip(self.axes, padded[leading:], strict=True))

    def extent(self, part: Part, sizes: Mapping[str, Dim]) -> Dim:
        """How many values a part takes."""
        return part.size or ceil_div(sizes[part.axis], self.tiles[part.axis])

    def shape(self, plain: Sequence[Dim]) -> tuple[Dim, ...]:
        """The stored dims of a tensor with these plain dims."""
        leading, sizes = self.split(plain)
        return (*leading, *[product(self.extent(p, sizes) for p in dim) for dim in self.dims])


def parse(description: str) -> tuple[Tiling, ...]:
    """The steps of a description. Each works on the stored dims of the one before."""
    try:
        steps = [_parse_step(text) for text in "".join(description.split()).split(";")]
        if len(steps) > 2:
            raise FormatError("it has more than two steps")
        first, last = steps[0], steps[-1]
        if len(steps) == 2 and (first.is_batched or last.is_batched):
            raise FormatError("a layout of two steps must name all of its axes")
        if len(steps) == 2 and len(first.dims) != len(last.axes):
            raise FormatError(f"the second step must name the {len(first.dims)} dims of the first")
    except FormatError as error:
        raise FormatError(f"{description!r} does not describe a layout: {error}") from None
    return tuple(steps)


def _parse_step(text: str) -> Tiling:
    match = _STEP.fullmatch(text)
    if not match or not (match["dots"] or match["dims"]):
        raise FormatError("write axes as capitals and tiles as in 8c, such as NCHW -> N(HW)C8c")
    dims = tuple(
        tuple(map(_parse_part, re.findall(_PART, dim))) for dim in re.findall(_DIM, match["dims"])
    )
    parts = [part for dim in dims for part in dim]
    used = "".join(dict.fromkeys(part.axis for part in parts))
    tiling = Tiling((match["axes"] or used).lstrip("."), dims, bool(match["dots"]))
    if sorted(tiling.axes) != sorted(used) or (
        match["axes"] and match["axes"].startswith(".") != tiling.is_batched
    ):
        raise FormatError("the two sides of -> must have the same axes")
    for position, part in enumerate(parts):
        if part.size is None and part in parts[:position]:
            raise FormatError(f"{part.axis} appears twice")
        if part.is_echo and parts[:position][-1:] != [Part(part.axis, part.size)]:
            raise FormatError("= must join two equal tiles, as in c=c")
    return tiling


def _parse_part(text: str) -> Part:
    size = None if text.isupper() else int(text[:-1].lstrip("=") or 0)
    return Part(text[-1].upper(), size, text.startswith("="))
