"""Activations and norms."""

from loco.dialects.canonical.builder.reductions import ReductionFunctions


class LayerFunctions(ReductionFunctions):
    """Activations and norms."""
