import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import interpreter
from loco.dialects import canonical as c
from loco.layout import Layout, transfer, transfer_shape
from loco.passes import FoldConstants, MergeTransfers, standard_passes
from loco.rewrite import Phase


def transfers(graph):
    return [(n.source, n.target) for n in graph if isinstance(n, c.LayoutTransfer)]


def chain(dims, *steps, layout=None):
    """A graph of transfers. A step is a source, a target and perhaps a plain shape."""
    graph = loco.Graph()
    value = graph.input("x", loco.float32, dims, layout=layout)
    for source, target, *shape in steps:
        operand = graph.add(c.ConstGen(list(shape[0]))) if shape else None
        value = graph.add(c.LayoutTransfer(value, source, target, operand))
    graph.output("y", value)
    return graph


def merged(graph):
    """The transfers that the pass leaves. The result must not change, even on dirty padding."""
    dims = graph.inputs[0].shape
    array = np.arange(1, 1 + np.prod(dims), dtype=np.float32).reshape(dims)
    [before] = interpreter.run(graph, [array])
    MergeTransfers().run(graph)
    np.testing.assert_array_equal(interpreter.run(graph, [array])[0], before, strict=True)
    return transfers(graph)


@pytest.mark.parametrize("layout", [None, "NCHW"])
def test_packing_and_unpacking_cancel_on_symbolic_dims(layout):
    graph = loco.Graph()
    x = graph.input("x", loco.float32, ["n", "c", "h", "w"], layout=layout)
    packed = graph.add(c.LayoutTransfer(x, "NCHW", "NC1HWC0"))
    back = graph.add(c.LayoutTransfer(packed, "NC1HWC0", "NCHW", graph.add(c.Shape(x))))
    output = graph.output("y", back)
    assert MergeTransfers().run(graph)
    assert output.value is x


@pytest.mark.parametrize("depth", [2, 5])
def test_cropping_or_exposing_padding_is_kept(depth):
    steps = ("NCHW", "NCHW8c"), ("NCHW8c", "NCHW", (1, depth, 2, 2))
    assert len(merged(chain((1, 3, 2, 2), *steps))) == 2


@pytest.mark.parametrize(("depth", "left"), [(8, []), (5, [("NCHW8c", "NCHW8c")])])
def test_unpacking_and_packing_cancel_only_without_padding(depth, left):
    steps = ("NCHW8c", "NHWC", (1, 2, 3, depth)), ("NHWC", "NCHW8c")
    assert merged(chain((1, 1, 2, 3, 8), *steps, layout="NCHW8c")) == left


def test_axes_renamed_on_the_way_are_not_merged():
    assert len(merged(chain((2, 2, 2, 2), ("NCHW", "NHWC"), ("ND", "HWCN")))) == 2
    assert len(merged(chain((2, 2, 2, 2), ("NCHW", "NHWC"), ("NHWC", "FRACTAL_NZ")))) == 2


NAMED = ["NCHW", "NHWC", "HWCN", "NC1HWC0", "NHWC8c", "FRACTAL_Z", "C1HWNCoC0"]


@given(
    st.lists(st.sampled_from(NAMED), min_size=3, max_size=5),
    st.fixed_dictionaries({axis: st.sampled_from([1, 2, 3, 16]) for axis in "NCH"}),
)
def test_a_chain_over_named_axes_becomes_at_most_one_transfer(names, sizes):
    def plain(layout):
        return [sizes.get(axis, 2) for axis in layout.axes]

    layouts, steps = [Layout.of(name) for name in names], []
    for source, target in itertools.pairwise(layouts):
        shape = [plain(source if target.is_blocked else target)] if source.is_blocked else []
        steps.append((source, target, *shape))
    first = layouts[0]
    dims = transfer_shape(plain(first), first.axes, first, dtype=loco.float32)
    assert merged(chain(dims, *steps, layout=first)) in ([], [(names[0], names[-1])])


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 3, 70, 130)])
def test_weights_are_repacked_by_folding(shape):
    weights = np.random.default_rng(0).random(shape, np.float32)
    graph = loco.Graph()
    packed = graph.add(c.LayoutTransfer(graph.add(c.ConstGen(weights)), "HWCN", "FRACTAL_Z"))
    output = graph.output("y", packed)
    FoldConstants().run(graph)
    expected = loco.Tensor(transfer(weights, "HWCN", "FRACTAL_Z"), layout="FRACTAL_Z")
    assert output.value.tensor == expected


def test_the_standard_passes_merge_and_fold():
    graph = chain((1, 3, 2, 2), ("NCHW", "FRACTAL_Z"), ("FRACTAL_Z", "NCHW", (1, 3, 2, 2)))
    weights = graph.add(c.ConstGen(np.ones((1, 1, 1, 1), np.int8)))
    graph.output("w", graph.add(c.LayoutTransfer(weights, "NCHW", "C1HWNCoC0")))
    Phase(standard_passes()).run(graph)
    assert transfers(graph) == []
