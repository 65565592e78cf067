"""Quantisation, Fourier transforms and random numbers."""

from loco.dialects.canonical.builder.reductions import ReductionFunctions


class SignalFunctions(ReductionFunctions):
    """Quantisation, Fourier transforms and random numbers."""
