import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from building import Builder, floats, ints
from loco.interpreter import run
from loco.symbolic import evaluate

static = st.integers(0, 4)
any_dim = static | st.sampled_from(["a", "b", "2*a", "a + b"])


@st.composite
def concats(draw, dim=any_dim, counts=(1, 4), least_rank=1):
    """Shapes that can be joined, and the axis."""
    shared = draw(st.lists(dim, min_size=least_rank, max_size=4))
    axis = draw(st.integers(0, len(shared) - 1))
    sizes = draw(st.lists(dim, min_size=counts[0], max_size=counts[1]))
    return [[*shared[:axis], size, *shared[axis + 1 :]] for size in sizes], axis


def start(shapes):
    b = Builder()
    b.input("a", "b")
    return b, [b.input(*shape) for shape in shapes]


def joined(b, parts, axis):
    return b.infer(b.TensorConcat(parts, axis))


@given(concats())
def test_the_axis_sums_and_the_rest_is_kept(case):
    shapes, axis = case
    b, parts = start(shapes)
    expected = list(parts[0].shape)
    expected[axis] = sum(part.shape[axis] for part in parts)
    assert joined(b, parts, axis).dims == tuple(expected)
    assert b.conditions() == []


@given(concats(counts=(3, 5)), st.integers(1, 2))
def test_associativity(case, cut):
    shapes, axis = case
    b, parts = start(shapes)
    halves = [b.TensorConcat(parts[:cut], axis), b.TensorConcat(parts[cut:], axis)]
    assert joined(b, halves, axis).dims == joined(b, parts, axis).dims


@given(concats(), st.data())
def test_operand_order_leaves_the_shape(case, data):
    shapes, axis = case
    b, parts = start(shapes)
    assert joined(b, data.draw(st.permutations(parts)), axis).dims == joined(b, parts, axis).dims


@given(concats(counts=(1, 1)))
def test_one_input_and_empty_inputs_are_identities(case):
    [shape], axis = case
    b, [part, empty] = start([shape, [*shape[:axis], 0, *shape[axis + 1 :]]])
    assert joined(b, [part], axis).dims == part.shape
    assert joined(b, [empty, part, empty], axis).dims == part.shape


@given(concats())
def test_a_negative_axis_equals_its_twin(case):
    shapes, axis = case
    b, parts = start(shapes)
    assert joined(b, parts, axis - len(shapes[0])) is joined(b, parts, axis)


@given(concats(), st.fixed_dictionaries({"a": static, "b": static}))
def test_agreement_with_numpy(case, sizes):
    shapes, axis = case
    b, parts = start(shapes)
    node = b.TensorConcat(parts, axis)
    arrays = [
        floats(*[evaluate(dim, sizes) for dim in pull.shape], seed=seed)
        for seed, pull in enumerate(b.graph.inputs)
    ]
    expected = np.concatenate(arrays[1:], axis)
    assert tuple(evaluate(dim, sizes) for dim in b.infer(node).dims) == expected.shape
    np.testing.assert_array_equal(run(b.graph, arrays, [node])[0], expected)


@given(
    concats(counts=(2, 4), least_rank=2),
    st.sampled_from(["rank", "dim", "dtype", "axis"]),
    st.data(),
)
def test_every_mismatch_is_a_shape_error(case, fault, data):
    shapes, axis = case
    b, parts = start(shapes)
    odd, rank = data.draw(st.sampled_from(parts)), len(shapes[0])
    if fault == "rank":
        odd.shape = data.draw(st.sampled_from([(*odd.shape, 1), odd.shape[1:]]))
    elif fault == "dim":
        other = data.draw(st.sampled_from([i for i in range(rank) if i != axis]))
        odd.shape = [dim + (i == other) for i, dim in enumerate(odd.shape)]
    elif fault == "dtype":
        odd.dtype = loco.float16
    else:
        axis = data.draw(st.sampled_from([rank, -rank - 1, 99]))
    with pytest.raises(loco.ShapeError, match=fault):
        joined(b, parts, axis)


def test_nothing_to_join_is_a_shape_error():
    with pytest.raises(loco.ShapeError, match="nothing"):
        joined(Builder(), [], 0)


def test_two_names_for_a_dim_become_one():
    b, parts = start([["a", 2], ["b", 3]])
    assert str(joined(b, parts, 1)) == "float32[a, 5]"
    assert b.conditions() == ["a == b"]


def test_an_unknown_rank_takes_that_of_the_others():
    b, parts = start([[...], ["a", 3]])
    first, second = joined(b, parts, 1).dims
    assert (str(first), str(second)[-4:]) == ("a", " + 3")


@given(concats(st.integers(1, 2)))
def test_symbolic_values_interleave(case):
    shapes, axis = case
    b, parts, names = Builder(), [], []
    for number, shape in enumerate(shapes):
        names.append(np.array([f"d{number}_{i}" for i in range(np.prod(shape))]).reshape(shape))
        parts.append(b.FixedReshape(b.Shape(b.input(*names[-1].ravel().tolist())), tuple(shape)))
    assert b.items(b.TensorConcat(parts, axis)) == np.concatenate(names, axis).ravel().tolist()


@pytest.mark.parametrize("axis", [0, -1])
def test_scalars_join_into_a_vector(axis):
    b = Builder()
    size = b.Gather(b.Shape(b.input("n")), np.int64(0))
    assert b.items(b.TensorConcat([size, np.int64(4)], axis)) == ["n", "4"]
    assert b.text(b.TensorConcat([size], axis)) == "int64[]"


@pytest.mark.parametrize(("other", "axis"), [(np.int64(1), 1), (np.int64(1), -2), (ints(1), 0)])
def test_scalars_join_in_no_other_way(other, axis):
    with pytest.raises(loco.ShapeError):
        joined(Builder(), [np.int64(0), other], axis)
