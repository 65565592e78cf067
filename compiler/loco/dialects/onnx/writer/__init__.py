"""Writes a graph back into a `ModelProto`."""

from loco.dialects.onnx.writer.graphs import write_model

__all__ = ["write_model"]
