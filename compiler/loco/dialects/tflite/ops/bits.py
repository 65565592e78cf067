"""StableHLO's counter-based generators of random bits.

They hold each 32-bit word in a uint64, so that a product keeps its upper half.
"""

import enum
import math

import loco
from loco import Builder, Declined, Expanded, Value, Var, op
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode, reinterpreted
from loco.dialects.tflite.ops.stored import StoredType

_WORD = 2**32 - 1
_PHILOX_FACTORS, _PHILOX_KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_THREEFRY_PARITY, _THREEFRY_ROTATIONS = 0x1BD11BDA, ((13, 15, 26, 6), (17, 29, 16, 24))


class RngAlgorithm(enum.Enum):
    """The default is Philox."""

    DEFAULT = 0
    PHILOX = 1
    THREEFRY = 2


@op(TFLITE, results=2)
class StablehloRngBitGenerator(TFLiteNode):
    """The next state, and bits of the stored type. A state is a key and then a counter."""

    state: Value
    stored_bits: StoredType
    algorithm: RngAlgorithm = RngAlgorithm.DEFAULT

    def expand(self, b: Builder) -> Expanded:
        state, dtype, dims = b[self.state], self.stored_bits.dtype, self.stored_bits.dims or ()
        if dtype is None or dtype.bits not in (32, 64) or -1 in dims:
            raise Declined("the result must have a fixed number of 32-bit or 64-bit elements")
        if state.dtype is not loco.uint64 or state.shape not in ((2,), (3,)):
            raise Declined("the state must be two or three uint64")
        key, counter, *rest = state
        is_threefry, parts = self.algorithm is RngAlgorithm.THREEFRY, dtype.bits // 32
        count = math.prod(dims) * parts
        blocks = -(-count // (2 if is_threefry else 4))
        counters = _words(counter + b.arange(blocks, dtype=loco.uint64))
        if is_threefry:
            words = _threefry(_words(key), counters)
        else:
            words = _philox(_words(key), counters + _words(rest[0] if rest else key))
        flat = b.reshape(b.stack(words, axis=-1), (blocks * len(words),))[:count]
        bits = b.reshape(flat.astype(loco.uint32), dims if parts == 1 else (*dims, parts))
        return b.stack([key, counter + blocks, *rest]), reinterpreted(b, bits, dtype)


def _words(x: Var) -> list[Var]:
    return [x & _WORD, x >> 32]


def _philox(key: list[Var], words: list[Var]) -> list[Var]:
    for _ in range(10):
        (low0, high0), (low1, high1) = (_words(words[2 * i] * _PHILOX_FACTORS[i]) for i in (0, 1))
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [(word + step) & _WORD for word, step in zip(key, _PHILOX_KEY_STEPS, strict=True)]
    return words


def _threefry(key: list[Var], words: list[Var]) -> list[Var]:
    keys = [*key, key[0] ^ key[1] ^ _THREEFRY_PARITY]
    first, second = words
    for stage in range(6):
        for amount in _THREEFRY_ROTATIONS[(stage - 1) % 2] if stage else ():
            first = (first + second) & _WORD
            second = ((second << amount | second >> (32 - amount)) & _WORD) ^ first
        first = (first + keys[stage % 3]) & _WORD
        second = (second + keys[(stage + 1) % 3] + stage) & _WORD
    return [first, second]
