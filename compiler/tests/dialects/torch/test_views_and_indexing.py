"""torch's views, movement and indexing, held to torch."""

import numpy as np
import pytest

import loco
from loco.dialects.torch import class_for
from loco.interpreter import run

torch = pytest.importorskip("torch")
aten_calls = pytest.importorskip("aten_calls")
aten, tensor = torch.ops.aten, torch.tensor

X = torch.arange(24.0).reshape(2, 3, 4)
M = torch.arange(20.0).reshape(5, 4) - 7
ROWS, PAIR = tensor([2, 0, 2]), tensor([[1], [-1]])
CALLS = [
    (aten.view.default, X, [-1, 4]),
    (aten.unflatten.int, X, 2, [2, -1]),
    (aten.squeeze.dims, X[:1], [0, 1]),
    (aten.expand.default, X[:, :1], [5, -1, 3, 4]),
    (aten.unfold.default, X, 1, 2, 1),
    (aten.diagonal.default, X, -1, 2, 1),
    (aten.slice.Tensor, X, 2, -3, 2**63 - 1, 2),
    (aten.narrow.Tensor, X, 2, tensor(-3), 2),
    (aten.chunk.default, X, 3, 2),
    (aten.split.Tensor, M, 2),
    (aten.cat.default, [X, torch.zeros(0, dtype=torch.float64), X.long()], -1),
    (aten.reflection_pad1d.default, X, [3, -2]),
    (aten.pad.default, X, [2, -1], "circular"),
    (aten.repeat_interleave.self_Tensor, X, ROWS, 1),
    (aten.index.Tensor, X, [PAIR, None, ROWS]),
    (aten.index.Tensor, X, [None, X[0] > 4]),
    (aten.index_put.default, X, [PAIR, None, ROWS], torch.ones(3), True),
    (aten.index_put.default, X, [None, tensor([2, 0])], X[:, :2] * 2),
    (aten.index_put.default, X, [None, ROWS > 0], tensor(5.0)),
    (aten.index_put.default, X, [X[..., 0] > 4], M[0]),
    (aten.scatter_reduce.two, M, 0, ROWS[:, None], M, "mean"),
    (aten.masked_scatter.default, X, M[1] > -2, M),
    (aten.where.default, X > 7),
    (aten.embedding_dense_backward.default, M[:3], ROWS, 6, 0, True),
    (aten.embedding_dense_backward.default, M[:3], ROWS, 6, -1, False),
    (aten.one_hot.default, ROWS),
    (aten._unique2.default, ROWS, True, True, True),
    (aten.bucketize.Tensor, X, torch.arange(100) // 3),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call[0]))
def test_a_call_gives_what_torch_does(call):
    aten_calls.check_call(call[0], call[1:])


@pytest.mark.parametrize("mode", [0, 1, 2])
@pytest.mark.parametrize("include_last_offset", [False, True])
@pytest.mark.parametrize("padding", [-1, 2])
def test_bags_are_pooled(mode, include_last_offset, padding):
    indices, offsets = tensor([1, 2, 4, 0, 2, 3]), tensor([0, 2, 2, 6])
    args = (M, indices, offsets, False, mode, False, None, include_last_offset, padding)
    overload = aten._embedding_bag.default
    aten_calls.check_call(overload, args, expected=overload(*args)[0])


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        (
            "as_strided",
            {"size": (3, 2), "stride": (2, 5), "storage_offset": 1},
            X.as_strided((3, 2), (2, 5), 1),
        ),
        ("resize", {"size": (5, 2)}, X.clone().resize_(5, 2)),
        ("sym_stride.int", {"dim": 0}, X.stride(0)),
        ("sym_storage_offset", {}, 0),
        ("sym_is_contiguous", {}, True),
    ],
)
def test_the_memory_of_a_dense_tensor(name, arguments, expected):
    graph = loco.Graph()
    x = graph.input("x", loco.float32, ["a", "b", 4])
    node = graph.add(class_for(f"loco.dense.{name}").called_with({"self": x, **arguments}))
    graph.output("y", node)
    np.testing.assert_array_equal(run(graph, [X.numpy()])[0], aten_calls.array_of(expected))


@pytest.mark.parametrize(("traced_ones", "rank"), [((), 2), ((0,), 1)])
def test_squeeze_follows_the_trace_where_a_size_is_open(traced_ones, rank):
    b = loco.Builder()
    x = b.input("x", loco.float32, ["n", 4])
    assert b.call(class_for("squeeze.dim"), input=x, dim=0, traced_ones=traced_ones).ndim == rank
