"""Lowerings of convolution, pooling and normalisation."""

from collections.abc import Sequence
from typing import Any

from loco import Declined, Dim, Tensor, Value, equal, int64
from loco.dialects import canonical
from loco.dialects.onnx.lowering.emitting import (
    converted,
    dtype_of,
    scalar,
    scaled,
    shifted,
    some_dims,
    widened,
)
from loco.dialects.onnx.ops import normalization, unary, windows
from loco.rewrite import Pattern, Rewriter
from loco.shapes import Window

_ORDER = "NCHW"


def lower_conv(node: windows.Conv, rewriter: Rewriter) -> Value:
    add = rewriter.add
    options = _geometry(node, rewriter.dims(node.w)[2:], rewriter.dims(node.x)[2:])
    image = add(canonical.FeatureEncode(_as_image(rewriter, node.x), _ORDER))
    filters = add(canonical.FilterEncode(_as_image(rewriter, node.w), _ORDER))
    result: Value = add(canonical.Conv2D(image, filters, groups=node.group, **options))
    if node.bias is not None:
        result = add(canonical.FeatureBiasAdd(result, add(canonical.BiasEncode(node.bias))))
    return _decoded(rewriter, result, node.x)


def lower_pool(node: windows.MaxPool | windows.AveragePool, rewriter: Rewriter) -> Value:
    sizes = node.kernel_shape or ()
    options = _geometry(node, sizes, rewriter.dims(node.x)[2:])
    options |= {"window": (1, *sizes)[-2:], "ceil": node.ceil_mode == 1}
    # A window that overhangs a short axis counts, so round up and then cut off what is too much.
    overhanging = _overhanging(node, rewriter)
    average = node if isinstance(node, windows.AveragePool) else None
    if overhanging and average and average.count_include_pad and average.opset < 19:
        pad = list(options["pad"])  # these versions count the overhang as padding too
        for axis, window in overhanging.items():
            pad[2 * (axis - len(sizes)) + 1] += window.stride - 1
        options["pad"] = tuple(pad)
    elif overhanging:
        options["ceil"] = True
    image = rewriter.add(canonical.FeatureEncode(_as_image(rewriter, node.x), _ORDER))
    pool: Value
    if average:
        convention: Any = "full" if average.count_include_pad else "valid"
        pool = rewriter.add(canonical.AvgPool2D(image, convention=convention, **options))
    else:
        pool = rewriter.add(canonical.MaxPool2D(image, **options))
    result = _decoded(rewriter, pool, node.x)
    for axis, window in enumerate(windows.windows_of(node, sizes), 2):
        found, wanted = rewriter.dims(result)[axis], rewriter.dims(node.results[0])[axis]
        if overhanging and not rewriter.proves(equal(found, wanted)):
            kept = _positions(rewriter, node.x, axis, window)
            result = rewriter.add(canonical.Gather(result, kept, axis))
    return result


def _overhanging(
    node: windows.MaxPool | windows.AveragePool, rewriter: Rewriter
) -> dict[int, Window]:
    """The strided windows that may be longer than their axis, by spatial axis."""
    if node.ceil_mode == 1 or node.auto_pad.startswith("SAME"):
        return {}
    pairs = zip(
        windows.windows_of(node, node.kernel_shape or ()), rewriter.dims(node.x)[2:], strict=True
    )
    return {
        axis: window
        for axis, (window, size) in enumerate(pairs)
        if window.stride > 1 and not rewriter.proves(windows.slack(window, size) >= 0)
    }


def _positions(rewriter: Rewriter, x: Value, axis: int, window: Window) -> Value:
    """The positions of the windows that onnxruntime places along an axis."""
    add, size = rewriter.add, some_dims(rewriter, x, axis, axis + 1)

    def number(value: Dim) -> Value:
        assert isinstance(value, int)
        return add(canonical.ConstGen(Tensor(value, int64)))

    def count(overhang: int) -> Value:
        shift = number(windows.slack(window, overhang) + window.stride)
        room = add(canonical.EltwiseAdd(size, shift))
        return add(canonical.EltwiseFloorDiv(room, number(window.stride)))

    reach = add(canonical.EltwiseAdd(size, number(windows.slack(window, window.stride))))
    first = add(canonical.EltwiseMin(add(canonical.ReLU(reach)), number(1)))
    stop = add(canonical.Squeeze(add(canonical.EltwiseMax(count(0), first)), 0))
    return add(canonical.Range(number(0), stop, number(1)))


