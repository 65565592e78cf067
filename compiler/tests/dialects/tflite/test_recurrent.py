"""Recurrent layers, lowered and interpreted, against LiteRT's first run."""

import numpy as np
import pytest

import loco
from dialects.tflite.models import Input, Model, feed, options, run
from loco import interpreter
from loco.dialects.canonical import CANONICAL
from loco.dialects.tflite import read_model
from loco.passes import lower

SIZES = {"h": 4}
BATCH, DEPTH, CELLS = 2, 3, 5
TANH, RELU6 = 4, 3


class Layer(Model):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def random(self, *shape):
        return self.generator.uniform(-1, 1, shape).astype("float32")

    def data(self, *dims):
        return Input(dims, data=self.random(*[SIZES.get(dim, dim) for dim in dims]))

    def sequence(self, time_major):
        return self.data("h", BATCH, DEPTH) if time_major else self.data(BATCH, "h", DEPTH)

    def gates(self, *shape, count=4, coupled=False):
        return [None] * coupled + [self.random(*shape) for _ in range(count - coupled)]

    def lstm(self, width=CELLS, coupled=False, diagonal=False):
        return [
            *self.gates(CELLS, DEPTH, coupled=coupled),
            *self.gates(CELLS, *[width] * (not diagonal), coupled=coupled),
            *self.gates(CELLS, count=3, coupled=coupled),
            *self.gates(CELLS, coupled=coupled),
            *([None] * 2 if width == CELLS else [self.random(width, CELLS), self.random(width)]),
        ]

    def states(self, width=CELLS):
        return self.state(BATCH, width), self.state(BATCH, CELLS)

    def rnn(self):
        weights = self.random(CELLS, DEPTH), self.random(CELLS, CELLS), self.random(CELLS)
        return *weights, self.state(BATCH, CELLS)

    def check(self, name, *operands, count=1, options):
        self.returns(*self.op(name, *operands, out=["float32"] * count, options=options))
        graph = read_model(self.content(), inputs=self.named_dims())
        lower(graph)
        assert loco.verify(graph, [CANONICAL]) == []
        results = interpreter.run(graph, [feed(spec, SIZES) for spec in self.specs.values()])
        runtime = run(self, SIZES)
        for got, index in zip(results, self.table.outputs, strict=True):
            np.testing.assert_allclose(got, runtime.get_tensor(index), atol=1e-4, strict=True)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    ("width", "time_major", "activation"), [(5, True, TANH), (4, False, RELU6)]
)
def test_sequence_lstm(coupled, normalised, width, time_major, activation):
    m = Layer()
    scales = m.gates(CELLS, coupled=coupled) if normalised else []
    fields = {"timeMajor": time_major, "fusedActivationFunction": activation}
    m.check(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *(m.sequence(time_major), *m.lstm(width, coupled), *m.states(width), *scales),
        options=options("UnidirectionalSequenceLSTM", cellClip=0.8, projClip=0.9, **fields),
    )


def test_diagonal_recurrent_weights():
    m, fields = Layer(), {"fusedActivationFunction": TANH, "diagonalRecurrentTensors": True}
    m.check(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *(m.sequence(False), *m.lstm(diagonal=True), *m.states()),
        options=options("UnidirectionalSequenceLSTM", **fields),
    )


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
@pytest.mark.parametrize(
    ("auxiliary", "merge"),
    [("none", True), ("backward", False), ("backward", True), ("weighted", False)],
)
def test_both_directions(kind, auxiliary, merge):
    m = Layer()
    x = m.sequence(merge)
    cells = (
        [*m.lstm(), *m.lstm(), *m.states(), *m.states()] if kind == "LSTM" else [*m.rnn(), *m.rnn()]
    )
    count = 8 if kind == "LSTM" else 2
    weights = m.gates(CELLS, DEPTH, count=count) if auxiliary == "weighted" else [None] * count
    fields = {"timeMajor": merge, "mergeOutputs": merge, "fusedActivationFunction": TANH}
    m.check(
        f"BIDIRECTIONAL_SEQUENCE_{kind}",
        *(x, *cells, None if auxiliary == "none" else m.sequence(merge), *weights),
        count=2 - merge,
        options=options(f"BidirectionalSequence{kind}", **fields),
    )


@pytest.mark.parametrize("activation", range(6))
def test_each_activation(activation):
    m = Layer()
    chosen = options("SequenceRNN", fusedActivationFunction=activation)
    m.check("UNIDIRECTIONAL_SEQUENCE_RNN", m.sequence(False), *m.rnn(), options=chosen)


def test_single_steps():
    m = Layer()
    m.check("RNN", m.data(BATCH, DEPTH), *m.rnn(), options=options("RNN"))
    m, chosen = Layer(), options("LSTM", fusedActivationFunction=TANH)
    m.check("LSTM", m.data(BATCH, DEPTH), *m.lstm(4), *m.states(4), options=chosen)


def test_basic_lstm():
    m, chosen = Layer(), options("LSTM", kernelType=1, fusedActivationFunction=TANH)
    operands = m.data("h", 3), m.data("h", 5), m.random(20, 8), m.random(20), m.data("h", 5)
    m.check("LSTM", *operands, count=4, options=chosen)


def test_svdf():
    m, chosen = Layer(), options("SVDF", rank=2, fusedActivationFunction=TANH)
    weights = m.random(6, DEPTH), m.random(6, 4), m.random(3)
    m.check("SVDF", m.data(BATCH, DEPTH), *weights, m.state(BATCH, 24), options=chosen)
