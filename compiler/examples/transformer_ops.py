"""The frontend's own dialect. Each op has only an expansion, which says all that it means."""

import math

import loco
from loco import Builder, Op, Value, Var, op

TRANSFORMER = loco.Dialect("transformer")


@op(TRANSFORMER)
class Rotary(Op):
    """Turns the features of `[..., position, feature]` by position, counting from `offset`."""

    x: Value
    offset: Value
    base: float = 10_000.0

    def expand(self, b: Builder) -> Var:
        first, second = b.split(b[self.x], 2, axis=-1)
        length, half = first.shape[-2:]
        speeds = self.base ** -(b.arange(half, dtype=first.dtype) / half)
        angles = (b[self.offset] + b.arange(length)).astype(first.dtype)[:, None] * speeds
        cos, sin = b.cos(angles), b.sin(angles)
        return b.concat([first * cos - second * sin, first * sin + second * cos], axis=-1)


@op(TRANSFORMER)
class CausalSoftmax(Op):
    scores: Value

    def expand(self, b: Builder) -> Var:
        queries, keys = b[self.scores].shape[-2:]
        is_seen = b.arange(keys) <= b.arange(keys - queries, keys)[:, None]
        return b.softmax(b.where(is_seen, b[self.scores], -math.inf), axis=-1)
