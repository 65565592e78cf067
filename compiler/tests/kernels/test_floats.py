"""Formulas for float arithmetic on sizes, against real float32 and float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import kernels
from loco.symbolic import Reasoner, evaluate
from substitution import A, check, holds

# Rounding goes wrong near the powers of two at which floats stop being exact.
EDGES = [2**bits // k + d for bits in (21, 22, 23, 24, 25) for k in (1, 3, 5) for d in (-1, 0, 1)]
SIZES = [*range(64), 90, 100, 110, 170, 180, 210, 1000, 4095, 10**6 + 1, *EDGES]
RUNS = [{"a": size} for size in SIZES]

FRACTION = st.builds(lambda n, d: n / d, st.integers(1, 20), st.integers(1, 20))
CONSTANT = FRACTION | st.sampled_from([0.5, 1.5, 2.0, 3.0, 0.1, 0.7, 1e-3, 1e7, 0.0, -1.0, -0.25])
STEP = st.tuples(
    st.sampled_from(["multiply", "divide", "add", "subtract", "minimum", "maximum"]), CONSTANT
) | st.tuples(
    st.sampled_from(["floor", "ceil", "negative", "absolute", "float32", "float64"]), st.none()
)


@pytest.mark.parametrize("length", [1, 2, 3, 4])
@given(
    st.sampled_from([A, A + 1, 3 * A, A - 7]), st.sampled_from(["float32", "float64"]), st.data()
)
def test_a_chain_of_float_steps(length, size, start, data):
    steps = data.draw(st.lists(STEP, min_size=length, max_size=length))
    check_chain(size, start, [step for step in steps if step != ("divide", 0.0)])


@pytest.mark.parametrize(
    ("start", "steps"),
    [
        ("float32", [("float64", None), ("multiply", 0.7)]),
        ("float64", [("floor", None), ("float32", None)]),
    ],
)
def test_changes_of_precision(start, steps):
    check_chain(A, start, steps)


@given(st.integers(1, 20), CONSTANT, st.sampled_from(["floor", "ceil"]))
def test_a_quotient_plus_a_constant(divisor, addend, rounding):
    check_chain(A - 7, "float32", [("divide", divisor), ("add", addend), (rounding, None)])


@given(st.sampled_from(["less", "equal", "greater_equal"]), CONSTANT | st.just(2.0**24))
def test_comparisons(name, constant):
    def ours(reasoner, size):
        value = kernels.cast(reasoner, np.array([size], object), loco.float32)
        return getattr(kernels, name)(reasoner, value, np.array([constant], np.float32))[0]

    check(
        ours,
        lambda size: int(getattr(np, name)(np.float32(size), np.float32(constant))),
        A,
        runs=RUNS,
    )


def check_chain(size, start, steps):
    def ours(reasoner, size):
        dtype = loco.DType.of(start)
        value = kernels.cast(reasoner, np.array([size], object), dtype)
        for name, constant in steps:
            if name.startswith("float"):
                value = kernels.cast(reasoner, value, dtype := loco.DType.of(name))
            else:
                others = [] if constant is None else [np.array([constant], dtype.numpy)]
                value = getattr(kernels, name)(reasoner, value, *others)
        return kernels.cast(reasoner, value, loco.int64)[0]

    def oracle(size):
        value = np.dtype(start).type(size)
        for name, constant in steps:
            value = getattr(np, name)(value, *[] if constant is None else [type(value)(constant)])
        return int(value)

    check(ours, oracle, size, runs=RUNS)


@given(
    CONSTANT.map(abs).filter(lambda scale: scale != 1),
    st.sampled_from([A, 2 * A + 1, 7, 2**24 + 1]),
)
def test_scaled_size(scale, size):
    def oracle(size, scale):
        return int(np.floor(np.float32(size) * np.float32(scale)))

    scale = float(np.float32(scale))
    check(kernels.scaled_size, oracle, size, scale, runs=RUNS)


def test_a_scale_of_one():
    check(kernels.scaled_size, lambda size, _: int(np.float32(size)), A, 1.0, runs=RUNS)


@pytest.mark.parametrize("scale", [2, 0.5, 1.5, 1 / 3, 0.1])
def test_common_scales_have_a_formula_for_ordinary_sizes(scale):
    reasoner, scale = Reasoner(), np.float32(scale)
    formula = kernels.scaled_size(reasoner, A, float(scale))
    assert holds(reasoner, "assumes", {"a": 10**6})
    expected = np.floor(np.arange(2000, dtype=np.float32) * scale).tolist()
    assert [evaluate(formula, {"a": size}) for size in range(2000)] == expected


@given(CONSTANT, CONSTANT, CONSTANT.filter(bool))
def test_float_range_length(start, stop, step):
    if abs((stop - start) / step) < 1e5:
        assert kernels.float_range_length(start, stop, step) == len(np.arange(start, stop, step))
