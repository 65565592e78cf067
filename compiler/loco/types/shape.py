"""Shapes, and the domains that give their axes a meaning."""

import enum

import attrs

from loco.errors import ShapeError
from loco.symbolic import Dim


class Domain(enum.Enum):
    """What a value's axes mean. Only `TENSOR` has axes without names, and any rank."""

    TENSOR = "tensor"
    FEATURE = "feature"
    FILTER = "filter"
    DEPTHWISE_FILTER = "depthwise_filter"
    BIAS = "bias"
    MATRIX = "matrix"

    __hash__ = object.__hash__  # Enum's own is written in Python, and types hash often

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, in the order of `Shape.dims`."""
        return _AXES.get(self, ())


_AXES = {
    Domain.FEATURE: ("count", "depth", "height", "width"),
    Domain.FILTER: ("count", "depth", "height", "width"),
    Domain.DEPTHWISE_FILTER: ("depth", "multiplier", "height", "width"),
    Domain.BIAS: ("length",),
    Domain.MATRIX: ("height", "width"),
}


@attrs.frozen(repr=False)
class Shape:
    """Dims in a domain. Index it by position, or by the name of an axis: `shape["depth"]`."""

    dims: tuple[Dim, ...]
    domain: Domain = Domain.TENSOR

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.dims)

    def __getitem__(self, axis: int | str) -> Dim:
        if isinstance(axis, int):
            return self.dims[axis]
        if axis not in self.domain.axes:
            raise ShapeError(f"a {self.domain.value} has no axis called {axis!r}")
        return self.dims[self.domain.axes.index(axis)]

    def __repr__(self) -> str:
        prefix = "" if self.domain is Domain.TENSOR else self.domain.value
        return f"{prefix}[{', '.join(map(str, self.dims))}]"
