"""Solved conditions are held to Python's own arithmetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loco import Condition, Symbol, equal
from loco.symbolic import Facts, maximum, minimum
from loco.symbolic.solving import accepted_around, solved

n, m = Symbol("n"), Symbol("m")
STEPS = {
    "add": lambda x, k, *_: x + k - 4,
    "mul": lambda x, k, *_: x * k,
    "div": lambda x, k, *_: x // k,
    "min": lambda x, k, least, _: least(x, 9 * k),
    "max": lambda x, k, _, most: most(x, k),
}
chains = st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(1, 8)), max_size=4)


def computed(chain, x, *extremes):
    for name, number in chain:
        x = STEPS[name](x, number, *extremes)
    return x


def holds(claim, **sizes):
    symbols = {Symbol(name): size for name, size in sizes.items()}
    return claim.substitute(symbols) if isinstance(claim, Condition) else claim


@given(chains, chains, st.booleans())
def test_a_solved_condition_accepts_the_same_sizes(first, second, is_equality):
    a, b = (computed(chain, n, minimum, maximum) for chain in (first, second))
    plain = solved(equal(a, b) if is_equality else a >= b, Facts())
    for size in (*range(150), *range(10**6, 10**6 + 40)):
        x, y = (computed(chain, size, min, max) for chain in (first, second))
        assert holds(plain, n=size) == (x == y if is_equality else x >= y)


def test_two_dims_that_must_each_be_even_are_said_apart():
    plain = solved(equal(4 * (n // 2) * (m // 2), n * m), Facts())
    for a in range(12):
        for b in range(12):
            assert holds(plain, n=a, m=b) == (4 * (a // 2) * (b // 2) == a * b)


@pytest.mark.parametrize("size", [1, 31, 100, 128, 5000])
def test_the_nearest_sizes(size):
    accepted = [k for k in range(1, 4001) if k % 32 in (0, 26)]
    claim = (equal(n % 32, 0) | equal(n % 32, 26)) & (n <= 4000)
    below, above = [k for k in accepted if k <= size], [k for k in accepted if k >= size]
    assert accepted_around(claim, size) == (max(below, default=None), min(above, default=None))
