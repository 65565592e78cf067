import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco.symbolic import Symbol
from loco.types import ShapeRange, dim_range

RANGE = st.integers(0, 5).flatmap(lambda n: st.tuples(st.just(n), st.none() | st.integers(n, 9)))


@pytest.mark.parametrize(
    ("text", "printed", "shape"),
    [
        ("[1~8,3,-1]", "[{1,8},{3,3},{1,-1}]", (-1, 3, -1)),
        (" [ {0, -1} , 2 ~ -1, ]\r\n", "[{0,-1},{2,-1}]", (-1, -1)),
        ("(4,)", "[{4,4}]", (4,)),
        ("0,3", "[{0,0},{3,3}]", (0, 3)),
        ("[-2]", "[-2]", (-2,)),
        ("[]", "[]", ()),
    ],
)
def test_text(text, printed, shape):
    ranged = ShapeRange.parse(text)
    assert (str(ranged), ranged.shape) == (printed, shape)


@pytest.mark.parametrize(
    "text", ["[8~1]", "[-3]", "[-2,3]", "[-1~4]", "[1,,2]", "[1 2]", "[a]", "[1"]
)
def test_bad_text(text):
    with pytest.raises(loco.LocoError, match=r"no size lies|is not 3"):
        ShapeRange.parse(text)


def test_numbers():
    assert str(ShapeRange.of([-1, 3])) == "[{1,-1},{3,3}]"
    assert str(ShapeRange.of([-1, 3], [(0, -1), (1, 8)])) == "[{0,-1},{3,3}]"
    assert ShapeRange.of([-2]).ranges is None
    for ranges in [(1, 2)], [(1, 2), (4, 8)]:
        with pytest.raises(loco.ShapeError, match="does not lie in"):
            ShapeRange.of([-1, 3], ranges)


def test_admits():
    ranged = ShapeRange.parse("[1~8,-1]")
    assert all(map(ranged.admits, [[1, 1], [8, 999], [-1, 2], [-2]]))
    assert not any(map(ranged.admits, [[9, 1], [1, 0], [1], []]))


@given(st.none() | st.lists(RANGE, max_size=4).map(tuple))
def test_ranges_survive_text_and_symbols(ranges):
    ranged = ShapeRange(ranges)
    assert ShapeRange.parse(str(ranged)) == ranged
    assert ShapeRange.from_dims(*ranged.to_dims("input:0")) == ranged


def test_the_range_of_a_formula():
    n = Symbol("n")
    assert dim_range(n + 2) == (2, None)
    assert dim_range((n + 15) // 16, [n >= 1, n <= 100]) == (1, 7)
    with pytest.raises(loco.ShapeError, match="contradicts"):
        dim_range(n, [n >= 5, n <= 4])
