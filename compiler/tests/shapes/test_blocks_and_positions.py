import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import ShapeError, Symbol, TensorType, shapes
from loco.symbolic import Reasoner


def test_blocks_fold_and_unfold():
    reasoner, h = Reasoner(), Symbol("h")
    folded = shapes.fold_blocks(reasoner, (1, h, 9, 5), (1, 2), (2, 3), 3)
    assert folded == (1, h // 2, 3, 30)
    unfolded = shapes.unfold_blocks(reasoner, folded, (1, 2), (2, 3), 3)
    assert tuple(map(reasoner.simplify, unfolded)) == (1, h, 9, 5)


@pytest.mark.parametrize(
    ("blocks", "reason"), [((2, 2), "multiple of 2"), ((0, 1), "size 0"), ((3,), "do not fit")]
)
def test_blocks_that_do_not_fit_are_errors(blocks, reason):
    with pytest.raises(ShapeError, match=reason):
        shapes.fold_blocks(Reasoner(), (1, 3, 3, 1), (1, 2), blocks, 0)


@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-4, 4).filter(bool))
def test_a_range_spans_what_numpy_gives(start, stop, step):
    real = np.arange(start, stop, step)
    type_ = shapes.integer_range(Reasoner(), loco.int32, start, stop, step)
    assert type_.dims == real.shape
    assert type_.span == ((real.min(), real.max()) if real.size else None)


def test_known_indices_must_lie_on_the_axis():
    indices = TensorType(loco.int32, [2], items=(-1, 3))
    shapes.check_indices(Reasoner(), indices, 4)
    with pytest.raises(ShapeError, match="index 3"):
        shapes.check_indices(Reasoner(), indices, 3)
    with pytest.raises(ShapeError, match="index -1"):
        shapes.check_indices(Reasoner(), indices, 4, negative=False)
