"""StridedSlice, with every mask, against LiteRT."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loco
from dialects.tflite.models import (
    SIZES,
    Input,
    Model,
    agree,
    feed,
    floats,
    infer,
    ints,
    options,
    types,
)

POSITIONS = st.integers(-5, 5) | st.sampled_from([2**30, -(2**30)])


@st.composite
def subscripts(draw):
    """The three vectors and the options, for a tensor of rank 3 that has two elements each way."""
    kinds = draw(st.lists(st.sampled_from(["range", "range", "shrinkAxis"]), max_size=3))
    spare = len(kinds) < 3
    extras = ["newAxis"] * draw(st.integers(not kinds, 2)) + ["ellipsis"] * draw(
        st.integers(0, spare)
    )
    kinds = draw(st.permutations(kinds + extras))
    masks = {
        f"{kind}Mask": sum(1 << at for at, each in enumerate(kinds) if each == kind)
        for kind in ("shrinkAxis", "newAxis", "ellipsis")
    }
    masks |= {name: draw(st.integers(0, 31)) for name in ("beginMask", "endMask")}
    single = [kind == "shrinkAxis" for kind in kinds]
    begin = [draw(st.integers(-2, 1) if one else POSITIONS) for one in single]
    end = [draw(POSITIONS) for _ in kinds]
    strides = [1 if one else draw(st.sampled_from([1, 1, 2, 3, -1, -2])) for one in single]
    return (begin, end, strides), options("StridedSlice", **masks)


def sliced(x, vectors, masks, dtype="int32"):
    model = Model()
    model.returns(model.op("STRIDED_SLICE", x, *vectors, out=dtype, options=masks))
    return model


@settings(max_examples=settings().max_examples * 3)
@given(subscripts())
def test_formulas_equal_what_litert_computes(subscript):
    agree(sliced(ints("n", "h", "w"), *subscript), [*SIZES, {"n": 7, "h": 2, "w": 3}])


@settings(max_examples=settings().max_examples * 3)
@given(subscripts())
def test_elements_equal_what_litert_computes(subscript):
    graph = agree(sliced(feed(ints(2, 4, 5), {}), *subscript), [{}])
    type_ = loco.type_of(graph.outputs[0])
    assert type_.items or 0 in type_.dims


@pytest.mark.parametrize("begin", [[1, 1, 3], Input((3,), "int32", [0, 1, 3])])
@pytest.mark.parametrize(("end", "strides"), [([1, 3, 2], [1, 2, 1]), ([1, 1, -3], [1, 1, -1])])
def test_offsets_fix_the_lengths_wherever_the_slice_begins(begin, end, strides):
    masks = options("StridedSlice", offset=True, shrinkAxisMask=1)
    graph = agree(sliced(ints("n", "h", "w"), (begin, end, strides), masks))
    assert loco.type_of(graph.outputs[0]).static_dims


def test_an_ellipsis_of_no_axes_is_not_guessed_where_runtimes_disagree():
    masks = options("StridedSlice", ellipsisMask=1, shrinkAxisMask=2)
    graph = infer(sliced(floats(4), ([0, 1], [0, 2], [1, 1]), masks, "float32"))
    assert types(graph)["t0_4"] == "float32[...]"


@pytest.mark.parametrize(("position", "stride"), [(4, 1), (1, -1), (-1, -2)])
def test_a_position_that_litert_does_not_copy_has_a_shape_and_no_value(position, stride):
    masks = options("StridedSlice", shrinkAxisMask=1)
    graph = agree(sliced([5, 6, 7, 8], ([position], [0], [stride]), masks), [{}])
    assert not any(isinstance(item, int) for item in loco.type_of(graph.outputs[0]).items or ())


def test_a_position_before_the_axis_is_its_first():
    masks = options("StridedSlice", shrinkAxisMask=1)
    graph = agree(sliced([5, 6, 7, 8], ([-9], [0], [1]), masks), [{}])
    assert loco.type_of(graph.outputs[0]).items == (5,)


def test_a_position_requires_nothing_of_its_axis():
    masks = options("StridedSlice", shrinkAxisMask=1)
    assert not loco.conditions(agree(sliced(ints("n", "h"), ([2], [3], [1]), masks)))


@pytest.mark.parametrize("vectors", [([1, 0], [3, 1], [1, 1]), ([1], [3], [1, 2])])
def test_entries_that_have_no_axis_are_ignored(vectors):
    graph = agree(sliced([5, 6, 7, 8], vectors, options("StridedSlice")), [{}])
    assert loco.type_of(graph.outputs[0]).items == (6, 7)


@pytest.mark.parametrize("masks", [{"ellipsisMask": 3}, {"ellipsisMask": 2}, {"newAxisMask": 2}])
def test_masks_that_have_no_one_meaning_give_no_shape(masks):
    graph = infer(sliced(ints(2, 3), ([1], [2], [1]), options("StridedSlice", **masks)))
    assert not loco.shape_known(graph.outputs[0])
