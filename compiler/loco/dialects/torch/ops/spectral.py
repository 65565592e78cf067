"""Fourier transforms."""

from collections.abc import Sequence
from typing import Any

import loco
from loco import Builder, Declined, Dim, ShapeError, Var, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.images import batched
from loco.dialects.torch.ops import complex_numbers
from loco.dialects.torch.promotion import floating, promoted
from loco.symbolic import product

_UNSCALED, _BY_ROOT, _BY_SIZE = range(3)
"""ATen's `normalization`: what a transform's result is divided by."""


def _parts(b: Builder, x: Var) -> Var:
    """Numbers as the builder's transforms take them."""
    return b.as_real(x) if x.dtype.kind == "complex" else x.astype(floating(x.dtype))[..., None]


def _normalized(b: Builder, parts: Var, size: Dim, normalization: int, is_divided: bool) -> Var:
    """Scale a transform of `size` points. The builder's inverses are divided by it already."""
    power = is_divided - normalization / 2
    return parts * b.astype(size, parts.dtype) ** power if power else parts


def _transformed(
    b: Builder,
    x: Var,
    kind: str,
    axes: Sequence[int],
    sizes: Sequence[Dim | None],
    normalization: int,
) -> Var:
    """The transform that `torch.fft` calls `kind`. A size of None is the one that `x` implies."""
    axes = shapes.normalize_axes(axes, x.ndim)
    is_from_real, is_to_real = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft")
    if is_from_real and x.dtype.kind == "complex":
        raise ShapeError(f"{kind} takes real numbers, not {x.dtype}")
    if not axes and (is_from_real or is_to_real):
        raise ShapeError(f"{kind} needs an axis")
    lengths = [x.shape[axis] if n is None else n for axis, n in zip(axes, sizes, strict=True)]
    if is_to_real and sizes[-1] is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    for length in lengths:
        b.require(length >= 1, "a transform needs at least one point")
    # A Hermitian transform is the real one of the other direction, on conjugates.
    is_inverse = is_to_real or kind == "ifft"
    parts, steps = _parts(b, b.conj(x) if kind == "hfft" else x), [*zip(axes, lengths, strict=True)]
    if is_from_real:
        axis, length = steps.pop()
        parts = b.rfft(parts, n=length, axis=axis)
    for axis, length in steps[:-1] if is_to_real else steps:
        parts = (b.ifft if is_inverse else b.fft)(parts, n=length, axis=axis)
    if is_to_real:
        parts = b.irfft(parts, n=lengths[-1], axis=axes[-1])
    parts = _normalized(b, parts, product(lengths), normalization, is_inverse)
    if is_to_real:
        return b.squeeze(parts, -1)
    if not axes:
        parts = b.pad(parts, [*[(0, 0)] * x.ndim, (0, 2 - parts.shape[-1])])
    return b.conj(b.as_complex(parts)) if kind == "ihfft" else b.as_complex(parts)


@torch_op("_fft_r2c")
def fft_r2c(b: Builder, input: Var, dim: Sequence[int], normalization: int, onesided: bool) -> Var:
    kind = "rfft" if onesided else "fft"
    return _transformed(b, input, kind, dim, [None] * len(dim), normalization)


@torch_op("_fft_c2c")
def fft_c2c(b: Builder, input: Var, dim: Sequence[int], normalization: int, forward: bool) -> Var:
    kind = "fft" if forward else "ifft"
    return _transformed(b, input, kind, dim, [None] * len(dim), normalization)


@torch_op("_fft_c2r")
def fft_c2r(
    b: Builder, input: Var, dim: Sequence[int], normalization: int, last_dim_size: Dim
) -> Var:
    sizes = [*[None] * (len(dim) - 1), last_dim_size]
    return _transformed(b, input, "irfft", dim, sizes, normalization)


def _listed(dim: int | Sequence[int]) -> Sequence[int]:
    return [dim] if isinstance(dim, int) else dim


def _define(kind: str) -> None:
    def normalization(norm: str | None) -> int:
        if norm not in (None, "backward", "ortho", "forward"):
            raise ShapeError(f"norm must be backward, ortho or forward, not {norm!r}")
        if norm == "ortho":
            return _BY_ROOT
        return _BY_SIZE if (norm == "forward") != kind.startswith("i") else _UNSCALED

    def along_one(
        b: Builder, input: Var, n: Dim | None = None, dim: int = -1, norm: str | None = None
    ) -> Var:
        return _transformed(b, input, kind, [dim], [n], normalization(norm))

    def along_any(
        b: Builder,
        input: Var,
        s: Sequence[Dim] | None = None,
        dim: Sequence[int] | None = None,
        norm: str | None = None,
    ) -> Var:
        axes = range(-(input.ndim if s is None else len(s)), 0) if dim is None else _listed(dim)
        sizes = [-1] * len(axes) if s is None else s
        if len(sizes) != len(axes):
            raise ShapeError(f"s has {len(sizes)} values, and dim has {len(axes)}")
        given = [None if size == -1 else size for size in sizes]
        return _transformed(b, input, kind, axes, given, normalization(norm))

    def along_two(
        b: Builder,
        input: Var,
        s: Sequence[Dim] | None = None,
        dim: Sequence[int] = (-2, -1),
        norm: str | None = None,
    ) -> Var:
        return along_any(b, input, s, dim, norm)

    for suffix, function in (("", along_one), ("2", along_two), ("n", along_any)):
        function.__name__ = f"fft_{kind}{suffix}"
        torch_op(function.__name__)(function)


