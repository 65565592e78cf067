"""The domain `ai.onnx.preview.training`."""

from collections.abc import Sequence
from typing import ClassVar

from loco import (
    Builder,
    Context,
    Dialect,
    Expanded,
    Results,
    ShapeError,
    TensorType,
    Value,
    Var,
    op,
)
from loco.dialects.onnx.ops.base import OnnxNode, OnnxRule, choice
from loco.dialects.onnx.ops.broadcasting import broadcast_dims

TRAINING = Dialect("ai.onnx.preview.training")


@op(TRAINING, family=True)
class Optimizer(OnnxNode):
    """`inputs` holds the parameters, then their gradients, then each kind of accumulator."""

    accumulators: ClassVar[int] = 1
    rate: Value
    step: Value
    inputs: Sequence[Value]

    def updated(self, b: Builder, rate: Var, step: Var, tensors: Sequence[Var]) -> list[Var]:
        """One parameter and its accumulators after a step, given them and its gradient."""
        raise NotImplementedError

    def groups(self) -> list[Sequence[Value]]:
        """The inputs that belong to each parameter."""
        count, spare = divmod(len(self.inputs), 2 + self.accumulators)
        if spare or self.outputs != count * (1 + self.accumulators):
            raise ShapeError(f"{len(self.inputs)} tensors do not fit {self.outputs} outputs")
        return [self.inputs[index::count] for index in range(count)]

    def expand(self, b: Builder) -> Expanded:
        results = []
        for group in self.groups():
            tensors = b.broadcast_arrays(*[b[value] for value in group])
            rate, step = (
                b.reshape(b[v], ()).astype(tensors[0].dtype) for v in (self.rate, self.step)
            )
            results.append(self.updated(b, rate, step, tensors))
        return [value for kind in zip(*results, strict=True) for value in kind]


@op(TRAINING)
class Adagrad(Optimizer):
    decay_factor: float = 0.0
    epsilon: float = 1e-6
    norm_coefficient: float = 0.0

    def updated(self, b: Builder, rate: Var, step: Var, tensors: Sequence[Var]) -> list[Var]:
        x, gradient, squares = tensors
        gradient = gradient + x * self.norm_coefficient
        squares = squares + gradient * gradient
        rate = rate / (1 + step * self.decay_factor)
        return [x - rate * gradient / (b.sqrt(squares) + self.epsilon), squares]


@op(TRAINING)
class Adam(Optimizer):
    accumulators = 2
    alpha: float = 0.8999999761581421
    beta: float = 0.9990000128746033
    epsilon: float = 1e-6
    norm_coefficient: float = 0.0
    norm_coefficient_post: float = 0.0

    def updated(self, b: Builder, rate: Var, step: Var, tensors: Sequence[Var]) -> list[Var]:
        x, gradient, mean, squares = tensors
        gradient = gradient + x * self.norm_coefficient
        mean = mean * self.alpha + gradient * (1 - self.alpha)
        squares = squares * self.beta + gradient * gradient * (1 - self.beta)
        correction = b.sqrt(1 - self.beta**step) / (1 - self.alpha**step)
        x = x - b.where(step > 0, rate * correction, rate) * mean / (b.sqrt(squares) + self.epsilon)
        return [x * (1 - self.norm_coefficient_post), mean, squares]


@op(TRAINING)
class Momentum(Optimizer):
    """ONNX requires every attribute."""

    alpha: float | None = None
    beta: float | None = None
    mode: str | None = None
    norm_coefficient: float | None = None

    def updated(self, b: Builder, rate: Var, step: Var, tensors: Sequence[Var]) -> list[Var]:
        if self.alpha is None or self.beta is None or self.norm_coefficient is None:
            raise ShapeError("alpha, beta and norm_coefficient must be given")
        x, gradient, velocity = tensors
        gradient = gradient + x * self.norm_coefficient
        velocity = velocity * self.alpha + b.where(step > 0, gradient * self.beta, gradient)
        looks_ahead = choice(self.mode or "", ("standard", "nesterov"), "mode") == "nesterov"
        direction = gradient + velocity * self.alpha if looks_ahead else velocity
        return [x - rate * direction, velocity]


@op(TRAINING)
class Gradient(OnnxNode):
    passes_through = "xs y zs"
    has_effects = True  # it refers to other tensors by name, so nothing may move past it
    inputs: Sequence[Value]


class TrainingRules(OnnxRule, dialect=TRAINING):
    def visit_Optimizer(self, node: Optimizer, context: Context) -> Results:
        updated = [
            TensorType(context.dtype(*group), broadcast_dims(context, group))
            for group in node.groups()
        ]
        return updated * (1 + node.accumulators)

    def visit_Gradient(self, node: Gradient, context: Context) -> Results:
        if node.outputs > len(node.inputs):
            raise ShapeError(f"{len(node.inputs)} inputs cannot have {node.outputs} gradients")
        return [context.tensor(x) for x in node.inputs]
