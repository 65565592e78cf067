"""Recurrent layers, for any number of steps, and their cells."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from loco import Builder, Declined, Expanded, ShapeError, Var, equal
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.products import require_ranks

Layer: TypeAlias = Callable[
    [Builder, Var, Sequence[Var], Sequence[Var | None], bool], Sequence[Var]
]
"""One direction of one layer: from the input, the states, the parameters and whether it runs
backwards, to every hidden state and the last states. The parameters are two weights, two biases
and a projection."""


def _reordered(b: Builder, x: Var, order: Sequence[int]) -> Var:
    """The blocks of rows of torch's gates, in the builder's order."""
    blocks = b.split(x, len(order))
    return b.concat([blocks[index] for index in order])


def _joint(first: Var | None, second: Var | None) -> Var | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _lstm(
    b: Builder, x: Var, states: Sequence[Var], parameters: Sequence[Var | None], reverse: bool
) -> Sequence[Var]:
    if len(states) != 2:
        raise ShapeError(f"an LSTM has two states, not {len(states)}")
    w_ih, w_hh, bias = (
        None if each is None else _reordered(b, each, (0, 3, 1, 2))
        for each in (*parameters[:2], _joint(*parameters[2:4]))
    )
    assert w_ih is not None and w_hh is not None
    return b.lstm(
        x,
        w_ih,
        w_hh,
        bias,
        initial_hidden=states[0],
        initial_cell=states[1],
        projection=parameters[4],
        reverse=reverse,
    )


def _gru(
    b: Builder, x: Var, states: Sequence[Var], parameters: Sequence[Var | None], reverse: bool
) -> Sequence[Var]:
    w_ih, w_hh, b_ih, b_hh = (
        None if each is None else _reordered(b, each, (1, 0, 2)) for each in parameters[:4]
    )
    assert w_ih is not None and w_hh is not None
    return b.gru(
        x,
        w_ih,
        w_hh,
        b_ih,
        recurrent_bias=b_hh,
        initial_hidden=states[0],
        reset_after=True,
        reverse=reverse,
    )


def _plain(activation: str) -> Layer:
    def layer(
        b: Builder, x: Var, states: Sequence[Var], parameters: Sequence[Var | None], reverse: bool
    ) -> Sequence[Var]:
        w_ih, w_hh, b_ih, b_hh, _ = parameters
        assert w_ih is not None and w_hh is not None
        fields = {"initial_hidden": states[0], "activations": (activation,), "reverse": reverse}
        return b.rnn(x, w_ih, w_hh, _joint(b_ih, b_hh), **fields)

    return layer


def _stacked(
    b: Builder,
    layer: Layer,
    input: Var,
    states: Sequence[Var],
    params: Sequence[Var],
    has_biases: bool,
    num_layers: int,
    drops: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Expanded:
    require_ranks(*[(x, 3) for x in (input, *states)])
    if drops and num_layers > 1:
        raise Declined("dropout between layers is random; export the model after `eval()`")
    directions = (False, True)[: 1 + bidirectional]
    count = num_layers * len(directions)
    width, spare = divmod(len(params), max(count, 1))
    if count < 1 or spare or width - 2 * has_biases not in (2, 3):
        raise ShapeError(f"{len(params)} parameters do not fit {num_layers} layers")
    for state in states:
        b.require(equal(state.shape[0], count), "each layer and direction has a state")
    x = b.moveaxis(input, 0, 1) if batch_first else input
    b.require(x.shape[0] >= 1, "a sequence needs a step")
    lasts: list[Sequence[Var]] = []
    for _ in range(num_layers):
        outputs = []
        for reverse in directions:
            index = len(lasts)
            own: list[Var | None] = [*params[index * width : (index + 1) * width], None]
            if not has_biases:
                own[2:2] = None, None
            every, *last = layer(b, x, [state[index] for state in states], own[:5], reverse)
            outputs.append(every)
            lasts.append(last)
        x = b.concat(outputs, axis=2) if bidirectional else outputs[0]
    return [b.moveaxis(x, 0, 1) if batch_first else x, *map(b.stack, zip(*lasts, strict=True))]


def _step(
    b: Builder, layer: Layer, input: Var, states: Sequence[Var], *parameters: Var | None
) -> Sequence[Var]:
    return layer(b, b.expand_dims(input), states, (*parameters, None), False)[1:]


@torch_op("lstm.input")
def lstm(
    b: Builder,
    input: Var,
    hx: Sequence[Var],
    params: Sequence[Var],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Expanded:
    options = has_biases, num_layers, train and dropout > 0, bidirectional, batch_first
    return _stacked(b, _lstm, input, hx, params, *options)


@torch_op("lstm_cell")
def lstm_cell(
    b: Builder,
    input: Var,
    hx: Sequence[Var],
    w_ih: Var,
    w_hh: Var,
    b_ih: Var | None = None,
    b_hh: Var | None = None,
) -> Expanded:
    return _step(b, _lstm, input, hx, w_ih, w_hh, b_ih, b_hh)


def _with_one_state(name: str, layer: Layer) -> None:
    def whole(
        b: Builder,
        input: Var,
        hx: Var,
        params: Sequence[Var],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> Expanded:
        options = has_biases, num_layers, train and dropout > 0, bidirectional, batch_first
        return _stacked(b, layer, input, [hx], params, *options)

    def cell(
        b: Builder,
        input: Var,
        hx: Var,
        w_ih: Var,
        w_hh: Var,
        b_ih: Var | None = None,
        b_hh: Var | None = None,
    ) -> Var:
        return _step(b, layer, input, [hx], w_ih, w_hh, b_ih, b_hh)[0]

    whole.__name__, cell.__name__ = name, f"{name}_cell"
    torch_op(f"{name}.input")(whole)
    torch_op(f"{name}_cell")(cell)


_with_one_state("gru", _gru)
_with_one_state("rnn_tanh", _plain("tanh"))
_with_one_state("rnn_relu", _plain("relu"))
