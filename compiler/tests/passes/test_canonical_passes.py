import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import loco
from building import Builder, floats, ints, region
from loco import passes, testing
from loco.dialects import canonical as c
from loco.interpreter import run
from loco.ir import walk
from loco.rewrite import Phase, Strategy


def kinds(graph):
    return [type(n).__name__ for n in walk(graph) if not isinstance(n, loco.Pull | loco.Push)]


def after(b, value, *steps):
    """The ops that are left, once it is shown that the result is the same."""
    b.graph.output("y", value)
    [expected] = run(b.graph, b.feeds)
    Phase(steps).run(b.graph)
    [found] = run(b.graph, b.feeds)
    np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
    assert not loco.verify(b.graph)
    return kinds(b.graph)


def dynamic(b, names, *shape):
    pull = b.input(*names)
    b.feeds[pull] = floats(*shape)
    return pull


def test_dead_nodes_go_and_inputs_stay():
    b = Builder()
    x, unused = b.feed(floats(2)), b.feed(floats(3))
    b.ReLU(b.Tanh(unused))
    branches = [region(1, lambda r, v: [(r.Tanh(v), v)[1]]) for _ in range(2)]
    chosen = b.If(b.feed(np.array(True)), [x], *branches).results[0]
    assert after(b, chosen, passes.RemoveDeadNodes()) == ["If"]
    assert len(b.graph.inputs) == 3


def test_forwards_are_bypassed():
    b = Builder()
    value = b.Forward(b.ReLU(b.Forward(b.Forward(b.feed(floats(2))))))
    assert after(b, value, passes.RemoveForwards()) == ["ReLU"]


def test_the_first_of_two_reshapes_is_skipped():
    b = Builder()
    value = b.FixedReshape(b.FixedReshape(b.feed(floats(2, 6)), (3, 4)), (12,))
    assert after(b, value, passes.SimplifyReshapes()) == ["FixedReshape"]


@pytest.mark.parametrize(("target", "left"), [((-1, 6), []), ((6, -1), ["FixedReshape"])])
def test_a_reshape_goes_only_if_it_keeps_the_shape_at_every_size(target, left):
    b = Builder()
    value = b.FixedReshape(dynamic(b, ["n", 6], 6, 6), target)
    assert after(b, value, passes.SimplifyReshapes()) == left


@pytest.mark.parametrize("order", ["".join(p) for p in itertools.permutations("NHWC")])
def test_an_encode_and_a_decode_cancel_or_leave_a_transpose(order):
    b = Builder()
    value = b.FeatureDecode(b.FeatureEncode(b.feed(floats(2, 3, 4, 5)), "NHWC"), order)
    assert after(b, value, passes.CancelCodecs()) == ["TensorTranspose"] * (order != "NHWC")


def test_a_decode_sinks_to_meet_an_encode():
    b = Builder()
    pooled = b.MaxPool2D(b.FeatureEncode(b.feed(floats(1, 4, 4, 3)), "NHWC"), window=(2, 2))
    biased = b.TensorBiasAdd(b.FeatureDecode(pooled, "NHWC"), b.BiasEncode(floats(3)))
    again = b.MaxPool2D(b.FeatureEncode(b.ReLU(biased), "NHWC"), window=(2, 2))
    left = after(b, b.FeatureDecode(again, "NHWC"), passes.SinkDecodes(), passes.CancelCodecs())
    assert [kind for kind in left if kind.startswith("Feature")] == [
        *("FeatureEncode", "FeatureBiasAdd", "FeatureDecode")
    ]


@pytest.mark.parametrize("axis", range(-4, 4))
def test_a_decode_sinks_only_below_a_bias_on_the_depth(axis):
    b = Builder()
    decoded = b.FeatureDecode(b.FeatureEncode(b.feed(floats(3, 3, 3, 3)), "NCHW"), "NHWC")
    left = after(b, b.TensorBiasAdd(decoded, b.BiasEncode(floats(3)), axis), passes.SinkDecodes())
    assert ("FeatureBiasAdd" in left) == (axis % 4 == 3)


def test_a_branch_is_chosen_by_a_declared_range():
    b = Builder()
    x = dynamic(b, ["n"], 5)
    b.graph.declare("n >= 3")
    branches = region(1, lambda r, v: [r.Tanh(v)]), region(1, lambda r, v: [r.ReLU(v)])
    chosen = b.If(b.Less(b.Shape(x), ints(2)), [x], *branches).results[0]
    assert after(b, chosen, passes.RemoveDeadBranches()) == ["ReLU"]


