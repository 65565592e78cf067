import numpy as np
import pytest

import loco
from building import Builder, floats, region
from loco.interpreter import run


def length(b, x):
    return b.Gather(b.Shape(x), np.int64(0))


def doubled_or_kept(b, flag, x):
    doubled = region(1, lambda r, x: [r.TensorConcat([x, x])])
    return b.If(flag, [x], doubled, region(1, lambda r, x: [x])).results[0]


@pytest.mark.parametrize(("flag", "shape"), [(np.True_, "[2*n]"), (np.False_, "[n]")])
def test_a_known_condition_picks_its_branch(flag, shape):
    b = Builder()
    assert b.text(doubled_or_kept(b, flag, b.input("n"))) == "float32" + shape


@pytest.mark.parametrize(("size", "expected"), [(0, 0), (3, 6), (4, 4)])
def test_a_condition_on_sizes_gives_a_formula(size, expected):
    b = Builder()
    x = b.input("n")
    result = doubled_or_kept(b, b.Less(length(b, x), np.int64(4)), x)
    assert loco.symbolic.evaluate(b.infer(result).dims[0], {"n": size}) == expected
    assert run(b.graph, [floats(size)], [result])[0].shape == (expected,)


def test_a_domain_passes_through_regions():
    b, data = Builder(), floats(1, 2, 2, 3)
    branches = [
        region(1, lambda r, x, op=op: [getattr(r, op)(x, 2)]) for op in ("MaxPool2D", "AvgPool2D")
    ]
    choice = b.If(b.feed(np.array(False)), [b.FeatureEncode(data, "NHWC")], *branches)
    found = b.run(b.FeatureDecode(choice.results[0], "NHWC"))
    np.testing.assert_allclose(found, data.mean((1, 2), keepdims=True), atol=1e-6)


def appending_loop(b, cache, step, limit):
    test = region(4, lambda r, i, cache, step, limit: [r.Less(i, limit)])
    body = region(
        4,
        lambda r, i, cache, step, _: [r.EltwiseAdd(i, np.int64(1)), r.TensorConcat([cache, step])],
    )
    return b.While([np.int64(0), cache], [step, limit], test, body).results[1]


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_growing_loop_has_a_closed_form(trips):
    b = Builder()
    result = appending_loop(b, b.input("past"), b.input(2), length(b, b.input("trips")))
    assert b.text(result) == "float32[past + 2*trips]"
    [found] = run(b.graph, [[9.0], [1.0, 2.0], floats(trips)], [result])
    assert found.tolist() == [9] + [1, 2] * trips


def test_regions_nest():
    b = Builder()
    test = region(1, lambda r, x: [r.Less(length(r, x), np.int64(20))])
    body = region(1, lambda r, x: [doubled_or_kept(r, np.True_, x)])
    assert b.run(b.While([b.feed(floats(3))], [], test, body).results[0]).shape == (24,)


def identity(count):
    return region(count, lambda r, *values: values)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda b, x, flag: b.If(x, [x], identity(1), identity(1)), "must be bool"),
        (lambda b, x, flag: b.If(flag, [x], identity(1), identity(2)), "else_branch has 2 inputs"),
        (
            lambda b, x, flag: b.If(flag, [x], identity(1), region(1, lambda r, x: [x, x])),
            "1 and 2 outputs",
        ),
        (
            lambda b, x, flag: b.If(flag, [x], identity(1), region(1, lambda r, x: [r.Shape(x)])),
            "dtypes differ",
        ),
        (
            lambda b, x, flag: b.While([flag], [], identity(1), region(1, lambda r, x: [x, x])),
            "but gives 2",
        ),
    ],
)
def test_faults_are_named(build, reason):
    b = Builder()
    node = build(b, b.input(2), b.input(dtype=loco.bool_))
    with pytest.raises(loco.ShapeError, match=reason):
        b.infer(node.results[0])
