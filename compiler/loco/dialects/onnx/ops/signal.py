"""Signal processing."""

import math

from loco import Context, Dim, Results, Value, float64, op, shapes
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.generators import size_in


@op(ONNX, family=True)
class CosineWindow(OnnxOp):
    size: Value
    output_datatype: int = 1
    periodic: int = 1

    def _coefficients(self) -> tuple[float, ...]:
        """The constant term, and then the weight of the cosine of each multiple of the angle."""
        raise NotImplementedError

    def expand(self, b: Builder) -> Var:
        size = size_in(b, b[self.size])
        angles = b.arange(size, dtype=float64) * math.tau / (size if self.periodic else size - 1)
        constant, *weights = self._coefficients()
        waves = [weight * b.cos(k * angles) for k, weight in enumerate(weights, 1)]
        return b.astype(sum(waves, constant), from_onnx(self.output_datatype))


@op(ONNX)
class BlackmanWindow(CosineWindow):
    def _coefficients(self) -> tuple[float, ...]:
        return 0.42, -0.5, 0.08


@op(ONNX)
class HammingWindow(CosineWindow):
    alpha: float = 0.54
    beta: float = 0.46
    opset: int = 17

    def _coefficients(self) -> tuple[float, ...]:
        return (25 / 46, -21 / 46) if self.opset < 29 else (self.alpha, -self.beta)


@op(ONNX)
class HannWindow(CosineWindow):
    def _coefficients(self) -> tuple[float, ...]:
        return 0.5, -0.5


@op(ONNX)
class DFT(OnnxOp):
    x: Value
    dft_length: Value | None = None
    axis: Value | None = None
    axis_attribute: int | None = None
    inverse: int = 0
    onesided: int = 0
    opset: int = 20

    @property
    def fixed_axis(self) -> int:
        """The axis, unless an input gives it."""
        return (
            (1 if self.opset < 20 else -2) if self.axis_attribute is None else self.axis_attribute
        )

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        length = None if self.dft_length is None else size_in(b, b[self.dft_length])
        transforms = (b.rfft, b.irfft) if self.onesided else (b.fft, b.ifft)
        transform = transforms[bool(self.inverse)]
        if self.axis is None:
            return transform(x, n=length, axis=self.fixed_axis)
        axis = b.reshape(b[self.axis], ()) % x.ndim

        def from_axis(first: int) -> Var:
            """A branch for each axis. If that is a constant, only its own is built."""
            if first >= x.ndim - 2:
                return transform(x, n=length, axis=first)
            return b.cond(
                axis == first,
                lambda: transform(x, n=length, axis=first),
                lambda: from_axis(first + 1),
            )

        return from_axis(0)


@op(ONNX)
class STFT(OnnxOp):
    signal: Value
    frame_step: Value
    window: Value | None = None
    frame_length: Value | None = None
    onesided: int = 1

    def expand(self, b: Builder) -> Var:
        signal, window = b[self.signal], b[self.window]
        signal = signal[..., None] if signal.ndim == 2 else signal
        lengths = [] if window is None else [_window_length(b.reasoner, window.value)]
        lengths += [] if self.frame_length is None else [size_in(b, b[self.frame_length])]
        step = size_in(b, b[self.frame_step])
        count, length = _frames(b.reasoner, signal.shape[1], step, lengths)
        frames = b.take(signal, b.arange(count)[:, None] * step + b.arange(length), axis=1)
        if window is not None:
            frames = frames * b.reshape(window, (-1, 1))[:length]
        return b.rfft(frames) if self.onesided else b.fft(frames)


@op(ONNX)
class MelWeightMatrix(OnnxOp):
    num_mel_bins: Value
    dft_length: Value
    sample_rate: Value
    lower_edge_hertz: Value
    upper_edge_hertz: Value
    output_datatype: int = 1

    def expand(self, b: Builder) -> Var:
        bands, length = size_in(b, b[self.num_mel_bins]), size_in(b, b[self.dft_length])
        rate, lowest, highest = (b.reshape(b[x], ()).astype(float64) for x in self.operands[2:])
        # Mels are proportional to this logarithm. The last point is a step short of the top.
        low, high = b.log1p(lowest / 700), b.log1p(highest / 700)
        hertz = 700 * b.expm1(b.linspace(low, high, bands + 2, endpoint=False))
        points = b.floor((length + 1) * hertz / rate)
        left, peak, right = points[:-2], points[1:-1], points[2:]
        bins = b.arange(length // 2 + 1, dtype=float64)[:, None]
        widths = b.maximum(b.where(bins < peak, peak - left, right - peak), 1)
        weights = b.maximum(1 - abs(bins - peak) / widths, 0)
        return weights.astype(from_onnx(self.output_datatype))


def _size(context: Context, operand: Value) -> Dim:
    return shapes.non_negative(context, [context.value(operand)])[0]


def _window_length(context: Context, window: Value) -> Dim:
    """onnxruntime looks only at the first axis."""
    return (context.tensor(window).known_dims or context.dims(window, rank=1))[0]


def _frames(context: Context, samples: Dim, step: Dim, lengths: list[Dim]) -> tuple[Dim, Dim]:
    """The number of frames and their length, given each length that the node states."""
    length = context.unify(lengths[0], lengths[-1], "frame lengths") if lengths else samples
    context.require(step >= 1, "frame_step must be positive")
    context.require(samples >= length, "the signal is shorter than a frame")
    return (samples - length) // step + 1, length


class SignalRules(OnnxRule):
    def visit_DFT(self, node: DFT, context: Context) -> Results:
        x = context.tensor(node.x)
        is_real = node.inverse and node.onesided
        axis = node.fixed_axis if node.axis is None else context.value(node.axis)
        if not isinstance(axis, int):
            keeps_sizes = node.dft_length is None and not node.onesided
            sizes = x.dims[:-1] if keeps_sizes else context.fresh_dims(x.rank - 1)
            return x.with_dims((*sizes, 1 if is_real else 2))
        length = x.dims[shapes.normalize_axis(axis, x.rank)]
        if node.dft_length is not None:
            length = _size(context, node.dft_length)
        elif is_real:
            [length] = shapes.non_negative(context, [2 * (length - 1)])
        length = length // 2 + 1 if node.onesided and not node.inverse else length
        return x.with_dims((*shapes.with_dim(x.dims, axis, length)[:-1], 1 if is_real else 2))

    def visit_STFT(self, node: STFT, context: Context) -> Results:
        signal = context.tensor(node.signal)
        # The spec wants rank 3, and onnxruntime also takes a real signal of rank 2.
        is_flat = signal.known_dims is not None and signal.rank == 2
        batch, samples, *_ = context.dims(node.signal, rank=2 if is_flat else 3)
        lengths = [] if node.window is None else [_window_length(context, node.window)]
        lengths += [] if node.frame_length is None else [_size(context, node.frame_length)]
        count, length = _frames(context, samples, context.value(node.frame_step), lengths)
        bins = length // 2 + 1 if node.onesided else length
        return signal.with_dims((batch, count, bins, 2))
