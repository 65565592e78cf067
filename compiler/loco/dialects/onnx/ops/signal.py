"""Signal processing."""

from loco import Context, Dim, Results, TensorType, Value, op, shapes
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule


@op(ONNX, family=True)
class CosineWindow(OnnxOp):
    passes_through = "alpha beta periodic"
    size: Value
    output_datatype: int = 1


@op(ONNX)
class BlackmanWindow(CosineWindow):
    pass


@op(ONNX)
class HammingWindow(CosineWindow):
    pass


@op(ONNX)
class HannWindow(CosineWindow):
    pass


@op(ONNX)
class DFT(OnnxOp):
    x: Value
    dft_length: Value | None = None
    axis: Value | None = None
    axis_attribute: int | None = None
    inverse: int = 0
    onesided: int = 0
    opset: int = 20


@op(ONNX)
class STFT(OnnxOp):
    signal: Value
    frame_step: Value
    window: Value | None = None
    frame_length: Value | None = None
    onesided: int = 1


@op(ONNX)
class MelWeightMatrix(OnnxOp):
    num_mel_bins: Value
    dft_length: Value
    sample_rate: Value
    lower_edge_hertz: Value
    upper_edge_hertz: Value
    output_datatype: int = 1


def _size(context: Context, operand: Value) -> Dim:
    return shapes.non_negative(context, [context.value(operand)])[0]


def _window_length(context: Context, window: Value) -> Dim:
    """onnxruntime looks only at the first axis."""
    return (context.tensor(window).known_dims or context.dims(window, rank=1))[0]


class SignalRules(OnnxRule):
    def visit_CosineWindow(self, node: CosineWindow, context: Context) -> Results:
        return TensorType(from_onnx(node.output_datatype), [_size(context, node.size)])

    def visit_DFT(self, node: DFT, context: Context) -> Results:
        x = context.tensor(node.x)
        is_real = node.inverse and node.onesided
        axis = node.axis_attribute if node.axis is None else context.value(node.axis)
        axis = (1 if node.opset < 20 else -2) if axis is None else axis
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
        length = context.unify(lengths[0], lengths[-1], "frame lengths") if lengths else samples
        step = context.value(node.frame_step)
        context.require(step >= 1, "frame_step must be positive")
        context.require(samples >= length, "the signal is shorter than a frame")
        bins = length // 2 + 1 if node.onesided else length
        return signal.with_dims((batch, (samples - length) // step + 1, bins, 2))

    def visit_MelWeightMatrix(self, node: MelWeightMatrix, context: Context) -> Results:
        dims = _size(context, node.dft_length) // 2 + 1, _size(context, node.num_mel_bins)
        return TensorType(from_onnx(node.output_datatype), dims)
