"""PyTorch's exported programs as a dialect. Reading an archive does not need torch."""

from loco.dialects.torch import ops
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import TORCH, class_for, torch_op
from loco.dialects.torch.reader import read_program
from loco.dialects.torch.rule import TorchShapeInferenceRule
from loco.dialects.torch.stored import Opaque, Weight

__all__ = [
    "TORCH",
    "Opaque",
    "Operand",
    "TorchShapeInferenceRule",
    "Weight",
    "class_for",
    "ops",
    "read_program",
    "torch_op",
]