for _kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _define(_kind)


def _shifted(b: Builder, x: Var, dim: Sequence[int] | None, direction: int) -> Var:
    for axis in range(x.ndim) if dim is None else _listed(dim):
        length = x.shape[shapes.normalize_axis(axis, x.ndim)]
        x = b.roll(x, direction * (length // 2), axis=axis)
    return x


@torch_op("fft_fftshift")
def fft_shift(b: Builder, input: Var, dim: Sequence[int] | None = None) -> Var:
    return _shifted(b, input, dim, 1)


@torch_op("fft_ifftshift")
def fft_unshift(b: Builder, input: Var, dim: Sequence[int] | None = None) -> Var:
    return _shifted(b, input, dim, -1)


@torch_op("fft_fftfreq")
def fft_frequencies(b: Builder, n: int, d: float = 1.0, dtype: loco.DType | None = None) -> Var:
    terms = b.arange(n)
    return (b.where(2 * terms < n, terms, terms - n) / (n * d)).astype(dtype or loco.float32)


@torch_op("fft_rfftfreq")
def rfft_frequencies(b: Builder, n: int, d: float = 1.0, dtype: loco.DType | None = None) -> Var:
    return (b.arange(n // 2 + 1) / (n * d)).astype(dtype or loco.float32)


def _frame_window(b: Builder, window: Var | None, n_fft: int, size: int | None, like: Var) -> Var:
    """The window, in the middle of a frame."""
    size = n_fft if size is None else size
    b.require(0 < size <= n_fft, "win_length must be from 1 to n_fft")
    window = b.ones(size, dtype=like.dtype) if window is None else window
    shapes.same(b.reasoner, window.shape, [size], "the window's shape and win_length")
    return b.pad(window, [((n_fft - size) // 2, (n_fft - size + 1) // 2)])


def _hop(n_fft: int, hop_length: int | None) -> int:
    hop = n_fft // 4 if hop_length is None else hop_length
    if hop < 1:
        raise ShapeError(f"hop_length must be positive, not {hop}")
    return hop


@torch_op("stft")
def stft(
    b: Builder,
    input: Var,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Var | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Var:
    if input.ndim not in (1, 2):
        raise ShapeError(f"the signal must have rank 1 or 2, not {input.ndim}")
    hop, weights = _hop(n_fft, hop_length), _frame_window(b, window, n_fft, win_length, input)
    b.require(input.shape[-1] >= n_fft, "the signal is shorter than a frame")
    if align_to_window and win_length is not None:
        margin = (n_fft - win_length) // 2
        input = b.pad(input, [*[(0, 0)] * (input.ndim - 1), (margin, margin)])
    starts = b.arange((input.shape[-1] - n_fft) // hop + 1) * hop
    frames = b.take(input, starts[:, None] + b.arange(n_fft), axis=-1)
    frames = complex_numbers.product(b, *promoted(b, frames, weights))
    is_complex = frames.dtype.kind == "complex"
    kind = "rfft" if (not is_complex if onesided is None else onesided) else "fft"
    spectra = _transformed(b, frames, kind, [-1], [None], _BY_ROOT if normalized else _UNSCALED)
    parts = b.moveaxis(b.as_real(spectra), -2, -3)
    if return_complex is None and not is_complex:
        raise ShapeError("return_complex must be given for a real signal")
    return parts if return_complex is False else b.as_complex(parts)


@torch_op("stft.center")
def centered_stft(
    b: Builder,
    input: Var,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Var | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Var:
    if center:
        mode: Any = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
        input = b.pad(input, [*[(0, 0)] * (input.ndim - 1), (n_fft // 2, n_fft // 2)], mode)
    options = normalized, onesided, return_complex, align_to_window
    return stft(b, input, n_fft, hop_length, win_length, window, *options)


@torch_op("istft")
def istft(
    b: Builder,
    input: Var,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Var | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Var:
    if return_complex or (window is not None and window.dtype.kind == "complex"):
        raise Declined("only real signals are put together")
    x, restore = batched(b, input, 1)
    (batch, bins, count), hop = x.shape, _hop(n_fft, hop_length)
    if onesided is not None:
        b.reasoner.unify(bins, n_fft // 2 + 1 if onesided else n_fft, "the numbers of frequencies")
    frames = _transformed(b, x, "irfft", [1], [n_fft], _BY_ROOT if normalized else _BY_SIZE)
    weights = _frame_window(b, window, n_fft, win_length, frames)[:, None]
    span, margin = n_fft + hop * (count - 1), n_fft // 2 if center else 0
    sums, envelope = (
        b.fold(terms, [shapes.Window(n_fft, hop)], [span], [count])
        for terms in (frames * weights, b.broadcast_to(weights * weights, (1, n_fft, count)))
    )
    after = -margin if length is None else length + margin - span
    return restore(b.pad((sums / envelope).reshape(batch, span), [(0, 0), (-margin, after)]))
