"""Kernels on symbolic items and on numbers, against Python's integers."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import kernels
from loco.symbolic import Reasoner
from substitution import INTEGER, RUNS, check, real

BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda a, b: math.trunc(Fraction(a, b)),
    "floor_divide": operator.floordiv,
    "floor_mod": operator.mod,
    "truncating_mod": lambda a, b: a - b * math.trunc(Fraction(a, b)),
    "minimum": min,
    "maximum": max,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
UNARY = {
    "negative": operator.neg,
    "absolute": abs,
    "sign": lambda a: (a > 0) - (a < 0),
    "relu": lambda a: max(a, 0),
    "floor": math.floor,
    "ceil": math.ceil,
}
LOGICAL = {"logical_and": operator.and_, "logical_or": operator.or_, "logical_xor": operator.xor}


def items(*values):
    return np.array(values, object)


def on_items(kernel):
    return lambda reasoner, *values: kernel(reasoner, *map(items, values))[0]


@pytest.mark.parametrize("name", [*BINARY, *UNARY])
@given(INTEGER, INTEGER)
def test_integer_arithmetic(name, a, b):
    kernel, oracle = getattr(kernels, name), (BINARY | UNARY)[name]
    operands = (a, b) if name in BINARY else (a,)
    check(on_items(kernel), oracle, *operands, is_complete=False)
    rows = [real(operands, sizes) for sizes in RUNS]
    if rows := [row for row in rows if row[-1]]:
        assert kernel(Reasoner(), *np.array(rows).T).tolist() == [oracle(*row) for row in rows]


@given(INTEGER, st.integers(0, 4))
def test_power(base, exponent):
    check(on_items(kernels.power), operator.pow, base, exponent)


@given(st.sampled_from(sorted(LOGICAL)), INTEGER, INTEGER, INTEGER)
def test_logic_and_selection(name, a, b, c):
    def ours(reasoner, *values):
        a, b, c = map(items, values)
        unequal = kernels.logical_not(reasoner, kernels.equal(reasoner, b, c))
        flag = getattr(kernels, name)(reasoner, kernels.less(reasoner, a, b), unequal)
        return flag[0], kernels.select(flag, a, c)[0]

    def oracle(a, b, c):
        flag = LOGICAL[name](a < b, b != c)
        return flag, a if flag else c

    check(ours, oracle, a, b, c)


@given(
    st.sampled_from(["add", "multiply", "minimum", "maximum"]),
    st.tuples(*[INTEGER] * 4),
    st.sampled_from([(0,), (1,), (0, 1)]),
)
def test_reduction(name, values, axes):
    def ours(reasoner, values):
        return getattr(kernels, name).reduce(reasoner, items(*values).reshape(2, 2), axes)

    def oracle(values):
        return getattr(np, name).reduce(np.reshape(values, (2, 2)), axes, keepdims=True)

    check(ours, oracle, values)


@pytest.mark.parametrize("dtype", [loco.bool_, loco.int8, loco.uint8, loco.int32, loco.uint32])
@given(INTEGER, st.sampled_from([1, 50]))
def test_integer_casts_wrap_or_are_unknown(dtype, value, scale):
    ours = on_items(lambda reasoner, array: kernels.cast(reasoner, array, dtype))
    check(ours, lambda n: np.array(n).astype(dtype.numpy).item(), value * scale)


@given(INTEGER, INTEGER)
def test_arange_and_picking(start, step):
    def ours(_, start, step):
        row = kernels.arange(items(start), items(step), 5)
        return kernels.take(row, np.array([-1, 1]), 0), kernels.strided(row, {0: slice(3, 0, -2)})

    def oracle(start, step):
        return [start + 4 * step, start + step], [start + 3 * step, start + step]

    check(ours, oracle, start, step)


def test_an_unknown_item_spoils_only_its_own_result():
    assert kernels.add(Reasoner(), items(None, 2), np.array(1)).tolist() == [None, 3]
    assert kernels.select(items(None, None), items(1, 2), items(1, 3)).tolist() == [1, None]


@pytest.mark.parametrize(
    "compute",
    [
        lambda r: kernels.divide(r, np.array([1]), np.array([0])),
        lambda r: kernels.power(r, np.array([2]), np.array([-1])),
        lambda r: kernels.cast(r, np.array([np.nan]), loco.int32),
        lambda r: kernels.cast(r, np.array([2.0**63]), loco.int64),
        lambda r: kernels.maximum.reduce(r, np.zeros(0), (0,)),
        lambda _: kernels.concrete(items(None)),
    ],
)
def test_what_runtimes_disagree_on_is_declined(compute):
    with pytest.raises(loco.Declined):
        compute(Reasoner())
