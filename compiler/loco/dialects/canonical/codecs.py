"""Ops that carry a tensor into a domain and back."""

from typing import ClassVar

from loco import layout, shapes
from loco.dialects.canonical.base import CANONICAL, FamilyRule, dims_of, in_domain
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.types import Array, Domain, TensorType

_LETTERS = {
    Domain.FEATURE: "NCHW",
    Domain.FILTER: "NCHW",
    Domain.DEPTHWISE_FILTER: "CMHW",
    Domain.BIAS: "C",
    Domain.MATRIX: "HW",
}


def _spelt(order: str) -> str:
    return order.upper().replace("O", "N").replace("I", "C")


@op(CANONICAL, family=True)
class Codec(Op):
    """Reorders axes between a tensor and `domain`. `order` spells the tensor's axes, as "NHWC"."""

    domain: ClassVar[Domain]

    input: Value
    order: str

    @property
    def perm(self) -> tuple[int, ...]:
        """The transpose that it amounts to: axis `i` of the result is `perm[i]` of the input."""
        letters, order = _LETTERS[self.domain], _spelt(self.order)
        if sorted(order) != sorted(letters):
            raise ShapeError(
                f"the order of a {self.domain.value} must be made of the letters {letters}, "
                f"each once, not {self.order!r}"
            )
        ends = (order, letters) if isinstance(self, Encode) else (letters, order)
        return layout.permutation(*ends)

    def compute(self, run: Evaluation) -> Array:
        return run[self.input].transpose(self.perm)


@op(CANONICAL, family=True)
class Encode(Codec):
    """Gives the axes of a tensor their meaning in a domain."""


@op(CANONICAL, family=True)
class Decode(Codec):
    """Lays a value of a domain out as a tensor."""


@op(CANONICAL)
class FeatureEncode(Encode):
    """Reads a tensor as a feature map. The letters are N (count), C (depth), H and W."""

    domain = Domain.FEATURE


@op(CANONICAL)
class FeatureDecode(Decode):
    """The inverse of `FeatureEncode`."""

    domain = Domain.FEATURE


@op(CANONICAL)
class FilterEncode(Encode):
    """Reads a tensor as filters. The letters are N or O (count), C or I (depth), H and W."""

    domain = Domain.FILTER


@op(CANONICAL)
class FilterDecode(Decode):
    """The inverse of `FilterEncode`."""

    domain = Domain.FILTER


@op(CANONICAL)
class DepthwiseFilterEncode(Encode):
    """Reads a tensor as depthwise filters. The letters are C (depth), M (multiplier), H and W."""

    domain = Domain.DEPTHWISE_FILTER


@op(CANONICAL)
class DepthwiseFilterDecode(Decode):
    """The inverse of `DepthwiseFilterEncode`."""

    domain = Domain.DEPTHWISE_FILTER


@op(CANONICAL)
class BiasEncode(Encode):
    """Reads a vector as a bias."""

    domain = Domain.BIAS
    order: str = "C"


@op(CANONICAL)
class BiasDecode(Decode):
    """The inverse of `BiasEncode`."""

    domain = Domain.BIAS
    order: str = "C"


@op(CANONICAL)
class MatrixEncode(Encode):
    """Reads a tensor as a matrix. The order "WH" transposes it."""

    domain = Domain.MATRIX
    order: str = "HW"


@op(CANONICAL)
class MatrixDecode(Decode):
    """The inverse of `MatrixEncode`."""

    domain = Domain.MATRIX
    order: str = "HW"


class CodecRules(FamilyRule):
    def visit_Encode(self, node: Encode, context: Context) -> Results:
        source, perm = in_domain(context, node.input), node.perm
        order = _spelt(node.order)
        stated = order if source.layout is None else _spelt(source.layout.axes)
        if stated != order and sorted(stated) == sorted(order):
            raise ShapeError(
                f"{node.input.label} is laid out as {source.layout}, not as {node.order}"
            )
        dims = shapes.transpose(context.dims(node.input, len(perm)), perm)
        return TensorType(source.dtype, dims, domain=node.domain)

    def visit_Decode(self, node: Decode, context: Context) -> Results:
        dims = shapes.transpose(dims_of(context, node.input, node.domain), node.perm)
        return TensorType(context.dtype(node.input), dims)
