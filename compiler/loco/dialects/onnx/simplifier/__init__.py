"""Shrinks ONNX models with what inference proves."""

from loco.dialects.onnx.simplifier.pipeline import simplify, simplify_graph

__all__ = ["simplify", "simplify_graph"]
