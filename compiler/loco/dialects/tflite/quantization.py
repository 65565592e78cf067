"""How stored integers stand for real numbers."""

from typing import TypeAlias

import attrs

from loco import Value


@attrs.frozen
class Blocks:
    """Quantisation by blocks of `size` elements, with parameters in tensors of these indices."""

    size: int
    scales: int
    zero_points: int


@attrs.frozen(cache_hash=True)
class Quantization:
    """A stored `q` means `(q - zero_point) * scale`. Several of each run along `axis`.

    Attributes:
        min: With `max`, the range that calibration saw. A float tensor may have only these.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = 0
    min: tuple[float, ...] = ()
    max: tuple[float, ...] = ()
    blocks: Blocks | None = None


PerResult: TypeAlias = tuple[Quantization | None, ...]
"""A node's `quantization`: one entry for each result, or none at all if no result has any."""


def quantization_of(value: Value) -> Quantization | None:
    """A value's quantisation parameters, if it has any."""
    per_result: PerResult = getattr(value.node, "quantization", ())
    return per_result[value.index] if per_result else None
