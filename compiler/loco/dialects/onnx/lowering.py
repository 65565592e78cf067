"""Lowers ONNX ops to the canonical dialect."""

from loco.passes import Lower


class LowerToCanonical(Lower):
    """Replaces ONNX ops by canonical ones, in regions too. One that has no expansion stays."""
