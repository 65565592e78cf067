"""The `com.microsoft` ops."""

from loco import ShapeInferenceRule
from loco.dialects.onnx.microsoft.attention import AttentionRules
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.microsoft.fused import FusedRules
from loco.dialects.onnx.microsoft.quantized import QuantizedRules


class MicrosoftShapeInferenceRule(AttentionRules, FusedRules, QuantizedRules):
    """The rules for `com.microsoft` ops. Those that subclass a standard op may use its rule."""


MICROSOFT.provide(ShapeInferenceRule, MicrosoftShapeInferenceRule())

__all__ = ["MICROSOFT", "MicrosoftShapeInferenceRule"]
