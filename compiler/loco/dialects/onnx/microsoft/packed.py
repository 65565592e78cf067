"""onnxruntime's ops on weights that are quantised in blocks, and packed into bytes."""

import numpy as np

from loco import (
    Context,
    Declined,
    Results,
    ShapeError,
    ShapeInferenceRule,
    TensorType,
    Value,
    int64,
    op,
    shapes,
    uint8,
)
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.base import OnnxOp
from loco.dialects.onnx.ops.packing import bit_fields
from loco.symbolic import Dim, ceil_div

_WHOLE_AXIS = 2**31 - 1  # a block size that no axis exceeds
_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_FP4 = (*_FP4_MAGNITUDES, *[-magnitude for magnitude in _FP4_MAGNITUDES])
_NF4 = (
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
)
_CODEBOOKS: dict[int | None, tuple[float, ...]] = {0: _FP4, 1: _NF4}


def _unpacked(b: Builder, x: Var, bits: int, count: Dim) -> Var:
    """The first `count` codes in each row of bytes."""
    if bits not in (2, 4, 8):
        raise Declined(f"codes of {bits} bits have no layout")
    codes = bit_fields(b, x, bits)
    return codes if codes.shape[-1] == count else codes[..., :count]


def _checked(block_size: int | None) -> int:
    if block_size is None or block_size < 1:
        raise ShapeError(f"block_size must be positive, not {block_size}")
    return block_size


@op(MICROSOFT, family=True, kw_only=True)
class BlockMatMul(OnnxOp):
    """A product with packed weights of `K` rows and `N` columns."""

    K: int
    N: int


@op(MICROSOFT)
class MatMulNBits(BlockMatMul):
    a: Value
    b: Value
    scales: Value
    zero_points: Value | None = None
    g_idx: Value | None = None
    bias: Value | None = None
    accuracy_level: int = 0
    bits: int = 4
    block_size: int | None = None
    weight_prepacked: int = 0

    def expand(self, b: Builder) -> Var:
        a = b[self.a]
        if self.weight_prepacked:
            raise Declined("prepacked weights have the layout of one device")
        if b[self.b].size == 0:  # the projection is left out
            result = b.zeros((*a.shape[:-1], self.N), dtype=a.dtype)
        else:
            result = a @ self._weights(b).mT
        return result if self.bias is None else result + b[self.bias]

    def _weights(self, b: Builder) -> Var:
        size, zeros = _checked(self.block_size), b[self.zero_points]
        codes = _unpacked(b, b.reshape(b[self.b], (self.N, -1)), self.bits, self.K)
        scales = b.reshape(b[self.scales], (self.N, ceil_div(self.K, size)))
        if zeros is None:
            zeros = b.full_like(scales, 2 ** (self.bits - 1), dtype=uint8)
        elif zeros.dtype is uint8:
            zeros = _unpacked(b, b.reshape(zeros, (self.N, -1)), self.bits, scales.shape[1])
        else:
            zeros = b.reshape(zeros, scales.shape)
        if self.g_idx is None:
            return b.dequantize(codes, scales, zeros, block_size=size)
        blocks = b[self.g_idx][: self.K]
        return b.dequantize(codes, scales[:, blocks], zeros[:, blocks], block_size=1)


@op(MICROSOFT)
class MatMulBnb4(BlockMatMul):
    a: Value
    b: Value
    absmax: Value
    transB: int = 1
    block_size: int | None = None
    quant_type: int | None = None
    training_mode: int = 0

    def expand(self, b: Builder) -> Var:
        if self.quant_type not in _CODEBOOKS:
            raise ShapeError(f"quant_type must be 0 or 1, not {self.quant_type}")
        pairs = bit_fields(b, b.reshape(b[self.b], (-1, 1)), 4)
        codes = b.reshape(b.flip(pairs, axis=1), (-1,))[: self.N * self.K]  # high half first
        units = b.asarray(np.array(_CODEBOOKS[self.quant_type], np.float32))[codes.astype(int64)]
        scales = b.reshape(b[self.absmax], (-1,))
        flat = b.dequantize(units, scales, block_size=_checked(self.block_size))
        weights = b.reshape(flat, (self.N, self.K))
        return b[self.a] @ (weights.mT if self.transB else weights)


@op(MICROSOFT)
class GatherBlockQuantized(OnnxOp):
    x: Value
    indices: Value
    scales: Value
    zero_points: Value | None = None
    bits: int = 4
    gather_axis: int = 0
    block_size: int = 128
    quantize_axis: int = 1

    def expand(self, b: Builder) -> Var:
        x, indices, scales, zeros = b[self.x], b[self.indices], b[self.scales], b[self.zero_points]
        axis, blocked = (
            shapes.normalize_axis(a, x.ndim) for a in (self.gather_axis, self.quantize_axis)
        )
        count, size = x.shape[axis], self.block_size or _WHOLE_AXIS
        is_inside = (indices >= -count) & (indices < count)
        picks = b.reshape(b.where(is_inside, indices, 0) % count, (indices.size,))

        def picked(parameter: Var) -> Var:
            places = picks // size if axis == blocked else picks
            places = b.zeros_like(places) if parameter.shape[axis] == 1 else places
            return b.take(parameter, places, axis=axis)

        codes, scales = b.take(x, picks, axis=axis), picked(scales)
        zeros = None if zeros is None else picked(zeros)
        if x.dtype is uint8:
            codes = _unpacked(b, codes, self.bits, x.shape[-1] * 8 // self.bits)
            if zeros is None:
                zeros = b.full_like(scales, 2 ** (self.bits - 1), dtype=uint8)
            else:
                zeros = _unpacked(b, zeros, self.bits, scales.shape[-1])
        scales = b.broadcast_to(
            scales, shapes.with_dim(codes.shape, blocked, scales.shape[blocked])
        )
        size = 1 if axis == blocked else size
        rows = b.dequantize(codes, scales, zeros, axis=blocked, block_size=size)
        rows = b.reshape(rows, (*rows.shape[:axis], *indices.shape, *rows.shape[axis + 1 :]))
        return b.where(b.expand_dims(is_inside, range(axis + 1 - x.ndim, 0)), rows, 0)


class PackedRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_BlockMatMul(self, node: MatMulNBits | MatMulBnb4, context: Context) -> Results:
        a = context.tensor(node.a)
        weights = shapes.swap_last_axes(
            (node.K, node.N), isinstance(node, MatMulBnb4) and not node.transB
        )
        return a.with_dims(
            None if a.known_dims is None else shapes.matmul(context, a.dims, weights)
        )

    def visit_GatherBlockQuantized(self, node: GatherBlockQuantized, context: Context) -> Results:
        x = context.tensor(node.x)
        dims = x.dims
        if x.dtype is uint8 and node.bits in (2, 4):  # several elements share a byte
            dims = shapes.with_dim(
                dims, -1, dims[shapes.normalize_axis(-1, x.rank)] * (8 // node.bits)
            )
        dims = shapes.gather(context, dims, context.dims(node.indices), node.gather_axis)
        return TensorType(context.dtype(node.scales), dims)
