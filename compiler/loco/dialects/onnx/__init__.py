"""ONNX as a dialect. It needs the `onnx` extra."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ONNX support needs the onnx extra: pip install 'loco-ir[onnx]'", name=error.name
    ) from error

from loco.dialects.onnx.inference import infer_shapes
from loco.dialects.onnx.ops import OnnxShapeInferenceRule
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp
from loco.dialects.onnx.reader import read_model

__all__ = ["ONNX", "OnnxNode", "OnnxOp", "OnnxShapeInferenceRule", "infer_shapes", "read_model"]
