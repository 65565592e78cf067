"""Convolution, pooling and resizing."""

from loco.dialects.canonical.builder.reductions import ReductionFunctions


class WindowFunctions(ReductionFunctions):
    """Convolution, pooling and resizing."""
