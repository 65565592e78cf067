"""The rules that are written out. Every other op gets its own from its expansion."""

from loco import Context, Results, ShapeInferenceRule, TensorType
from loco.dialects.torch.base import TORCH
from loco.dialects.torch.stored import Opaque
from loco.symbolic import parse_dim


class TorchShapeInferenceRule(ShapeInferenceRule, dialect=TORCH):
    """Types the ops of torch."""

    def visit_Opaque(self, node: Opaque, context: Context) -> Results:
        types = []
        for result, stored in zip(node.results, node.stored, strict=True):
            dims = [None if dim is None else parse_dim(dim) for dim in stored.dims or ()]
            types.append(
                TensorType(
                    stored.dtype, None if stored.dims is None else context.stored(result, dims)
                )
            )
        return types


TORCH.provide(ShapeInferenceRule, TorchShapeInferenceRule())
