"""Element-wise arithmetic on two tensors, or on a tensor and a number."""

from loco import Builder, Var
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import promoted


@torch_op("maximum", "max.other")
def maximum(b: Builder, input: Var, other: Operand) -> Var:
    return b.maximum(*promoted(b, input, other))
