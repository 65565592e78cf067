"""Writes a canonical graph as an ONNX model."""
