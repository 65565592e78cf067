"""Comparisons, logic, operations on bits, and choices between elements."""

import loco
from loco import Builder, ShapeError, Var
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.arithmetic import overloads
from loco.dialects.torch.ops.complex_numbers import magnitude
from loco.dialects.torch.promotion import converted, promoted, result_type


def _binary(name: str, targets: list[str], *, orders: bool = False) -> None:
    """Define an op as the builder's function of that name."""

    def apply(b: Builder, input: Operand, other: Operand) -> Var:
        operands = promoted(b, input, other)
        if orders and operands[0].dtype is loco.bool_:
            operands = [x.astype(loco.int32) for x in operands]
        result: Var = getattr(b, name)(*operands)
        return result

    apply.__name__ = targets[0].partition(".")[0]
    torch_op(*targets)(apply)


_binary("equal", overloads("eq"))
_binary("not_equal", overloads("ne not_equal"))
for _short, _name in {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}.items():
    _binary(_name, overloads(f"{_short} {_name}"), orders=True)
for _short, _name in {
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}.items():
    _kinds = f"Tensor Scalar_Tensor {'Tensor_Scalar' if 'shift' in _short else 'Scalar'}"
    _binary(_name, overloads(_name, _kinds) + overloads(f"__{_short}__"))


def _truth(b: Builder, x: Var) -> Var:
    return converted(b, x, loco.bool_)


@torch_op("logical_and")
def logical_and(b: Builder, input: Var, other: Var) -> Var:
    return b.logical_and(_truth(b, input), _truth(b, other))


@torch_op("logical_or")
def logical_or(b: Builder, input: Var, other: Var) -> Var:
    return b.logical_or(_truth(b, input), _truth(b, other))


@torch_op("logical_xor")
def logical_xor(b: Builder, input: Var, other: Var) -> Var:
    return b.logical_xor(_truth(b, input), _truth(b, other))


@torch_op("logical_not")
def logical_not(b: Builder, input: Var) -> Var:
    return b.logical_not(_truth(b, input))


@torch_op("bitwise_not")
def bitwise_not(b: Builder, input: Var) -> Var:
    if input.dtype is not loco.bool_ and not input.dtype.is_integer:
        raise ShapeError(f"the bits of {input.dtype} cannot be flipped")
    return ~input


@torch_op("isclose")
def isclose(
    b: Builder,
    input: Var,
    other: Var,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Var:
    if input.dtype is not other.dtype or min(rtol, atol) < 0:
        raise ShapeError("the dtypes must be the same, and the tolerances at least 0")
    x, y = promoted(b, input, other, to_float=True)
    gap = magnitude(b, x - y)
    close = (input == other) | (b.isfinite(gap) & (gap <= magnitude(b, y) * rtol + atol))
    return close | (b.isnan(x) & b.isnan(y)) if equal_nan else close


@torch_op(*overloads("where", "self ScalarSelf ScalarOther Scalar"))
def where(b: Builder, condition: Var, input: Operand, other: Operand) -> Var:
    if condition.dtype not in (loco.bool_, loco.uint8):
        raise ShapeError(f"the condition must be bool, not {condition.dtype}")
    return b.where(condition, *promoted(b, input, other))


@torch_op(*overloads("masked_fill"))
def masked_fill(b: Builder, input: Var, mask: Var, value: Operand) -> Var:
    if mask.dtype is not loco.bool_:
        raise ShapeError(f"the mask must be bool, not {mask.dtype}")
    if isinstance(value, Var) and value.ndim:
        raise ShapeError("the value must have no axes")
    if result_type(value).kind == "complex" and input.dtype.kind != "complex":
        raise ShapeError(f"a complex value does not fit {input.dtype}")
    return b.where(mask, converted(b, value, input.dtype), input)
