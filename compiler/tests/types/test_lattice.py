"""Meet and join, judged by the sets of real tensors that types describe."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import UNKNOWN, TensorType
from loco.layout import Layout
from loco.symbolic import Reasoner, Symbol, substitute
from loco.types import OptionalType, SequenceType, join, map_dims, meet, sequence_of
from substitution import A, B, holds, real

RUNS = [{"a": a, "b": b} for a in range(3) for b in range(3)]
DIM = st.sampled_from([A, B, A + 1, 1, 2])
SHAPES = [shape for rank in (1, 2) for shape in itertools.product(range(4), repeat=rank)]
TENSORS = [(dtype, shape, None) for dtype in (loco.int32, loco.int64) for shape in SHAPES]
TENSORS += [(loco.int64, (2,), items) for items in itertools.product(range(4), repeat=2)]

PLAIN = st.builds(
    TensorType,
    st.sampled_from([None, loco.int64, loco.int64, loco.int32]),
    st.none() | st.lists(DIM, min_size=1, max_size=2),
)
VECTOR = st.tuples(DIM, st.none() | DIM).map(TensorType(loco.int64, [2]).with_items)
TENSOR = PLAIN | VECTOR
SEQUENCE = st.lists(st.lists(DIM, min_size=1, max_size=2), max_size=2).map(
    lambda shapes: sequence_of(TensorType(loco.int64, dims) for dims in shapes)
)


def fits(dims, numbers, sizes):
    def agrees(dim, number):
        is_open = dim is None or (isinstance(dim, Symbol) and dim.serial is not None)
        return is_open or real(dim, sizes) == number

    return dims is None or (
        numbers is not None and len(dims) == len(numbers) and all(map(agrees, dims, numbers))
    )


def described(type_, sizes):
    return {
        (dtype, shape, items)
        for dtype, shape, items in TENSORS
        if type_.dtype in (None, dtype)
        and fits(type_.known_dims, shape, sizes)
        and fits(type_.items, items, sizes)
    }


@given(TENSOR, TENSOR)
def test_a_meet_describes_whatever_both_describe(first, second):
    reasoner = Reasoner()
    common = [(sizes, described(first, sizes) & described(second, sizes)) for sizes in RUNS]
    try:
        both = meet(first, second, reasoner.unify)
    except loco.ShapeError:
        assert not any(tensors for sizes, tensors in common if all(sizes.values()))
        return
    for sizes, tensors in common:
        if tensors:
            assert holds(reasoner, "requires", sizes)
            assert tensors <= described(both, sizes)
        if holds(reasoner, "requires", sizes):
            assert described(both.plain, sizes) <= described(first.plain, sizes)
            assert described(both.plain, sizes) <= described(second.plain, sizes)


@given(TENSOR, TENSOR)
def test_a_join_describes_whatever_either_describes(first, second):
    reasoner = Reasoner()
    if {first.dtype, second.dtype} == {loco.int32, loco.int64}:
        with pytest.raises(loco.ShapeError, match="dtypes differ"):
            join(first, second, lambda *_: reasoner.fresh())
        return
    either = join(first, second, lambda *_: reasoner.fresh())
    for sizes in RUNS:
        assert described(first, sizes) | described(second, sizes) <= described(either, sizes)


@given(SEQUENCE, SEQUENCE)
def test_a_join_of_sequences_holds_the_tensors_of_both(first, second):
    either = join(first, second, lambda *_: Reasoner().fresh())
    for sequence, sizes in itertools.product((first, second), RUNS):
        assert fits([either.length], [sequence.length], sizes)
        assert all(fits(either.dims, real(t.dims, sizes), sizes) for t in sequence.tensors)


@given(TENSOR | SEQUENCE | st.builds(OptionalType, TENSOR, st.none() | st.booleans()))
def test_identities(type_):
    unify = Reasoner().unify
    assert meet(type_, type_, unify) == meet(type_, UNKNOWN, unify) == type_
    assert meet(UNKNOWN, type_, unify) == join(type_, type_, unify) == type_


@given(TENSOR, st.sampled_from(RUNS))
def test_substitution_reaches_dims_and_items(type_, sizes):
    fixed = map_dims(OptionalType(type_), lambda dim: substitute(dim, sizes)).element
    assert (fixed.known_dims, fixed.items) == real((type_.known_dims, type_.items), sizes)


def test_layouts_and_presence():
    unify = Reasoner().unify
    hw, wh = (TensorType(loco.int8, [2, 2], layout=Layout.of(name)) for name in ("HW", "WH"))
    assert meet(hw.with_dims([2, 2]), hw, unify) is hw
    assert join(hw, wh, unify).layout is None
    assert join(hw, OptionalType(hw, False), unify) == OptionalType(hw, None)
    for other in wh, SequenceType(loco.int8):
        with pytest.raises(loco.ShapeError):
            meet(hw, other, unify)
