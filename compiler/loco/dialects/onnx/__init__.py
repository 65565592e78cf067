"""ONNX as a dialect. It needs the `onnx` extra.

The node classes are in `loco.dialects.onnx.ops` and `loco.dialects.onnx.microsoft`.
"""

import importlib
from typing import TYPE_CHECKING, Any

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ONNX support needs the onnx extra: pip install 'loco-ir[onnx]'", name=error.name
    ) from error

from loco.dialects.onnx import microsoft, ops
from loco.dialects.onnx.inference import infer_shapes
from loco.dialects.onnx.microsoft import MicrosoftShapeInferenceRule
from loco.dialects.onnx.model_files import load_model, save_model
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp
from loco.dialects.onnx.reader import read_model
from loco.dialects.onnx.rule import OnnxShapeInferenceRule

if TYPE_CHECKING:
    from loco.dialects.onnx.simplifier import simplify
    from loco.dialects.onnx.writer import write_model

_LAZY = {"simplify": "simplifier", "write_model": "writer"}  # inference has no need of them

__all__ = [
    "ONNX",
    "MicrosoftShapeInferenceRule",
    "OnnxNode",
    "OnnxOp",
    "OnnxShapeInferenceRule",
    "infer_shapes",
    "load_model",
    "microsoft",
    "ops",
    "read_model",
    "save_model",
    "simplify",
    "write_model",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
