"""TFLite and Circle: a node class for each builtin op, their shape rule, and a reader.

The node classes are in `loco.dialects.tflite.ops`.
"""

from loco.dialects.tflite import ops
from loco.dialects.tflite.ops import TFLITE, Custom
from loco.dialects.tflite.quantization import Quantization, quantization_of
from loco.dialects.tflite.reader import read_model
from loco.dialects.tflite.rule import TFLiteShapeInferenceRule
from loco.dialects.tflite.tensors import TensorInfo, tensor_info

__all__ = [
    "TFLITE",
    "Custom",
    "Quantization",
    "TFLiteShapeInferenceRule",
    "TensorInfo",
    "ops",
    "quantization_of",
    "read_model",
    "tensor_info",
]
