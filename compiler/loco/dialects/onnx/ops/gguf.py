"""GGUF's quantisation formats, as array code on a matrix with a row of bytes for each block."""

from collections.abc import Callable

import numpy as np

from loco import Array, Declined, float16, float32, int8, int32, int64, uint16, uint32
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.packing import bit_fields, from_digits

_NON_LINEAR = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32
)
_TWICE_E2M1 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.float32)


class _Blocks:
    """Reads the same place in every block."""

    def __init__(self, b: Builder, rows: Var) -> None:
        self.b, self.rows = b, rows

    def half(self, at: int) -> Var:
        return self.b.bitcast(self._word(at, 2).astype(uint16), float16).astype(float32)

    def single(self, at: int) -> Var:
        return self.b.bitcast(self._word(at, 4).astype(uint32), float32)

    def signed(self, at: int, size: int) -> Var:
        return self.rows[:, at : at + size].astype(int8)

    def fields(self, at: int, size: int, width: int, run: int = 1) -> Var:
        return bit_fields(self.b, self.rows[:, at : at + size], width, run).astype(int32)

    def joined(self, *parts: Var) -> Var:
        return self.b.concat(parts, axis=1)

    def scaled(self, codes: Var, scales: Var, offsets: Var | None = None) -> Var:
        """Each scale and offset serves an equal share of the codes."""
        count, parts = scales.shape
        shares = self.b.reshape(codes, (count, parts, codes.shape[1] // parts)).astype(float32)
        numbers = shares * scales[..., None]
        return numbers if offsets is None else numbers + offsets[..., None]

    def times(self, at: int, factors: Var) -> Var:
        """The float16 at a place, times each factor."""
        return self.half(at) * factors.astype(float32)

    def looked_up(self, table: Array, codes: Var) -> Var:
        return self.b.take(self.b.asarray(table), codes, axis=0)

    def _word(self, at: int, size: int) -> Var:
        return from_digits(self.b, self.rows[:, at : at + size].astype(int64), 256, size)


def _five_bits(x: _Blocks, at: int) -> Var:
    return 16 * x.fields(at, 4, 1) + x.fields(at + 4, 16, 4, 16)


def _q2_k(x: _Blocks) -> Var:
    pairs = x.fields(0, 16, 4, 16)
    return x.scaled(
        x.fields(16, 64, 2, 32), x.times(80, pairs[:, :16]), -x.times(82, pairs[:, 16:])
    )


def _q3_k(x: _Blocks) -> Var:
    codes = x.fields(32, 64, 2, 32) + 4 * x.fields(0, 32, 1, 32) - 4
    return x.scaled(codes, x.times(108, x.fields(96, 8, 4, 8) + 16 * x.fields(104, 4, 2, 4) - 32))


def _with_six_bit_scales(x: _Blocks, codes: Var) -> Var:
    """Q4_K and Q5_K keep the top bits of their later scales above the earlier ones."""
    early = x.fields(4, 8, 8)
    early, late = early % 64, x.fields(12, 4, 4, 4) + early // 64 * 16
    scales, minima = (x.joined(early[:, at : at + 4], late[:, at : at + 4]) for at in (0, 4))
    return x.scaled(codes, x.times(0, scales), -x.times(2, minima))


def _q6_k(x: _Blocks) -> Var:
    codes = x.fields(0, 128, 4, 64) + 16 * x.fields(128, 64, 2, 32) - 32
    return x.scaled(codes, x.times(208, x.signed(192, 16)))


def _iq4_xs(x: _Blocks) -> Var:
    scales = x.times(0, x.fields(4, 4, 4) + 16 * x.fields(2, 2, 2) - 32)
    return x.scaled(x.looked_up(_NON_LINEAR, x.fields(8, 128, 4, 16)), scales)


def _tq1_0(x: _Blocks) -> Var:
    """A byte is a fraction of 256, whose digits in base 3 are the codes."""
    runs = [(x.fields(0, 32, 8), 5), (x.fields(32, 16, 8), 5), (x.fields(48, 4, 8), 4)]
    shifted = x.joined(*[run * 3**place for run, count in runs for place in range(count)])
    return x.scaled(shifted % 256 * 3 // 256 - 1, x.half(52))


def _mxfp4(x: _Blocks) -> Var:
    halved_powers = np.ldexp(np.float32(1), np.arange(256) - 128)
    scales = x.looked_up(halved_powers, x.fields(0, 1, 8))
    return x.scaled(x.looked_up(_TWICE_E2M1, x.fields(1, 16, 4, 16)), scales)


def _nvfp4(x: _Blocks) -> Var:
    exponents, fractions = np.divmod(np.arange(256) % 128, 8)
    halved_e4m3 = np.ldexp(fractions + 8 * (exponents > 0), np.maximum(exponents, 1) - 11)
    halved_e4m3[127] = 0  # in place of NaN
    scales = x.looked_up(halved_e4m3.astype(np.float32), x.fields(0, 4, 8))
    return x.scaled(x.looked_up(_TWICE_E2M1, x.fields(4, 32, 4, 8)), scales)


FORMATS: dict[str, tuple[int, int, Callable[[_Blocks], Var]]] = {
    "gguf:q1_0": (128, 18, lambda x: x.scaled(2 * x.fields(2, 16, 1) - 1, x.half(0))),
    "gguf:q2_0": (64, 18, lambda x: x.scaled(x.fields(2, 16, 2) - 1, x.half(0))),
    "gguf:q4_0": (32, 18, lambda x: x.scaled(x.fields(2, 16, 4, 16) - 8, x.half(0))),
    "gguf:q4_1": (32, 20, lambda x: x.scaled(x.fields(4, 16, 4, 16), x.half(0), x.half(2))),
    "gguf:q5_0": (32, 22, lambda x: x.scaled(_five_bits(x, 2) - 16, x.half(0))),
    "gguf:q5_1": (32, 24, lambda x: x.scaled(_five_bits(x, 4), x.half(0), x.half(2))),
    "gguf:q8_0": (32, 34, lambda x: x.scaled(x.signed(2, 32), x.half(0))),
    "gguf:q8_1": (32, 36, lambda x: x.scaled(x.signed(4, 32), x.half(0))),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, lambda x: _with_six_bit_scales(x, x.fields(16, 128, 4, 32))),
    "gguf:q5_k": (
        256,
        176,
        lambda x: _with_six_bit_scales(x, x.fields(48, 128, 4, 32) + 16 * x.fields(16, 32, 1, 32)),
    ),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda x: x.scaled(x.signed(4, 256), x.single(0))),
    "gguf:iq4_nl": (
        32,
        18,
        lambda x: x.scaled(x.looked_up(_NON_LINEAR, x.fields(2, 16, 4, 16)), x.half(0)),
    ),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda x: x.scaled(x.fields(0, 64, 2, 32) - 1, x.half(64))),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
}
"""For each format, the numbers and the bytes in a block, and its decoder."""


def decoded(b: Builder, data: Var, format_: str | None, count: int) -> Var:
    """The `count` numbers that a vector of bytes holds, in row-major order."""
    if not count:
        return b.zeros((0,), dtype=float32)
    if format_ is None or format_ not in FORMATS:
        raise Declined(f"there is no decoder for the format {format_!r}")
    numbers, size, decode = FORMATS[format_]
    return decode(_Blocks(b, b.reshape(data, (count // numbers, size))))
