"""Attention, rotary embedding and recurrent layers."""

from __future__ import annotations

from typing import Any

from loco.dialects.canonical.attention import Attention, RotaryEmbedding
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.recurrent import GRU, LSTM, RNN
from loco.ir import Node


class AttentionFunctions(ReductionFunctions):
    """A recurrent layer takes `(steps, batch, features)`, and any field of its op by name."""

    def attention(
        self,
        query: Operand,
        key: Operand,
        value: Operand,
        mask: Operand | None = None,
        *,
        causal: bool = False,
        offset: Size | None = None,
        scale: float | None = None,
        softcap: float = 0.0,
    ) -> Var:
        """Scaled dot-product attention on `(batch, heads, steps, size)`, as `Attention` defines it.

        With `causal`, query `i` sees the keys up to `offset + i`.
        """
        if not causal or (isinstance(offset, int) and offset == 0):
            offset = None
        return self.call(
            Attention,
            *self._optional(query, key, value, mask, offset),
            causal=causal,
            scale=None if scale is None else float(scale),
            softcap=float(softcap),
        )

    def rotary_embedding(
        self, x: Var, cos: Operand, sin: Operand, *, interleaved: bool = False
    ) -> Var:
        """Rotate a pair of channels by each angle on the last axis of `cos` and `sin`."""
        return self.call(RotaryEmbedding, x, self.asarray(cos), self.asarray(sin), interleaved)

    def rnn(
        self,
        x: Var,
        weights: Operand,
        recurrent_weights: Operand,
        bias: Operand | None = None,
        **fields: Any,
    ) -> tuple[Var, Var]:
        """A layer of plain units. It returns the hidden state after each step, and the last."""
        every, last = self._recurrent(RNN, x, weights, recurrent_weights, bias, **fields)
        return every, last

    def gru(
        self,
        x: Var,
        weights: Operand,
        recurrent_weights: Operand,
        bias: Operand | None = None,
        **fields: Any,
    ) -> tuple[Var, Var]:
        """Like `rnn`, with rows for the update gate, the reset gate and the candidate."""
        every, last = self._recurrent(GRU, x, weights, recurrent_weights, bias, **fields)
        return every, last

    def lstm(
        self,
        x: Var,
        weights: Operand,
        recurrent_weights: Operand,
        bias: Operand | None = None,
        **fields: Any,
    ) -> tuple[Var, Var, Var]:
        """Like `rnn`, with rows for the input, output and forget gates and the candidate.

        It also returns the last cell state.
        """
        every, last, cell = self._recurrent(LSTM, x, weights, recurrent_weights, bias, **fields)
        return every, last, cell

    def _recurrent(self, op: type[Node], *operands: Operand | None, **fields: Any) -> list[Var]:
        names = [field.name for field in op.schema.operand_fields if field.name in fields]
        fields.update(zip(names, self._optional(*map(fields.get, names)), strict=True))
        return self.call_all(op, *self._optional(*operands), **fields)

    def _optional(self, *operands: Operand | None) -> list[Var | None]:
        return [None if x is None else self.asarray(x) for x in operands]
