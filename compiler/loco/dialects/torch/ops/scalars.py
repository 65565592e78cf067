"""Python numbers that a program computes: sizes, arithmetic on them, and assertions."""

import operator
from collections.abc import Callable
from typing import Any

import loco
from loco import Builder, Dim, Expanded, Expr, Var, equal, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.symbolic import maximum, minimum, unequal


@torch_op("sym_size.int", "size.int")
def sym_size(b: Builder, input: Var, dim: int) -> Var:
    return b.asarray(input.shape[shapes.normalize_axis(dim, input.ndim)], loco.int64)


@torch_op("sym_numel", "numel")
def sym_numel(b: Builder, input: Var) -> Var:
    return b.asarray(input.size, loco.int64)


@torch_op("item", "_local_scalar_dense")
def item(b: Builder, input: Var) -> Var:
    scalar = b.reshape(input, ())
    if scalar.dtype.is_integer:
        return scalar.astype(loco.int64)
    return scalar.astype(loco.float64) if scalar.dtype.is_float else scalar


@torch_op("_assert_scalar", "_assert_async", "_assert_async.msg")
def assert_true(b: Builder, input: Operand, assert_msg: str = "") -> Expanded:
    flag = b.astype(input, loco.bool_)
    if flag.tensor.items is not None:
        b.require(equal(b.sizes(flag.astype(loco.int64))[0], 1), "the program asserts it")
    return []


@torch_op("sym_constrain_range", "sym_constrain_range_for_size")
def constrain_range(
    b: Builder, size: Dim, min: int | None = None, max: int | None = None
) -> Expanded:
    b.require(min is None or size >= min, "the program asserts it")
    b.require(max is None or size <= max, "the program asserts it")
    return []


def _arithmetic(target: str, name: str, of_dims: Callable[[Any, Any], Any] | None) -> None:
    """Define an operator. The builder's function of that name serves where one side is no dim."""

    def apply(builder: Builder, a: Operand, b: Operand) -> Var:
        if of_dims is not None and isinstance(a, int | Expr) and isinstance(b, int | Expr):
            if of_dims in (operator.floordiv, operator.mod):
                builder.require(unequal(b, 0), "a size is divided by zero")
            return builder.asarray(of_dims(a, b))
        result: Var = getattr(builder, name)(builder.asarray(a), builder.asarray(b))
        return result

    apply.__name__ = f"sym_{name}"
    torch_op(target)(apply)


for _target, _name in {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}.items():
    _arithmetic(f"operator.{_target}", _name, getattr(operator, _target))
for _target, _name in {
    "truediv": "divide",
    "pow": "pow",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}.items():
    _arithmetic(f"operator.{_target}", _name, None)
_arithmetic("operator.eq", "equal", equal)
_arithmetic("operator.ne", "not_equal", unequal)
_arithmetic("torch.sym_max", "maximum", maximum)
_arithmetic("torch.sym_min", "minimum", minimum)


def _function(targets: str, name: str, dtype: loco.DType | None = None) -> None:
    def apply(b: Builder, a: Operand) -> Var:
        result: Var = getattr(b, name)(b.asarray(a))
        return result if dtype is None else result.astype(dtype)

    apply.__name__ = f"sym_{name}"
    torch_op(*targets.split())(apply)


_function("operator.neg", "negative")
_function("operator.abs", "abs")
_function("operator.pos", "positive")
_function("torch.sym_not", "logical_not")
_function("torch.sym_float", "asarray", loco.float64)
_function("torch.sym_int math.trunc", "trunc", loco.int64)
_function("math.floor", "floor", loco.int64)
_function("math.ceil", "ceil", loco.int64)
_function("torch.sym_sqrt torch._sym_sqrt", "sqrt")


@torch_op("torch.sym_ite")
def sym_choice(builder: Builder, b: Operand, t: Operand, f: Operand) -> Var:
    return builder.where(b, t, f)
