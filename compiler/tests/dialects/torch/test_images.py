"""Convolutions, pools, resampling and Fourier transforms, held to torch."""

import pytest

torch = pytest.importorskip("torch")

from aten_calls import check_call  # noqa: E402

aten = torch.ops.aten
torch.manual_seed(0)
X, LINE, SIGNAL = torch.randn(2, 4, 7, 9), torch.randn(2, 3, 14), torch.randn(2, 50)
GAPS = torch.where(torch.rand(X.shape) < 0.3, torch.nan, X)
TIES = torch.arange(-16, 16).reshape(2, 2, 4, 2) / 4
SPECTRA = torch.stft(SIGNAL, 16, window=torch.hann_window(16), return_complex=True)
MAX_POOL, AVG_POOL = ([3, 2], [2, 2], [1, 0], [1, 2], True), ([3, 2], [2, 2], [1, 0], True)


def convolution_backward(weight, *geometry):
    grad = torch.randn_like(aten.convolution(X, weight, None, *geometry))
    return aten.convolution_backward.default, grad, X, weight, [6], *geometry, [True] * 3


def avg_pool_backward(*options):
    grad = torch.randn_like(aten.avg_pool2d(X, *AVG_POOL, *options))
    return aten.avg_pool2d_backward.default, grad, X, *AVG_POOL, *options


PEAKS, PLACES = aten.max_pool2d_with_indices(X, *MAX_POOL)
BIN_PEAKS, BIN_PLACES = aten.adaptive_max_pool2d(X, [3, 4])
CALLS = [
    (aten.conv2d.padding, X[0], torch.randn(6, 2, 2, 3), None, [1], "same", [3, 1], 2),
    (aten.conv_transpose1d.default, LINE, torch.randn(3, 2, 4), None, [2], [1], [1]),
    (
        aten.conv_transpose2d.input,
        (X * 9).long(),
        torch.randint(9, (4, 3, 2, 3)),
        None,
        [2],
        [1],
        [1],
        2,
    ),
    convolution_backward(torch.randn(6, 2, 3, 2), [3, 2], [1, 2], [1, 2], False, [0], 2),
    convolution_backward(torch.randn(4, 3, 3, 2), [2, 1], [1, 0], [1, 3], True, [1, 2], 2),
    (aten.col2im.default, torch.randn(2, 8, 12), [4, 5], [2, 2], [1, 1], [0, 0], [1, 1]),
    (aten.im2col.default, X, [2, 3], [2, 1], [1, 0], [1, 2]),
    (aten.max_pool2d_with_indices.default, X, *MAX_POOL),
    (aten.max_pool2d_with_indices_backward.default, PEAKS, X, *MAX_POOL, PLACES),
    (aten.avg_pool2d.default, X, *AVG_POOL, False, 5),
    (aten.avg_pool2d.default, (X * 9).long(), *AVG_POOL),
    (aten.avg_pool2d.default, (X * 9).long(), [2, 2], [2, 2], [0, 0], True),
    avg_pool_backward(False, None),
    avg_pool_backward(True, None),
    avg_pool_backward(True, 3),
    (aten.adaptive_avg_pool2d.default, X, [3, 11]),
    (aten.adaptive_avg_pool1d.default, LINE, [7]),
    (aten._adaptive_avg_pool2d_backward.default, torch.randn(2, 4, 3, 11), X),
    (aten.adaptive_max_pool2d.default, X, [3, 4]),
    (aten.adaptive_max_pool2d_backward.default, BIN_PEAKS, X, BIN_PLACES),
    (aten.upsample_nearest2d.vec, X, None, [2.0, 4.0]),
    (aten.upsample_nearest1d.vec, LINE, [46], None),
    (aten._upsample_nearest_exact1d.vec, LINE, None, [0.7]),
    (aten.upsample_bilinear2d.vec, X, None, False, [1.1, 1.5]),
    (aten.upsample_bilinear2d.vec, X, [1, 12], False, None),
    (aten.upsample_bicubic2d.vec, X, None, False, [1.1, 0.6]),
    (aten.upsample_bicubic2d.default, X, [5, 1], True),
    (aten._upsample_bicubic2d_aa.vec, X, [3, 13], False, None),
    (aten._upsample_bilinear2d_aa.vec, X, [3, 13], True, None),
    (aten.grid_sampler.default, X[..., :4, :8], TIES, 1, 2, False),
    (aten.grid_sampler_2d.default, X, TIES / 3, 2, 0, True),
    (aten.affine_grid_generator.default, torch.randn(2, 2, 3), [2, 1, 1, 5], True),
    (aten.stft.default, SIGNAL, 16, 3, 11, torch.rand(11), True, None, False),
    (aten.stft.default, SIGNAL, 16, 3, 10, torch.rand(10), False, False, False, True),
    (
        aten.stft.center,
        SIGNAL[0],
        16,
        None,
        None,
        torch.rand(16),
        True,
        "reflect",
        False,
        True,
        False,
    ),
    (aten.istft.default, SPECTRA, 16, None, None, torch.hann_window(16)),
    (aten._fft_r2c.default, X, [1, 3], 1, True),
    (aten._fft_c2c.default, SPECTRA, [2], 0, False),
    (aten._fft_c2r.default, SPECTRA, [2, 1], 2, 17),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call[0]))
def test_it_gives_what_torch_does(call):
    check_call(call[0], call[1:], onnx=True)


def test_the_last_nan_of_a_window_is_its_greatest():
    check_call(aten.max_pool2d_with_indices.default, (GAPS, *MAX_POOL))
