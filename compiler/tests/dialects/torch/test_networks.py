"""Products, norms, attention, recurrent layers and reductions, held to torch."""

import pytest

torch = pytest.importorskip("torch")

from aten_calls import Unsupported, check_call, check_refusal  # noqa: E402

aten = torch.ops.aten
_RANDOM = torch.Generator().manual_seed(0)


def x(*shape):
    return torch.randn(shape, generator=_RANDOM)


def recurrent(overload, gates, *, layers=1, both=False, biases=True, first=False, width=4):
    """A call on 5 steps of 2 sequences. With a `width` other than its 4 units, an LSTM projects."""
    sides, rows, params = 1 + both, gates * 4, []
    for index in range(layers * sides):
        params += [x(rows, 3 if index < sides else sides * width), x(rows, width)]
        params += [x(rows), x(rows)][: 2 * biases] + [x(width, 4)][: width != 4]
    hidden = x(layers * sides, 2, width)
    states = [hidden, x(layers * sides, 2, 4)] if gates == 4 else hidden
    source = x(2, 5, 3) if first else x(5, 2, 3)
    return overload, (source, states, params, biases, layers, 0.0, False, both, first)


ATTENTION = aten.scaled_dot_product_attention.default
BLIND_ROW = torch.tensor([[True, False, True], [False, False, False]])
CHANNELS = x(2, 6, 5), x(6), x(6), x(6), x(6).abs()
CALLS = [
    (aten.linear.default, (x(2, 5, 3), x(4, 3), x(4))),
    (aten.addmm.default, (x(4) * torch.nan, x(2, 3), x(3, 4)), {"beta": 0, "alpha": 2}),
    (aten.tensordot.default, (x(2, 1, 3), x(4, 3, 5), [1, 2], [0, 1])),
    (aten._pdist_forward.default, (x(7, 3), 3.0)),
    (aten._cdist_forward.default, (x(2, 4, 3), x(5, 3), 1.0, None)),
    (aten.batch_norm.default, (*CHANNELS, False, 0.1, 1e-5, False)),
    (aten._native_batch_norm_legit_no_training.default, (*CHANNELS, 0.1, 1e-5)),
    (aten._native_batch_norm_legit_functional.default, (*CHANNELS, True, 0.1, 1e-5)),
    (aten.native_group_norm.default, (*CHANNELS[:3], 2, 6, 5, 3, 1e-5)),
    (
        aten.native_group_norm_backward.default,
        (x(2, 6, 5), x(2, 6, 5), x(2, 3), x(2, 3), x(6), 2, 6, 5, 3, [True] * 3),
    ),
    (
        aten.native_layer_norm_backward.default,
        (x(2, 3, 5), x(2, 3, 5), [5], x(2, 3, 1), x(2, 3, 1), x(5), x(5), [True] * 3),
    ),
    (aten._weight_norm.default, (x(4, 3, 2), x(4, 1, 1), 0)),
    (aten._weight_norm.default, (x(4, 3, 2), x(), -1)),
    (aten._weight_norm_interface.default, (x(4, 3, 2), x(1, 1, 2), 2)),
    (aten._safe_softmax.default, (BLIND_ROW.float().log(), -1)),
    (ATTENTION, (x(2, 4), x(3, 4), x(3, 5), BLIND_ROW)),
    (ATTENTION, (x(6, 2, 4), x(1, 3, 4), x(1, 3, 5), BLIND_ROW.float().log())),
    (ATTENTION, (x(2, 6, 5, 4), x(2, 3, 7, 4), x(2, 3, 7, 4)), {"enable_gqa": True}),
    (ATTENTION, (x(2, 6, 5, 4), x(2, 3, 7, 4), x(2, 2, 7, 4)), {"enable_gqa": True}),
    (ATTENTION, (x(2, 3, 5, 4), x(2, 3, 7, 4), x(2, 3, 7, 4)), {"is_causal": True, "scale": 2.0}),
    (ATTENTION, (x(2, 3, 2, 5, 4), x(3, 2, 7, 4), x(3, 2, 7, 4), x(3, 1, 5, 7))),
    recurrent(aten.lstm.input, 4, layers=2, both=True, first=True),
    recurrent(aten.lstm.input, 4, biases=False, width=3),
    recurrent(aten.gru.input, 3, layers=2, both=True),
    recurrent(aten.rnn_tanh.input, 1, biases=False),
    recurrent(aten.rnn_relu.input, 1, both=True),
    (aten.lstm_cell.default, (x(2, 3), [x(2, 4), x(2, 4)], x(16, 3), x(16, 4), x(16), x(16))),
    (aten.gru_cell.default, (x(2, 3), x(2, 4), x(12, 3), x(12, 4), None, x(12))),
    (aten.rnn_relu_cell.default, (x(2, 3), x(2, 4), x(4, 3), x(4, 4))),
    (aten.sum.dim_IntList, (x(2, 3) > 0, [])),
    (aten.any.dims, (x(2, 3), [])),
    (aten.var_mean.correction, (x(2, 3), [1]), {"correction": 0.5}),
    (aten.max.dim, (x(), -1)),
    (aten.topk.default, (x(2, 5), 3)),
    (aten.diff.default, (x(2, 5) > 0, 2, -1, x(2, 1) > 0)),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call[0]))
def test_a_call_gives_torchs_results(call):
    check_call(*call)


def test_a_hidden_update_of_running_statistics_is_declined():
    operands = [each.clone() for each in CHANNELS]
    with pytest.raises(Unsupported):
        check_call(aten.batch_norm.default, (*operands, True, 0.1, 1e-5, False))


@pytest.mark.parametrize(
    ("overload", "args"),
    [
        (aten.bmm.default, (x(1, 2, 3), x(4, 3, 2))),
        (aten.addmm.default, (x(3, 2, 4), x(2, 3), x(3, 4))),
        (aten.amax.default, (x(2, 0), [1])),
        (aten.layer_norm.default, (x(2, 3), [2])),
    ],
)
def test_what_torch_refuses_is_refused(overload, args):
    assert check_refusal(overload, args, {})


@pytest.mark.parametrize(
    "call",
    [
        (aten.einsum.default, ("...ik,...j->ij", [x(4, 2, 3), x(3)])),
        (aten.group_norm.default, (x(0, 2), 1, x(2), x(2))),
        (aten.mean.dim, (x(2, 0), [1])),
        (aten.mm.default, (torch.full((2, 3), 100, dtype=torch.int8), torch.ones(3, 2).char())),
        *[call for call in CALLS if call[0] in (ATTENTION, aten.lstm.input, aten.gru.input)],
    ],
    ids=lambda call: str(call[0]),
)
def test_the_written_model_gives_torchs_results(call):
    pytest.importorskip("onnxruntime")
    check_call(*call, onnx=True)
