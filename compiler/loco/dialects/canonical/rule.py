"""The dialect's shape rule, put together from its families."""

from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.broadcasting import BroadcastingRules
from loco.dialects.canonical.codecs import CodecRules
from loco.dialects.canonical.control import ControlRules
from loco.dialects.canonical.creation import CreationRules
from loco.dialects.canonical.indexing import IndexingRules
from loco.dialects.canonical.joining import JoiningRules
from loco.dialects.canonical.linear import LinearRules
from loco.dialects.canonical.reductions import ReductionRules
from loco.dialects.canonical.transfer import TransferRules
from loco.dialects.canonical.unary import UnaryRules
from loco.dialects.canonical.views import ViewRules
from loco.dialects.canonical.windows import WindowRules
from loco.inference import ShapeInferenceRule


class CanonicalShapeInferenceRule(
    BroadcastingRules,
    CodecRules,
    ControlRules,
    CreationRules,
    IndexingRules,
    JoiningRules,
    LinearRules,
    ReductionRules,
    TransferRules,
    UnaryRules,
    ViewRules,
    WindowRules,
):
    """Infers the dtype, shape and small values of every canonical op."""


CANONICAL.provide(ShapeInferenceRule, CanonicalShapeInferenceRule())