def test_constants_fold_through_domains():
    b = Builder()
    lhs, rhs = b.MatrixEncode(floats(4, 5)), b.MatrixEncode(floats(6, 5), "WH")
    value = b.Tanh(b.MatrixDecode(b.MatMul(lhs, rhs)))
    assert after(b, value, passes.FoldConstants()) == ["ConstGen"]


def test_a_static_dim_of_a_dynamic_tensor_folds():
    b = Builder()
    value = b.Gather(b.Shape(dynamic(b, ["n", 3], 2, 3)), ints(1))
    assert after(b, value, passes.FoldConstants()) == ["ConstGen"]


@pytest.mark.parametrize(("count", "last"), [(25, "ConstGen"), (26, "Fill")])
def test_folding_has_a_cap(count, last):
    b = Builder()
    used = b.graph.output("count", b.graph.add(c.ConstGen(ints(count))))
    fill = b.Fill(used.value, b.graph.output("one", b.graph.add(c.ConstGen(np.float32(1)))).value)
    out = b.graph.output("y", fill)
    passes.FoldConstants(max_bytes=100).run(b.graph)
    assert type(out.value).__name__ == last


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_large_weight_is_transposed_only_if_that_frees_it(is_shared):
    b = Builder()
    weight = b.graph.add(c.ConstGen(floats(20, 20)))
    value = b.TensorTranspose(weight, (1, 0))
    value = b.EltwiseAdd(value, b.EltwiseMul(weight, b.feed(floats(1)))) if is_shared else value
    assert ("TensorTranspose" in after(b, value, passes.FoldConstants(100))) == is_shared


def test_a_random_op_is_neither_folded_nor_merged():
    @loco.op(loco.Dialect("dice"))
    class Noise(c.ReLU):
        is_random = True

    b = Builder()
    seed = b.graph.add(c.ConstGen(floats(2)))
    b.graph.output("y", b.EltwiseSub(b.graph.add(Noise(seed)), b.graph.add(Noise(seed))))
    assert not Phase(passes.standard_passes()).run(b.graph)


def test_duplicates_merge_transitively():
    b = Builder()
    x = b.feed(floats(40))
    twins = [b.Tanh(b.EltwiseAdd(x, floats(40))) for _ in range(2)]
    left = after(b, b.EltwiseMul(*twins), passes.MergeDuplicates())
    assert left == ["ConstGen", "EltwiseAdd", "Tanh", "EltwiseMul"]


def test_constants_that_differ_in_one_bit_stay_apart():
    b = Builder()
    plain, signed = np.zeros(5000, "f"), np.zeros(5000, "f")
    signed[4321] = -0.0
    left = after(b, b.TensorConcat([plain, signed, plain.copy()], 0), passes.MergeDuplicates())
    assert left.count("ConstGen") == 2


@pytest.mark.parametrize(("other", "count"), [("ReLU", 1), ("Tanh", 2)])
def test_regions_are_compared_by_their_structure(other, count):
    b = Builder()
    x, flag = b.feed(floats(2)), b.feed(np.array(True))

    def choice(name):
        first = region(1, lambda r, v: [getattr(r, name)(v)])
        return b.If(flag, [x], first, region(1, lambda r, v: [v])).results[0]

    value = b.EltwiseAdd(choice("ReLU"), choice(other))
    assert after(b, value, passes.MergeDuplicates()).count("If") == count


def test_a_size_is_computed_once_whichever_tensor_it_is_read_from():
    b = Builder()
    x = dynamic(b, ["n", "m"], 2, 3)
    value = b.TensorConcat([b.Shape(x), b.Shape(b.ReLU(x))], 0)
    assert after(b, value, passes.MergeSizes()) == ["Shape", "TensorConcat"]


def assert_keeps_results(sample, steps):
    graph, expected = sample.graph, sample.outputs
    assume(not loco.apply(c.CanonicalShapeInferenceRule(), assume=False).check(graph))
    for step in steps:
        try:
            step.run(graph)
            outputs = run(graph, sample.inputs)
        except loco.ShapeError as error:
            # Such a graph is an error, which a simpler form of it can bring to light.
            assume("only for empty inputs" not in error.reason or all(sample.sizes.values()))
            raise
        assert not loco.verify(graph)
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-3, rtol=1e-3, strict=True)


@given(testing.graphs(), st.permutations(passes.standard_passes()))
def test_no_pass_changes_a_result(sample, steps):
    assert_keeps_results(sample, steps)


@given(testing.graphs(), st.sampled_from(Strategy))
def test_no_phase_changes_a_result(sample, strategy):
    assert_keeps_results(sample, [Phase(passes.standard_passes(), strategy)])
