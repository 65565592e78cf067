"""The `com.microsoft` ops."""

from loco import ShapeInferenceRule
from loco.dialects.onnx.microsoft import nchwc
from loco.dialects.onnx.microsoft.attention import (
    Attention,
    AttentionRules,
    GroupQueryAttention,
    MultiHeadAttention,
    QAttention,
    RotaryEmbedding,
)
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.microsoft.fused import (
    BiasAdd,
    BiasGelu,
    BiasSoftmax,
    BiasSplitGelu,
    FastGelu,
    FusedConv,
    FusedGemm,
    FusedMatMul,
    FusedRules,
    Gelu,
    GemmFastGelu,
    NhwcConv,
    NhwcFusedConv,
    NhwcMaxPool,
    QuickGelu,
)
from loco.dialects.onnx.microsoft.fused_norms import (
    EmbedLayerNormalization,
    GroupNorm,
    QEmbedLayerNormalization,
    SkipGroupNorm,
    SkipLayerNormalization,
    SkipSimplifiedLayerNormalization,
)
from loco.dialects.onnx.microsoft.packed import GatherBlockQuantized, MatMulBnb4, MatMulNBits
from loco.dialects.onnx.microsoft.quantized import (
    DequantizeLinear,
    DynamicQuantizeLSTM,
    DynamicQuantizeMatMul,
    MatMulIntegerToFloat,
    QGemm,
    QLinearAdd,
    QLinearAveragePool,
    QLinearConcat,
    QLinearConv,
    QLinearGlobalAveragePool,
    QLinearLeakyRelu,
    QLinearMul,
    QLinearReduceMean,
    QLinearSigmoid,
    QLinearSoftmax,
    QLinearWhere,
    QuantizedRules,
    QuantizeLinear,
)


class MicrosoftShapeInferenceRule(AttentionRules, FusedRules, QuantizedRules):
    """The rules for `com.microsoft` ops. Those that subclass a standard op may use its rule."""


MICROSOFT.provide(ShapeInferenceRule, MicrosoftShapeInferenceRule())

__all__ = [
    "MICROSOFT",
    "Attention",
    "BiasAdd",
    "BiasGelu",
    "BiasSoftmax",
    "BiasSplitGelu",
    "DequantizeLinear",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "EmbedLayerNormalization",
    "FastGelu",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "GatherBlockQuantized",
    "Gelu",
    "GemmFastGelu",
    "GroupNorm",
    "GroupQueryAttention",
    "MatMulBnb4",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "MicrosoftShapeInferenceRule",
    "MultiHeadAttention",
    "NhwcConv",
    "NhwcFusedConv",
    "NhwcMaxPool",
    "QAttention",
    "QEmbedLayerNormalization",
    "QGemm",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearConcat",
    "QLinearConv",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearMul",
    "QLinearReduceMean",
    "QLinearSigmoid",
    "QLinearSoftmax",
    "QLinearWhere",
    "QuantizeLinear",
    "QuickGelu",
    "RotaryEmbedding",
    "SkipGroupNorm",
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    "nchwc",
]
