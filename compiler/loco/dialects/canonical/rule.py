"""The dialect's shape rule, put together from its families."""

from loco.dialects.canonical.activations import ActivationsRules
from loco.dialects.canonical.attention import AttentionRules
from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.broadcasting import BroadcastingRules
from loco.dialects.canonical.codecs import CodecRules
from loco.dialects.canonical.complex_numbers import ComplexRules
from loco.dialects.canonical.control import ControlRules
from loco.dialects.canonical.convolution import ConvolutionRules
from loco.dialects.canonical.creation import CreationRules
from loco.dialects.canonical.indexing import IndexingRules
from loco.dialects.canonical.joining import JoiningRules
from loco.dialects.canonical.labels import LabelRules
from loco.dialects.canonical.linear import LinearRules
from loco.dialects.canonical.norms import NormsRules
from loco.dialects.canonical.quantization import QuantizationRules
from loco.dialects.canonical.recurrent import RecurrentRules
from loco.dialects.canonical.reductions import ReductionRules
from loco.dialects.canonical.sampling import SamplingRules
from loco.dialects.canonical.searching import SearchingRules
from loco.dialects.canonical.selection import SelectionRules
from loco.dialects.canonical.sequences import SequenceRules
from loco.dialects.canonical.spectral import SpectralRules
from loco.dialects.canonical.transfer import TransferRules
from loco.dialects.canonical.unary import UnaryRules
from loco.dialects.canonical.views import ViewRules
from loco.dialects.canonical.windows import WindowRules
from loco.inference import ShapeInferenceRule


class CanonicalShapeInferenceRule(
    BroadcastingRules,
    ConvolutionRules,
    ActivationsRules,
    NormsRules,
    AttentionRules,
    RecurrentRules,
    QuantizationRules,
    SpectralRules,
    ComplexRules,
    SamplingRules,
    CodecRules,
    ControlRules,
    CreationRules,
    IndexingRules,
    JoiningRules,
    LabelRules,
    LinearRules,
    ReductionRules,
    SearchingRules,
    SelectionRules,
    SequenceRules,
    TransferRules,
    UnaryRules,
    ViewRules,
    WindowRules,
):
    """Infers the dtype, shape and small values of every canonical op."""


CANONICAL.provide(ShapeInferenceRule, CanonicalShapeInferenceRule())
