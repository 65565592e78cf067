"""Layouts, and the names that they go by."""

from __future__ import annotations

import difflib
import functools
import operator
import re
from typing import Any, Protocol

import attrs

from loco.errors import Declined, FormatError
from loco.layout.tiling import Tiling, parse

# Names made of other letters must be declared, or every typo would be a layout.
_LETTERS = "NCDHWGOIM"
_SPELT = re.compile(rf"([{_LETTERS}]+)((?:[0-9]+[{_LETTERS}])*)")
_WITH_OPTIONS = re.compile(r"(\w+)\((?:CUBE=([0-9]{1,9}))?,?(?:GROUPS=([0-9]{1,9}))?\)")

_declared: dict[str, Layout] = {}


class Element(Protocol):
    """A loco, numpy or torch dtype."""

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes in an array."""


@attrs.frozen(repr=False, cache_hash=True)
class Layout:
    """How a tensor's elements are arranged. Get one from `Layout.of` or `Layout.declare`.

    It prints as a name that `Layout.of` reads back.

    Attributes:
        name: Its name, without options.
        description: Its definition, such as `NCHW -> (CHW)N16nc`.
        cube: The size of tiles that have no number, or None if that follows the dtype.
        groups: The number of groups of a convolution filter.
    """

    name: str
    description: str
    cube: int | None = None
    groups: int = 1

    @staticmethod
    def of(name: Layout | str, *, cube: int | None = None, groups: int = 1) -> Layout:
        """The layout with a declared name, or one spelt like `NHWC` or `OIHW16i16o`, in any case.

        Args:
            cube: Overrides the cube size, in a layout that has one.
            groups: Packs a filter of so many groups into block-diagonal matrices.

        Raises:
            FormatError: If there is no such layout, or an option does not suit it.
        """
        layout = name if isinstance(name, Layout) else _look_up(name)
        if cube is not None:
            cube = _positive(cube, "cube")
            if layout.uses_cube:
                layout = _with_cube(layout, cube)
        if _positive(groups, "groups") > 1:
            if not layout.takes_groups:
                raise FormatError(f"{layout} has no groups; a layout like FRACTAL_Z does")
            layout = attrs.evolve(layout, groups=int(groups))
        return layout

    @staticmethod
    def declare(name: str, description: str) -> Layout:
        """Define a layout, which its name stands for from then on.

        Raises:
            FormatError: If the description is malformed, or the name means something else.
        """
        if not (name.isascii() and name.isidentifier()):
            raise FormatError(f"{name!r} cannot name a layout: use letters, digits and _")
        layout = Layout(name, description)
        known = _find(name.upper()) or layout
        if known.steps != layout.steps:
            raise FormatError(f"{name} is already the layout {known.description}")
        return _declared.setdefault(name.upper(), known)

    def for_dtype(self, dtype: Element | None) -> Layout:
        """The layout with its cube size settled: 32 for one-byte elements, 16 for the others.

        Raises:
            Declined: If that takes the dtype, and it is None.
        """
        if self.cube is not None or not self.uses_cube:
            return self
        if dtype is None:
            raise Declined(f"the cube size of {self} follows the dtype, which is not known")
        return _with_cube(self, 32 if dtype.itemsize == 1 else 16)

    def is_like(self, other: Layout) -> bool:
        """Whether both arrange elements in one way. ND is like every layout that is not blocked."""
        if self.is_blocked or other.is_blocked:
            return (self.steps, self.groups) == (other.steps, other.groups)
        return self.is_batched or other.is_batched or self.axes == other.axes

    @functools.cached_property
    def steps(self) -> tuple[Tiling, ...]:
        """The parsed description, with the cube size filled in if that is settled."""
        return tuple(step.with_cube(self.cube or 0) for step in parse(self.description))

    @property
    def rank(self) -> int | None:
        """The number of stored dims, or None if it takes any rank."""
        return None if self.is_batched else len(self.steps[-1].dims)

    @property
    def axes(self) -> str:
        """The letters of its named axes, in the order of a plain shape."""
        return self.steps[0].axes

    @property
    def is_batched(self) -> bool:
        """Whether it takes any rank, and finds its axes by position, as FRACTAL_NZ does."""
        return self.steps[0].is_batched

    @functools.cached_property
    def is_blocked(self) -> bool:
        """Whether it tiles or merges axes, so that its dims are not the tensor's own."""
        first = self.steps[0]
        is_plain = all(len(dim) == 1 and dim[0].size is None for dim in first.dims)
        is_moved = first.axes != "".join(part.axis for part in first.parts)
        return not is_plain or is_moved or len(self.steps) > 1

    @functools.cached_property
    def uses_cube(self) -> bool:
        """Whether the size of some tile is the cube size."""
        return any(part.size == 0 for step in parse(self.description) for part in step.parts)

    @functools.cached_property
    def takes_groups(self) -> bool:
        """Whether it stores a filter as tiles of N by C, which groups can share."""
        [step, *more] = self.steps
        tiled = sorted(part.axis for part in step.parts if part.size is not None)
        is_open = not (more or step.is_batched or step.bounded)
        return is_open and tiled == ["C", "N"]

    def __repr__(self) -> str:
        options = [f"cube={self.cube}"] * (self.cube is not None)
        options += [f"groups={self.groups}"] * (self.groups > 1)
        return f"{self.name}({','.join(options)})" if options else self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.name, self.description, self.cube, self.groups)


