"""Writes quantisation, Fourier transforms, random numbers, determinants and selection."""

from collections.abc import Callable, Sequence

from loco import (
    Declined,
    DType,
    TensorType,
    Value,
    float16,
    float32,
    float64,
    int32,
    int64,
    type_of,
    uint8,
)
from loco.dialects.canonical.determinant import Det
from loco.dialects.canonical.quantization import Dequantize, Quantize
from loco.dialects.canonical.sampling import Random, RandomNormal, RandomUniform
from loco.dialects.canonical.selection import NonMaxSuppression, Unique
from loco.dialects.canonical.spectral import FFT
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.exporter.emitter import Emitter
from loco.dialects.onnx.exporter.registry import exports

_BYTE_CODES = ("int8", "uint8")
_CODES = (
    *_BYTE_CODES,
    *("int4", "uint4", "int16", "uint16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
)


def _tensor(value: Value) -> TensorType:
    type_ = type_of(value)
    if not isinstance(type_, TensorType):
        raise Declined(f"the type of {value.label} is unknown")
    return type_


def _holds(*names: str) -> Callable[[Det | Unique], bool]:
    return lambda node: str(_tensor(node.input).dtype) in names


def _is_linear(node: Quantize | Dequantize, codes: Sequence[str], reals: Sequence[DType]) -> bool:
    """Whether the operands agree as QuantizeLinear and DequantizeLinear want, in such dtypes."""
    x, scale = _tensor(node.input), _tensor(node.scale)
    is_coding = isinstance(node, Quantize)
    code, real = (node.dtype, x.dtype) if is_coding else (x.dtype, node.dtype)
    if node.zero_point is None:
        is_known = str(code) in codes or (code is int32 and not is_coding)
    else:
        zero_point = _tensor(node.zero_point)
        is_known = str(code) in codes and (zero_point.dtype, zero_point.dims) == (code, scale.dims)
    is_shaped = (
        scale.rank == x.rank and set(scale.dims) != {1} if node.block_size else scale.rank < 2
    )
    return is_known and is_shaped and real in reals and scale.dtype is real


def _is_in_any_opset(node: Quantize | Dequantize) -> bool:
    names_dtype = isinstance(node, Dequantize) or node.dtype is uint8 or node.zero_point is not None
    return names_dtype and not node.block_size and _is_linear(node, _BYTE_CODES, [float32])


@exports(Quantize, Dequantize, when=_is_in_any_opset)
@exports(Quantize, Dequantize, since=21, when=lambda x: _is_linear(x, _CODES, [float16, float32]))
def _quantization(node: Quantize | Dequantize, out: Emitter) -> str:
    has_axis = set(out.dims(node.scale)) - {1}
    options = {"axis": node.axis if has_axis else None, "block_size": node.block_size or None}
    if isinstance(node, Dequantize):
        return out.add("DequantizeLinear", *node.operands, **options)
    if node.zero_point is None and node.dtype is not uint8:
        options["output_dtype"] = to_onnx(node.dtype)
    if node.dtype.is_float and not node.saturate:
        options["saturate"] = 0
    return out.add("QuantizeLinear", *node.operands, **options)


def _wide(dtype: DType) -> DType:
    """onnxruntime has these ops for no narrower float."""
    return float64 if dtype is float64 else float32


@exports(FFT)
def _fft(node: FFT, out: Emitter) -> str:
    dtype, inverse = out.dtype(node.input), int(node.inverse)
    signal = out.cast(node.input, _wide(dtype))
    if out.opset < 20:
        spectrum = out.add("DFT", signal, axis=node.axis, inverse=inverse)
    else:
        spectrum = out.add("DFT", signal, None, out.integers(node.axis), inverse=inverse)
    return spectrum if dtype is _wide(dtype) else out.cast(spectrum, dtype)


@exports(RandomUniform, RandomNormal)
def _random(node: Random, out: Emitter) -> str:
    shape = out.add("Reshape", out.cast(node.shape, int64), out.integers([-1]))
    seed = None if node.seed is None else float(node.seed % 2**24)  # all that a float32 holds
    like, wide = out.add("ConstantOfShape", shape), _wide(node.dtype)
    numbers = out.add(f"{type(node).__name__}Like", like, dtype=to_onnx(wide), seed=seed)
    if node.dtype is wide:
        return numbers
    if isinstance(node, RandomUniform):  # rounding to the nearest could give 1
        steps = out.scalar(node.steps, wide)
        numbers = out.add("Div", out.add("Floor", out.add("Mul", numbers, steps)), steps)
    return out.cast(numbers, node.dtype)


@exports(Det, when=_holds("float32"))
def _det(node: Det, out: Emitter) -> str:
    return out.add("Det", node.input)


@exports(Unique, when=_holds("float32", "float64", "int8", "int64", "string"))
def _unique(node: Unique, out: Emitter) -> Sequence[str]:
    axis = None if len(out.dims(node.input)) == 1 else node.axis
    return out.add_all("Unique", 4, node.input, axis=axis, sorted=int(node.sorted))


@exports(NonMaxSuppression)
def _non_max_suppression(node: NonMaxSuppression, out: Emitter) -> str:
    operands = [out.cast(x, int64 if x is node.max_count else float32) for x in node.operands]
    return out.add("NonMaxSuppression", *operands)
