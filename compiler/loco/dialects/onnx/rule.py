"""The shape rule of the standard's domains, put together from its families."""

from loco import ShapeInferenceRule
from loco.dialects.onnx.ops.activations import ActivationRules
from loco.dialects.onnx.ops.attention import AttentionRules
from loco.dialects.onnx.ops.broadcasting import BroadcastingRules
from loco.dialects.onnx.ops.containers import ContainerRules
from loco.dialects.onnx.ops.control import ControlRules
from loco.dialects.onnx.ops.experimental import ExperimentalRules
from loco.dialects.onnx.ops.generators import GeneratorRules
from loco.dialects.onnx.ops.images import ImageRules
from loco.dialects.onnx.ops.indexing import IndexingRules
from loco.dialects.onnx.ops.joining import JoiningRules
from loco.dialects.onnx.ops.losses import LossRules
from loco.dialects.onnx.ops.ml import MlRules
from loco.dialects.onnx.ops.ngrams import NgramRules
from loco.dialects.onnx.ops.normalization import NormalizationRules
from loco.dialects.onnx.ops.pools import PoolRules
from loco.dialects.onnx.ops.products import ProductRules
from loco.dialects.onnx.ops.quantization import QuantizationRules
from loco.dialects.onnx.ops.recurrent import RecurrentRules
from loco.dialects.onnx.ops.reductions import ReductionRules
from loco.dialects.onnx.ops.reshaping import ReshapingRules
from loco.dialects.onnx.ops.scans import ScanRules
from loco.dialects.onnx.ops.selection import SelectionRules
from loco.dialects.onnx.ops.signal import SignalRules
from loco.dialects.onnx.ops.training import TrainingRules
from loco.dialects.onnx.ops.unary import UnaryRules
from loco.dialects.onnx.ops.windows import WindowRules


class OnnxShapeInferenceRule(
    ActivationRules,
    AttentionRules,
    BroadcastingRules,
    ContainerRules,
    ControlRules,
    ExperimentalRules,
    GeneratorRules,
    ImageRules,
    IndexingRules,
    JoiningRules,
    LossRules,
    MlRules,
    NgramRules,
    NormalizationRules,
    PoolRules,
    ProductRules,
    QuantizationRules,
    RecurrentRules,
    ReductionRules,
    ReshapingRules,
    ScanRules,
    SelectionRules,
    SignalRules,
    TrainingRules,
    UnaryRules,
    WindowRules,
):
    """The rules for every domain of the ONNX standard."""


for _dialect in OnnxShapeInferenceRule.dialects:
    _dialect.provide(ShapeInferenceRule, OnnxShapeInferenceRule())
