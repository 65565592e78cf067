"""Ops that generate tokens by running a decoder in a loop."""

from collections.abc import Sequence

import attrs

from loco import (
    Context,
    Dim,
    Graph,
    Results,
    ShapeInferenceRule,
    TensorType,
    Value,
    float32,
    int32,
    op,
)
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.base import OnnxNode

_DECODER_ONLY = 0


@op(MICROSOFT, family=True)
class Search(OnnxNode):
    """Generates up to `max_length` tokens, and pads the sequences to that length.

    The runtime feeds the subgraphs by a protocol of its own, for which it reads their declared
    sizes. So they are neither inferred nor annotated.
    """

    input_ids: Value
    max_length: Value
    min_length: Value | None = None
    decoder: Graph = attrs.field(kw_only=True)
    encoder: Graph | None = attrs.field(default=None, kw_only=True)
    init_decoder: Graph | None = attrs.field(default=None, kw_only=True)
    eos_token_id: int = attrs.field(kw_only=True)
    pad_token_id: int = attrs.field(kw_only=True)
    decoder_start_token_id: int = attrs.field(default=-1, kw_only=True)
    model_type: int = attrs.field(default=_DECODER_ONLY, kw_only=True)
    no_repeat_ngram_size: int = attrs.field(default=0, kw_only=True)
    vocab_size: int = attrs.field(default=-1, kw_only=True)


@op(MICROSOFT, family=True)
class SingleSearch(Search):
    """Follows one sequence for each prompt."""

    repetition_penalty: Value | None = None
    vocab_mask: Value | None = None
    prefix_vocab_mask: Value | None = None
    attention_mask: Value | None = None


@op(MICROSOFT)
class GreedySearch(SingleSearch):
    captured: Sequence[Value] = ()


@op(MICROSOFT)
class Sampling(SingleSearch):
    is_random = True
    presence_mask: Value | None = None
    seed: Value | None = None
    captured: Sequence[Value] = ()
    custom: int = 0
    filter_value: float = -1e20
    min_tokens_to_keep: int = 0
    presence_penalty: float = 0.0
    temperature: float = 1.0
    top_p: float = 0.0


@op(MICROSOFT, family=True)
class Beams(Search):
    """Follows `num_beams` sequences for each prompt, and returns the best."""

    num_beams: Value | None = None
    num_return_sequences: Value | None = None
    length_penalty: Value | None = None
    repetition_penalty: Value | None = None
    vocab_mask: Value | None = None
    prefix_vocab_mask: Value | None = None
    attention_mask: Value | None = None
    decoder_input_ids: Value | None = None
    logits_processor: Value | None = None
    early_stopping: int = attrs.field(default=0, kw_only=True)


@op(MICROSOFT)
class BeamSearch(Beams):
    captured: Sequence[Value] = ()


@op(MICROSOFT)
class WhisperBeamSearch(Beams):
    cross_qk_layer_head: Value | None = None
    extra_decoding_ids: Value | None = None
    temperature: Value | None = None
    captured: Sequence[Value] = ()
    model_type: int = attrs.field(default=2, kw_only=True)
    beginning_timestamp_token_id: int | None = None
    decoder_output_cross_qk: int = 0
    no_speech_token_id: int | None = None
    no_timestamps_token_id: int | None = None
    start_of_lm_token_id: int | None = None
    transcribe_token_id: int | None = None
    translate_token_id: int | None = None


def _count(context: Context, operand: Value | None) -> Dim:
    """The positive number in an operand, by default 1."""
    count = 1 if operand is None else context.value(operand)
    context.require(count >= 1, f"a length or a count cannot be {count}")
    return count


def _vocabulary(context: Context, node: Search) -> Dim:
    return node.vocab_size if node.vocab_size > 0 else context.fresh(1)


def _prompt(context: Context, node: Search) -> tuple[Dim, Dim]:
    """The batch size, and the number of tokens with which the decoder starts."""
    if node.model_type == _DECODER_ONLY:
        batch, steps = context.dims(node.input_ids, rank=2)
        return batch, steps
    dims = context.tensor(node.input_ids).known_dims
    return dims[0] if dims else context.fresh(), context.fresh()


class GenerationRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_SingleSearch(self, node: SingleSearch, context: Context) -> Results:
        batch, _ = _prompt(context, node)
        results = [TensorType(int32, (batch, _count(context, node.max_length)))]
        if node.outputs > 1:
            results.append(TensorType(float32, (batch, _vocabulary(context, node))))
        return results

    def visit_Beams(self, node: Beams, context: Context) -> Results:
        batch, given = _prompt(context, node)
        length, beams, returned = (
            _count(context, x) for x in (node.max_length, node.num_beams, node.num_return_sequences)
        )
        penalty = node.length_penalty or node.repetition_penalty
        dtype = None if penalty is None else context.dtype(penalty)
        return [
            TensorType(int32, (batch, returned, length)),
            TensorType(dtype, (batch, returned)),
            TensorType(dtype, (length - given, batch, beams, _vocabulary(context, node))),
            TensorType(float32, (batch, returned, *context.fresh_dims(3))),
            TensorType(dtype, (batch,)),
        ]
