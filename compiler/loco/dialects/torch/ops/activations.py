"""Activation functions."""

from loco import Builder, ShapeError, Var, equal, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.unary import unary
from loco.dialects.torch.promotion import converted, is_number, widely

unary("relu", Builder.relu)
unary("silu", Builder.silu)
unary("mish", Builder.mish)
unary("selu", Builder.selu)
unary("hardswish", Builder.hard_swish)
unary("hardsigmoid", Builder.hard_sigmoid)
unary("log_sigmoid", lambda b, x: -b.softplus(-x))


@torch_op("gelu")
def gelu(b: Builder, input: Var, approximate: str = "none") -> Var:
    if approximate not in ("none", "tanh"):
        raise ShapeError(f"there is no approximation {approximate!r}")
    return b.gelu(input, approximate=approximate == "tanh")


@torch_op("hardtanh")
def hardtanh(b: Builder, input: Var, min_val: Operand = -1, max_val: Operand = 1) -> Var:
    if isinstance(min_val, int | float) and isinstance(max_val, int | float):
        if input.dtype.is_float:
            return b.hard_tanh(input, min_val, max_val)
        if input.dtype.kind == "uint" and min(int(min_val), int(max_val)) < 0:
            raise ShapeError(f"{input.dtype} has no negative limits")
    return b.clip(input, converted(b, min_val, input.dtype), converted(b, max_val, input.dtype))


@torch_op("relu6")
def relu6(b: Builder, input: Var) -> Var:
    return hardtanh(b, input, 0, 6)


@torch_op("leaky_relu")
def leaky_relu(b: Builder, input: Var, negative_slope: Operand = 0.01) -> Var:
    if isinstance(negative_slope, int | float):
        return b.leaky_relu(input, negative_slope)
    return prelu_kernel(b, input, converted(b, negative_slope, input.dtype))


@torch_op("_prelu_kernel")
def prelu_kernel(b: Builder, input: Var, weight: Var) -> Var:
    if input.dtype is not weight.dtype:
        raise ShapeError(f"the weight is {weight.dtype}, and the input {input.dtype}")
    return b.where(input > 0, input, input * weight)


@torch_op("prelu")
def prelu(b: Builder, input: Var, weight: Var) -> Var:
    if weight.ndim > 1:
        raise ShapeError("the weight must be a scalar or a vector")
    dims = (weight.size, *[1] * (input.ndim - 2)) if input.ndim > 1 else ()
    if dims:
        fits = equal(weight.size, 1) | equal(weight.size, input.shape[1])
        b.require(fits, "there is one weight, or one for each channel")
    return prelu_kernel(b, input, b.reshape(weight, dims))


@torch_op("elu")
def elu(b: Builder, input: Var, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Var:
    if input_scale == 1:
        return b.elu(input, alpha) if scale == 1 else b.selu(input, alpha, scale)
    return widely(b, lambda x: b.where(x < 0, b.expm1(x * input_scale) * alpha, x) * scale, input)


@torch_op("celu")
def celu(b: Builder, input: Var, alpha: float = 1.0) -> Var:
    if alpha == 0:
        raise ShapeError("alpha must not be 0")
    return elu(b, input, alpha, 1, 1 / alpha)


@torch_op("softplus")
def softplus(b: Builder, input: Var, beta: Operand = 1, threshold: Operand = 20) -> Var:
    # From 20 on, the function is `x` to the last bit of a float32.
    if is_number(beta, 1) and is_number(threshold, 20) and input.dtype.name != "float64":
        return b.softplus(input)

    def formula(x: Var, factor: Var, limit: Var) -> Var:
        scaled = x * factor
        return b.where(scaled > limit, x, b.softplus(scaled) / factor)

    return widely(b, formula, input, beta, threshold)


@torch_op("threshold")
def threshold(b: Builder, input: Var, threshold: Operand, value: Operand) -> Var:
    limit, filler = (converted(b, x, input.dtype) for x in (threshold, value))
    return b.where(input <= limit, filler, input)


@torch_op("hardshrink")
def hardshrink(b: Builder, input: Var, lambd: Operand = 0.5) -> Var:
    return b.where(abs(input) <= converted(b, lambd, input.dtype), 0, input)


@torch_op("softshrink")
def softshrink(b: Builder, input: Var, lambd: Operand = 0.5) -> Var:
    if isinstance(lambd, int | float) and lambd < 0:
        raise ShapeError("lambd must be at least 0")
    limit = converted(b, lambd, input.dtype)
    return input - b.clip(input, -limit, limit)


@torch_op("glu")
def glu(b: Builder, input: Var, dim: int = -1) -> Var:
    axis = shapes.normalize_axis(dim, input.ndim)
    half = input.shape[axis] // 2
    value, gate = b.split(input, (half, half), axis=axis)
    return value * b.sigmoid(gate)
