"""Losses, held to torch."""

import pytest

torch = pytest.importorskip("torch")

from aten_calls import check_call, check_refusal  # noqa: E402

aten = torch.ops.aten
SCORES = torch.randn((2, 5, 3), generator=torch.Generator().manual_seed(0))
LABELS, WEIGHTS = torch.tensor([[0, 4, -100], [2, 2, 1]]), torch.tensor([1.0, 2, 0.5, 3, 1])
REDUCTIONS = pytest.mark.parametrize("reduction", [0, 1, 2])


@REDUCTIONS
@pytest.mark.parametrize("op", [aten.mse_loss.default, aten.l1_loss.default])
def test_distances(op, reduction):
    check_call(op, (SCORES, SCORES.flip(0), reduction), onnx=True)


@REDUCTIONS
@pytest.mark.parametrize("weight", [None, WEIGHTS])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("target", [LABELS, SCORES.flip(0).softmax(1)])
def test_cross_entropy(target, smoothing, weight, reduction):
    arguments = SCORES, target, weight, reduction, -100, smoothing
    check_call(aten.cross_entropy_loss.default, arguments, onnx=True)


@REDUCTIONS
def test_one_sample(reduction):
    check_call(aten.nll_loss_nd.default, (SCORES[0, :, 0], torch.tensor(3), WEIGHTS, reduction))


def test_labels_of_other_samples_are_refused():
    assert check_refusal(aten.nll_loss_nd.default, (SCORES, LABELS[:1]), {})