@functools.lru_cache(256)  # a layout parses its description once
def _with_cube(layout: Layout, cube: int) -> Layout:
    return attrs.evolve(layout, cube=cube)


def _restore(name: str, description: str, cube: int | None, groups: int) -> Layout:
    return Layout.of(Layout.declare(name, description), cube=cube, groups=groups)


def _positive(value: Any, what: str) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise FormatError(f"{what} must be a positive integer, not {value!r}")
    return operator.index(value)


def _look_up(name: object) -> Layout:
    key = "".join(name.split()).upper() if isinstance(name, str) else ""
    if found := _find(key):
        return found
    if match := _WITH_OPTIONS.fullmatch(key):
        cube = int(match[2]) if match[2] else None
        return Layout.of(match[1], cube=cube, groups=int(match[3] or 1))
    close = difflib.get_close_matches(key, _declared, n=1)
    hint = f" Did you mean {_declared[close[0]]}?" if close else ""
    raise FormatError(
        f"{name!r} is an unknown layout.{hint} Use an order of the axes {_LETTERS}, with tiles as "
        f"in NCHW8c, or one of {', '.join(map(str, _declared.values()))}"
    )


def _find(key: str) -> Layout | None:
    return _declared.get(key) or _spelt(key)


@functools.lru_cache(256)
def _spelt(key: str) -> Layout | None:
    match = _SPELT.fullmatch(key)
    if not match or not set(re.findall("[A-Z]", match[2])) <= set(match[1]):
        return None
    name = match[1] + match[2].lower()
    try:
        parse(name)
    except FormatError:
        return None
    return Layout(name, name)


_declared["ND"] = Layout("ND", "...")  # not the two axes N and D that it spells
Layout.declare("NC1HWC0", "NCHWc")
Layout.declare("NDC1HWC0", "NCDHW -> NDCHWc")
Layout.declare("C1HWNCoC0", "NCHW -> CHWNc=c")
Layout.declare("FRACTAL_Z", "NCHW -> (CHW)N16nc")
Layout.declare("FRACTAL_Z_C04", "NCHW -> N(HW4c); NK -> KNnk")
Layout.declare("FRACTAL_Z_3D", "NCDHW -> (DCHW)N16nc")
Layout.declare("FRACTAL_Z_3D_TRANSPOSE", "NCDHW -> (DNHW)C16cn")
Layout.declare("FRACTAL_NZ", "...HW -> ...WH16hw")
Layout.declare("FRACTAL_ZZ", "...HWhw")
