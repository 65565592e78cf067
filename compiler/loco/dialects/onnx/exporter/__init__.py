"""Writes a graph as an ONNX model, through the canonical dialect."""

import importlib
import pkgutil

from loco.dialects.onnx.exporter.model import export

for _module in pkgutil.iter_modules(__path__):  # each registers the ops that it writes
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["export"]
