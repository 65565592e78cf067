"""Attention, rotary embedding and recurrent layers."""

from loco.dialects.canonical.builder.reductions import ReductionFunctions


class AttentionFunctions(ReductionFunctions):
    """Attention, rotary embedding and recurrent layers."""
