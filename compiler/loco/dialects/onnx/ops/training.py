"""The domain `ai.onnx.preview.training`."""

from collections.abc import Sequence
from typing import ClassVar

from loco import Context, Dialect, Results, ShapeError, TensorType, Value, op
from loco.dialects.onnx.ops.base import OnnxNode, OnnxRule
from loco.dialects.onnx.ops.broadcasting import broadcast_dims

TRAINING = Dialect("ai.onnx.preview.training")


@op(TRAINING, family=True)
class Optimizer(OnnxNode):
    """`inputs` holds the parameters, then their gradients, then each kind of accumulator."""

    accumulators: ClassVar[int] = 1
    rate: Value
    step: Value
    inputs: Sequence[Value]


@op(TRAINING)
class Adagrad(Optimizer):
    passes_through = "decay_factor epsilon norm_coefficient"


@op(TRAINING)
class Adam(Optimizer):
    passes_through = "alpha beta epsilon norm_coefficient norm_coefficient_post"
    accumulators = 2


@op(TRAINING)
class Momentum(Optimizer):
    passes_through = "alpha beta mode norm_coefficient"


@op(TRAINING)
class Gradient(OnnxNode):
    passes_through = "xs y zs"
    has_effects = True  # it refers to other tensors by name, so nothing may move past it
    inputs: Sequence[Value]


class TrainingRules(OnnxRule, dialect=TRAINING):
    def visit_Optimizer(self, node: Optimizer, context: Context) -> Results:
        count, spare = divmod(len(node.inputs), 2 + node.accumulators)
        if spare or node.outputs != count * (1 + node.accumulators):
            raise ShapeError(f"{len(node.inputs)} tensors do not fit {node.outputs} outputs")
        groups = [node.inputs[index::count] for index in range(count)]
        updated = [
            TensorType(context.dtype(*group), broadcast_dims(context, group)) for group in groups
        ]
        return updated * (1 + node.accumulators)

    def visit_Gradient(self, node: Gradient, context: Context) -> Results:
        if node.outputs > len(node.inputs):
            raise ShapeError(f"{len(node.inputs)} inputs cannot have {node.outputs} gradients")
        return [context.tensor(x) for x in node.inputs]