def _geometry(
    node: windows.Windowed | windows.MaxPool, sizes: Sequence[Dim], lengths: Sequence[Dim]
) -> dict[str, Any]:
    """The stride, dilation and pad of a canonical op. A signal is an image of one row."""
    if len(sizes) > 2:
        raise Declined("canonical windows have two axes")
    both = [Window(1), *windows.windows_of(node, sizes)][-2:]
    pads = [(window.before, window.after) for window in both]
    if node.auto_pad == "SAME_LOWER":
        pairs = zip(both, (1, *lengths)[-2:], strict=True)
        pads = [window.same_padding(length)[::-1] for window, length in pairs]
    flat = (*pads[0], *pads[1])
    if not all(isinstance(amount, int) for amount in flat):
        raise Declined("the padding depends on the size")
    if any(isinstance(amount, int) and amount < 0 for amount in flat):
        raise Declined("canonical padding does not crop")
    return {
        "stride": tuple(window.stride for window in both),
        "dilation": tuple(window.dilation for window in both),
        "pad": "same" if node.auto_pad == "SAME_UPPER" else flat,
    }


def _as_image(rewriter: Rewriter, value: Value) -> Value:
    is_signal = len(rewriter.dims(value)) == 3
    return rewriter.add(canonical.Unsqueeze(value, 2)) if is_signal else value


def _decoded(rewriter: Rewriter, feature: Value, like: Value) -> Value:
    image = rewriter.add(canonical.FeatureDecode(feature, _ORDER))
    return rewriter.add(canonical.Squeeze(image, 2)) if len(rewriter.dims(like)) == 3 else image


def lower_global_pool(
    node: windows.GlobalAveragePool | windows.GlobalMaxPool, rewriter: Rewriter
) -> Value:
    axes = tuple(range(2, len(rewriter.dims(node.x))))
    is_max = isinstance(node, windows.GlobalMaxPool)
    return rewriter.add(canonical.TensorReduce(node.x, axes, "max" if is_max else "mean"))


def lower_batch_norm(node: normalization.BatchNormalization, rewriter: Rewriter) -> Value | None:
    if node.training_mode or not node.spatial or any(r.name for r in node.results[1:]):
        return None  # asking for the statistics is what selects training in older opsets
    add, trailing = rewriter.add, tuple(range(1, len(rewriter.dims(node.x)) - 1))
    x, scale, bias, mean, variance = (widened(rewriter, value) for value in node.operands)
    inverse = add(canonical.EltwiseRsqrt(shifted(rewriter, variance, node.epsilon)))
    factor = add(canonical.EltwiseMul(scale, inverse))
    offset = add(canonical.EltwiseSub(bias, add(canonical.EltwiseMul(mean, factor))))
    product = add(canonical.EltwiseMul(x, add(canonical.Unsqueeze(factor, trailing))))
    result = add(canonical.EltwiseAdd(product, add(canonical.Unsqueeze(offset, trailing))))
    return converted(rewriter, result, dtype_of(rewriter, node.x))


def lower_layer_norm(node: normalization.LayerNormalization, rewriter: Rewriter) -> Value | None:
    if type(node) is not normalization.LayerNormalization:
        return None
    add, x = rewriter.add, widened(rewriter, node.x)
    axes = tuple(range(len(rewriter.dims(x))))[node.axis :]
    centred = add(canonical.EltwiseSub(x, add(canonical.TensorReduce(x, axes))))
    variance = add(canonical.TensorReduce(add(canonical.EltwiseMul(centred, centred)), axes))
    inverse = add(canonical.EltwiseRsqrt(shifted(rewriter, variance, node.epsilon)))
    normal = add(canonical.EltwiseMul(centred, inverse))
    narrow = converted(rewriter, normal, dtype_of(rewriter, node.x))
    result = add(canonical.EltwiseMul(narrow, node.scale))
    return result if node.bias is None else add(canonical.EltwiseAdd(result, node.bias))


def lower_lrn(node: normalization.LRN, rewriter: Rewriter) -> Value:
    add, x = rewriter.add, widened(rewriter, node.x)
    order = "NHCW"  # with the channels as the height, a pool averages over neighbouring channels
    squares = add(canonical.FeatureEncode(add(canonical.EltwiseMul(x, x)), order))
    pad = (node.size - 1) // 2, node.size // 2, 0, 0
    pool = add(canonical.AvgPool2D(squares, (node.size, 1), pad=pad, convention="full"))
    mean = add(canonical.FeatureDecode(pool, order))
    base = shifted(rewriter, scaled(rewriter, mean, node.alpha), node.bias)
    divisor = add(canonical.EltwisePow(base, scalar(rewriter, node.beta, base)))
    return converted(rewriter, add(canonical.EltwiseDiv(x, divisor)), dtype_of(rewriter, node.x))


def lower_dropout(node: unary.Dropout, rewriter: Rewriter) -> Value | None:
    is_training = node.training_mode is not None and rewriter.constant(node.training_mode).any()
    return None if is_training else node.x


PATTERNS: list[Pattern] = [
    lower_conv,
    lower_pool,
    lower_global_pool,
    lower_batch_norm,
    lower_layer_norm,
    lower_lrn,
    lower_dropout,
]
