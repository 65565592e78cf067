"""Lowers ONNX ops to the canonical dialect."""

from loco.dialects.onnx.lowering.driver import LowerToCanonical

__all__ = ["LowerToCanonical"]
