"""Element-wise, creation and random ops, held to torch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from aten_calls import check_call, check_refusal, graph_of  # noqa: E402

from loco.interpreter import run  # noqa: E402

aten = torch.ops.aten
X = torch.linspace(-4, 7, 12).reshape(3, 4)
ROW = torch.tensor([2.0, -3.0, 0.5, 1.5])
INTS = torch.arange(-5, 7).reshape(3, 4)
MASK = X > 0
Z = torch.complex(X, X.flip(0))

REAL_CALLS = [
    (aten.add.Tensor, (INTS, 1.5), {}),
    (aten.add.Tensor, (X.half(), torch.tensor(2.0, dtype=torch.float64)), {"alpha": 3}),
    (aten.rsub.Scalar, (X, 1, 2), {}),
    (aten.mul.Tensor, (X.half() / 64, 1e5), {}),
    (aten.mul.Scalar, (MASK, 2), {}),
    (aten.div.Tensor, (INTS, 2), {}),
    (aten.div.Scalar_mode, (INTS, -2), {"rounding_mode": "floor"}),
    (aten.div.Tensor_mode, (X, ROW), {"rounding_mode": "trunc"}),
    (aten.pow.Scalar, (2, X), {}),
    (aten.pow.Tensor_Scalar, (INTS, 3), {}),
    (aten.pow.Tensor_Tensor, (INTS.reshape(12, 1), INTS.reshape(12)), {}),
    (aten.min.other, (INTS, ROW), {}),
    (aten.clamp.default, (INTS, None, 2.5), {}),
    (aten.__and__.Tensor, (MASK, INTS), {}),
    (aten.__rshift__.Scalar, (INTS, 1), {}),
    (aten.ge.Scalar, (INTS, 0.5), {}),
    (aten.where.ScalarOther, (MASK, INTS, 0.5), {}),
    (aten.where.Scalar, (MASK, 1, 0), {}),
    (aten.masked_fill.Scalar, (X, MASK, -np.inf), {}),
    (aten.gelu.default, (X,), {"approximate": "tanh"}),
    (aten.elu.default, (X, 2, 3, 0.5), {}),
    (aten.prelu.default, (X, ROW), {}),
    (aten.glu.default, (X,), {}),
    (aten.type_as.default, (X, INTS), {}),
    (aten.to.dtype, (X, torch.bool), {}),
    (aten.fill.Tensor, (INTS, torch.tensor(2.5)), {}),
    (aten.new_ones.default, (MASK, []), {}),
    (aten.full.default, ([2, 0], True), {}),
    (aten.arange.start_step, (0, 1, 0.3), {}),
    (aten.arange.start_step, (0, 8, 2.0), {}),
    (aten.arange.start_step, (0, 5, 1.5), {"dtype": torch.int64}),
    (aten.arange.start_step, (0, 5, 1.5), {"dtype": torch.int32}),
    (aten.neg.default, (INTS.to(torch.uint8),), {}),
    (aten.pow.Tensor_Scalar, (INTS.to(torch.int8), 3), {}),
    (aten.linspace.default, (0, 9, 4), {"dtype": torch.int64}),
    (aten.hann_window.default, (1,), {}),
    (aten.hann_window.periodic, (8, False), {}),
    (aten.hamming_window.default, (7,), {}),
    (aten.blackman_window.default, (6,), {}),
    (aten.bartlett_window.periodic, (5, False), {}),
    (aten.dropout.default, (X, 0.5, False), {}),
    (aten.native_dropout.default, (X, 0.5, True), {}),
    (aten.randperm.default, (5,), {}),
]
COMPLEX_CALLS = [
    (aten.abs.default, (Z,), {}),
    (aten.angle.default, (Z,), {}),
    (aten.exp.default, (Z,), {}),
    (aten.mul.Tensor, (Z, Z[0]), {}),
    (aten.mul.Tensor, (X, 1j), {}),
    (aten.div.Tensor, (Z, Z[0]), {}),
    (aten.sub.Tensor, (Z, ROW.double()), {}),
    (aten.polar.default, (X, ROW), {}),
    (aten.imag.default, (Z,), {}),
    (aten.view_as_real.default, (Z,), {}),
    (aten.view_as_complex.default, (X.reshape(6, 2),), {}),
]


@pytest.mark.parametrize(("overload", "args", "kwargs"), REAL_CALLS + COMPLEX_CALLS)
def test_a_call_gives_what_torch_gives(overload, args, kwargs):
    check_call(overload, args, kwargs)


@pytest.mark.parametrize(("overload", "args", "kwargs"), REAL_CALLS)
def test_a_written_call_gives_what_torch_gives(overload, args, kwargs):
    pytest.importorskip("onnxruntime")
    check_call(overload, args, kwargs, onnx=True)


@pytest.mark.parametrize(
    ("overload", "args"),
    [
        (aten.sub.Tensor, (MASK, MASK)),
        (aten.masked_fill.Scalar, (X, INTS, 0)),
        (aten.glu.default, (X, 0)),
        (aten.arange.start_step, (0, 5, -1)),
        (aten.dropout.default, (X, 1.5, False)),
        (aten.view_as_complex.default, (X,)),
    ],
)
def test_what_torch_refuses_is_refused(overload, args):
    assert check_refusal(overload, args, {})


@pytest.mark.parametrize(
    ("overload", "args"),
    [
        (aten.dropout.default, (torch.ones(40_000), 0.25, True)),
        (aten.alpha_dropout.default, (torch.ones(40_000), 0.25, True)),
        (aten.bernoulli.p, (torch.ones(40_000), 0.25)),
        (aten.randint.low, (-1, 2, [40_000])),
        (aten.normal.Tensor_float, (torch.ones(40_000), 0.5)),
    ],
)
def test_draws_have_the_mean_and_the_spread_of_torchs(overload, args):
    graph, feeds, _ = graph_of(overload, args, {}, 1, symbolic=False)
    [found], wanted = run(graph, feeds), overload(*args).numpy()
    np.testing.assert_allclose(
        [found.mean(), found.std()], [wanted.mean(), wanted.std()], atol=0.04
    )
