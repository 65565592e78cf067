"""The dialect's shape rule: the rules of every family of ops together."""

from loco import Context, Node, Results, ShapeInferenceRule, TensorType
from loco.dialects.tflite.ops.base import TFLITE, result
from loco.dialects.tflite.ops.binary import BinaryRules
from loco.dialects.tflite.ops.bits import StablehloRngBitGenerator
from loco.dialects.tflite.ops.circle import CircleRules
from loco.dialects.tflite.ops.control import ControlRules
from loco.dialects.tflite.ops.detection import DetectionRules
from loco.dialects.tflite.ops.images import ImageRules
from loco.dialects.tflite.ops.indexing import IndexingRules
from loco.dialects.tflite.ops.joining import JoiningRules
from loco.dialects.tflite.ops.products import ProductRules
from loco.dialects.tflite.ops.recurrent import RecurrentRules
from loco.dialects.tflite.ops.reductions import ReductionRules
from loco.dialects.tflite.ops.reshaping import ReshapingRules
from loco.dialects.tflite.ops.slicing import SlicingRules
from loco.dialects.tflite.ops.sources import SourceRules
from loco.dialects.tflite.ops.stablehlo import StablehloRules
from loco.dialects.tflite.ops.stored import StoredRules
from loco.dialects.tflite.ops.unary import UnaryRules
from loco.dialects.tflite.ops.windows import WindowRules


class TFLiteShapeInferenceRule(
    BinaryRules,
    CircleRules,
    ControlRules,
    DetectionRules,
    ImageRules,
    IndexingRules,
    JoiningRules,
    ProductRules,
    RecurrentRules,
    ReductionRules,
    ReshapingRules,
    SlicingRules,
    SourceRules,
    StablehloRules,
    StoredRules,
    UnaryRules,
    WindowRules,
):
    """Infers TFLite's and Circle's ops as LiteRT runs them."""

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, StablehloRngBitGenerator):
            return context.tensor(node.state).plain, TensorType(node.stored_bits.dtype, None)
        return [result(node, context, None)] * len(node.results)


TFLITE.provide(ShapeInferenceRule, TFLiteShapeInferenceRule())
