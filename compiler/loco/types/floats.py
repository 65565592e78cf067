"""A float that was computed from sizes."""

import attrs

from loco.symbolic import Dim


@attrs.frozen(repr=False)
class FloatSize:
    """The float nearest to `numerator / denominator`, while every peak fits the significand.

    Attributes:
        bits: The width of the significand: 24 for float32.
        peaks: Integers that the computation passed through.
        roundings: Which of "floor" and "ceil" still equal those of the exact fraction, or None
            if the float is the fraction itself.
    """

    numerator: Dim
    denominator: int
    bits: int
    peaks: tuple[Dim, ...]
    roundings: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        scale = f"/{self.denominator}" if self.denominator != 1 else ""
        return f"float({self.numerator}){scale}"
