"""Attention, rotary embedding and recurrent layers, lowered, against onnxruntime."""

import numpy as np
import onnx
import pytest
from checking import dims_by_name
from random_models import session
from writing import agrees_with_runtime, inferred, model

import loco
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import infer_shapes, read_model, simplify, write_model
from loco.interpreter import run
from loco.passes import lower

SIZES = {"n": 2, "s": 3, "p": 4, "t": 7}
MS = "com.microsoft"


def feeds_for(proto, given):
    generator, dims, feeds = np.random.default_rng(0), dims_by_name(proto.graph), {}
    for info in proto.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        shape = [given.get(dim, SIZES.get(dim, dim)) for dim in dims[info.name]]
        if dtype.kind == "f":
            data = generator.uniform(-1, 1, shape)
        else:
            data = generator.integers(0, 2 if dtype.kind == "b" else 9, shape)
        feeds[info.name] = np.array(given.get(info.name, data)).astype(dtype)
    return feeds


def check(proto, **given):
    """Compare the lowered graph, interpreted and written back. Return the written op types."""
    feeds, graph = feeds_for(proto, given), read_model(proto)
    expected = session(proto).run(None, feeds)
    lower(graph)
    assert loco.verify(graph, [CANONICAL]) == []
    results = run(graph, feeds)
    written = write_model(graph)
    onnx.checker.check_model(written, full_check=True)
    for outputs in (results, session(written).run(None, feeds)):
        for got, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, strict=True)
    return {node.op_type for node in written.graph.node}


def layer(op, attributes="", directions=1):
    rows = 5 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    inputs = (
        f"float[s, n, 2] x, float[{directions}, {rows}, 2] w, float[{directions}, {rows}, 5] r, "
        f"float[{directions}, {2 * rows}] b, int32[n] lengths, float[{directions}, n, 5] h"
    )
    if op == "LSTM":
        inputs += f", float[{directions}, n, 5] c, float[{directions}, 15] peep"
    more, outputs = (", c, peep", "y a d") if op == "LSTM" else ("", "y a")
    call = f"{op}<hidden_size=5{attributes}>(x, w, r, b, lengths, h{more})"
    return model(inputs, f"{outputs.replace(' ', ', ')} = {call}", outputs=outputs)


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("lengths", [[3, 2], [0, 3]])
def test_layers_run_both_ways_within_their_lengths(op, lengths):
    assert op in check(layer(op, ', direction="bidirectional", clip=0.7', 2), lengths=lengths)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", "linear_before_reset=1"),
        ("LSTM", "input_forget=1"),
        ("LSTM", 'activations=["HardSigmoid", "LeakyRelu", "Softsign"]'),
        ("LSTM", 'activations=["Elu", "ThresholdedRelu", "Softplus"]'),
        ("GRU", 'activations=["Affine", "ScaledTanh"]'),
        (
            "LSTM",
            'activations=["Sigmoid", "ScaledTanh", "Affine"], activation_alpha=[0.5, 2.0], '
            "activation_beta=[3.0, 0.25]",
        ),
        ("RNN", 'activations=["LeakyRelu"], activation_alpha=[0.5]'),
        ("RNN", 'activations=["HardSigmoid"]'),
    ],
)
def test_variants_of_layers(op, attributes):
    check(layer(op, f", {attributes}"), lengths=[3, 2])


PAST = "float[n, 2, p, 16] pk, float[n, 2, p, 16] pv"
GROUPED = "float[n, s, 64] q, float[n, s, 32] k, float[n, s, 32] v"
TABLES = "float[9, 8] cos, float[9, 8] sin"


@pytest.mark.parametrize("mask", ["bool[s, t]", "float[n, 1, s, t]"])
def test_attention_with_a_cache_stays_whole(mask):
    call = "Attention<q_num_heads=4, kv_num_heads=2, is_causal=1, softcap=2.0>(q, k, v, m, pk, pv)"
    proto = model(f"{GROUPED}, {mask} m, {PAST}", f"y, a, b = {call}", opset=23, outputs="y a b")
    assert "Attention" in check(proto)


@pytest.mark.parametrize(("opset", "seen"), [(23, 3), (24, 1)])
def test_a_mask_for_one_key_is_broadcast_and_later_padded(opset, seen):
    proto = model("float[1, 1, s, 1] x, float[s, 1] m", "y = Attention(x, x, x, m)", opset=opset)
    keys = np.array([0.0, 1.0, 5.0], "float32")
    [y] = run(read_model(proto), [keys.reshape(1, 1, 3, 1), np.zeros((3, 1), "float32")])
    assert y.flat[0] == pytest.approx(keys[:seen].mean())


def test_a_query_that_sees_nothing_gives_zeros():
    proto = model("float[n, 2, s, 4] x, bool[s, s] m", "y = Attention(x, x, x, m)", opset=23)
    check(proto, m=np.tri(3, k=-1))


@pytest.mark.parametrize(
    ("x", "ids", "call"),
    [
        ("n, 2, s, 16", "n, s", "RotaryEmbedding<interleaved=1>(x, cos, sin, i)"),
        (
            "n, s, 40",
            "n, s",
            "RotaryEmbedding<num_heads=2, rotary_embedding_dim=16>(x, cos, sin, i)",
        ),
        ("n, s, 32", "1", f"{MS}.RotaryEmbedding(x, i, cos, sin)"),
        ("n, 2, s, 16", "n, s", f"{MS}.RotaryEmbedding<interleaved=1>(x, i, cos, sin)"),
        (
            "n, s, 32",
            "n, s",
            f"{MS}.RotaryEmbedding<num_heads=2, rotary_embedding_dim=8>(x, i, cos, sin)",
        ),
    ],
)
def test_rotary_embedding(x, ids, call):
    proto = model(f"float[{x}] x, int64[{ids}] i, {TABLES}", f"y = {call}", opset=23)
    assert "RotaryEmbedding" in check(proto, **({"i": [2]} if ids == "1" else {}))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    ("dims", "mask"),
    [
        ("n", [7, 5]),
        ("m", [7, 6, 1, 2]),
        ("n, t", np.tri(2, 7, 4)),
        ("n, s, t", np.tri(6, 7, 1).reshape(2, 3, 7)),
    ],
)
def test_attention_with_its_own_projection(dims, mask, causal):
    proto = model(
        f"float[n, s, 6] x, float[6, 24] w, float[24] b, int32[{dims}] mask, "
        "float[2, n, 2, p, 4] past",
        f"y, a = {MS}.Attention<num_heads=2, unidirectional={causal}>(x, w, b, mask, past)",
        outputs="y a",
    )
    check(proto, mask=mask, m=4)


@pytest.mark.parametrize("scales", [1, 24])
def test_quantised_attention(scales):
    proto = model(
        f"uint8[n, s, 8] x, uint8[8, 24] w, float[24] b, float[{scales}] ws, uint8[{scales}] wz",
        f"y = {MS}.QAttention<num_heads=2>(x, w, b, xs, ws, , xz, wz)",
        "float xs = {0.05}, uint8 xz = {4}",
    )
    check(proto)


@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_with_a_cache(causal):
    proto = model(
        f"float[n, s, 32] x, float[96] b, int32[n, t] m, float[1, 2, s, t] bias, {PAST}",
        f"y, a, c, d = {MS}.MultiHeadAttention<num_heads=2, unidirectional={causal}, scale=0.5>"
        "(x, x, x, b, m, bias, pk, pv)",
        outputs="y a c d",
    )
    proto.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    check(proto, m=np.tri(2, 7, 4))


@pytest.mark.parametrize("keys", ["n, 2, p, 16", "n, p, 32"])
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention(keys, steps, causal):
    proto = model(
        f"float[n, s, 32] x, float[{keys}] k, float[96] b",
        f"y = {MS}.MultiHeadAttention<num_heads=2, unidirectional={causal}>(x, k, k, b)",
    )
    check(proto, s=steps)


STAGES = {
    "prompt": {"p": 0, "last": [2, 2], "total": 3},
    "ragged step": {"s": 1, "last": [4, 2], "total": 5},
    "later prompt": {"n": 1, "last": [6], "total": 7},
    "roomy buffer": {"s": 1, "p": 8, "last": [4, 2], "total": 5},
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("attributes", "operands"),
    [
        ("do_rotary=1, rotary_interleaved=1", "q, k, v, pk, pv, last, total, cos, sin"),
        ("do_rotary=1, softcap=1.5", "packed, , , pk, pv, last, total, cos, sin, ids"),
        ("local_window_size=2, smooth_softmax=1", "q, k, v, pk, pv, last, total"),
        ("qk_output=2", "q, k, v, pk, pv, last, total, , , , bias, sink"),
        ("qk_output=1, softcap=1.5", "q, k, v, pk, pv, last, total, , , , bias"),
        ("causal=0", "q, k, v, pk, pv, last, total"),
    ],
)
def test_group_query_attention(attributes, operands, stage):
    outputs = "y a b c" if "qk_output" in attributes else "y a b"
    proto = model(
        f"{GROUPED}, float[n, s, 128] packed, {PAST}, int32[n] last, int32 total, {TABLES}, "
        "int64[n, s] ids, float[n, 1, s, t] bias, float[4] sink",
        f"{outputs.replace(' ', ', ')} = "
        f"{MS}.GroupQueryAttention<num_heads=4, kv_num_heads=2, {attributes}>({operands})",
        outputs=outputs,
    )
    given = STAGES[stage]
    ids = {"ids": [[2, 4, 3], [1, 0, 5]]} if stage == "prompt" else {}
    check(proto, **given, **ids, t=given["total"])


RUNNABLE = [
    model(
        "float[n, 8] x, float[n, 3] r, float[3, 4, 8] a, float[3, 8, 4] b",
        f"y = {MS}.MoE<k=2>(x, r, a, , b)",
    ),
    model(
        "float[n, 8] x, float[n, 3] r, uint8[3, 16, 4] a, float[3, 16] sa, "
        "uint8[3, 8, 4] b, float[3, 8] sb",
        f'y = {MS}.QMoE<activation_type="swiglu", swiglu_fusion=1>(x, r, a, sa, , b, sb)',
    ),
    model(
        "float[n, s, 8] q, float[n, s, 8] k, float[n, s, 12] v",
        f'y, a = {MS}.LinearAttention<q_num_heads=2, kv_num_heads=4, update_rule="linear">'
        "(q, q, v)",
        outputs="y a",
    ),
    model(
        "float[n, 1, 32] q, float[n, 2, p, 16] k",
        f"y = {MS}.DecoderMaskedMultiHeadAttention<num_heads=2>(q, k, k)",
    ),
    model(
        "float[n, 1, 32] q, float[n, 2, 6, 16] k",
        f"y, a, b = {MS}.DecoderMaskedMultiHeadAttention<num_heads=2, past_present_share_buffer=1>"
        "(q, q, q, , , k, k, filled)",
        "int32[1] filled = {2}",
        outputs="y a b",
    ),
]


@pytest.mark.parametrize("proto", RUNNABLE, ids=lambda proto: proto.graph.node[0].op_type)
def test_rules_agree_with_the_runtime(proto):
    agrees_with_runtime(proto, sizes=(1, 3))


@pytest.mark.parametrize(
    ("inputs", "call", "dims"),
    [
        (
            "float[t, 6] x, float[6, 20] w, float[20] b",
            "PackedAttention<num_heads=2, qkv_hidden_sizes=[8, 8, 4]>(x, w, b, o, c)",
            ["t", 4],
        ),
        ("float[t, 2, 3, 4] x", "PackedMultiHeadAttention<num_heads=2>(x, , , , o, c)", ["t", 8]),
        ("float[t, 8] x", "RestorePadding(x, o)", ["n", "s", 8]),
        (
            "float[t, 64] x, float[b, 256, 2, 8] k",
            "PagedAttention<num_heads=4, kv_num_heads=2>(x, , , k, k, c, c, o)",
            ["t", 32],
        ),
        (
            "float[n, s, 64] x, float[n, 2, p, 8] k",
            "SparseAttention<num_heads=4, kv_num_heads=2, sparse_block_size=16>"
            "(x, , , k, k, o, o, c, c)",
            ["n", "s", 32],
        ),
        (
            "float[n, 1, 8] x, float[8, 24] w, float[24] b, float[2, n, 2, p, 4] k",
            "DecoderMaskedSelfAttention<num_heads=2>(x, w, b, , k, , c)",
            ["n", 1, 8],
        ),
    ],
)
def test_rules_of_ops_that_need_a_gpu_or_a_shared_buffer(inputs, call, dims):
    proto = model(f"{inputs}, int32[n, s] o, int32[m] c", f"y = {MS}.{call}")
    assert list(inferred(proto)) == dims


DECODER = """decoder = step (
    int32[b, l] input_ids, int32[b, l] position_ids, int32[b, a] attention_mask,
    float[2, b, 1, e, 4] past_0
) => (float[b, l, 4] logits, float[2, b, 1, a, 4] present_0) <int64[2] axes = {0, 2}> {
    logits = Gather(table, input_ids)
    new = Unsqueeze(logits, axes)
    both = Concat<axis=0>(new, new)
    present_0 = Concat<axis=3>(past_0, both)
}"""


@pytest.mark.parametrize(
    ("op", "operands", "outputs"),
    [
        ("GreedySearch", "", "y"),
        ("Sampling", "", "y"),
        ("BeamSearch", ", least, beams, best, penalty", "y a c"),
    ],
)
def test_searches_give_sequences_of_the_greatest_length(op, operands, outputs):
    proto = model(
        "int32[n, s] ids, float[4, 4] table",
        f"{outputs.replace(' ', ', ')} = {MS}.{op}<eos_token_id=3, pad_token_id=3, vocab_size=4, "
        f"{DECODER}>(ids, length{operands})",
        "int32[1] length = {6}, int32[1] least = {1}, "
        "int32[1] beams = {3}, int32[1] best = {2}, float[1] penalty = {1}",
        outputs=outputs,
    )
    agrees_with_runtime(proto, sizes=(1, 3))
    feeds = feeds_for(proto, {"ids": np.ones((2, 3))})
    expected = session(proto).run(None, feeds)
    for rewrite in (infer_shapes, simplify):
        results = session(rewrite(proto, inputs={"ids": [2, 3]})).run(None, feeds)
        assert [y.shape for y in results] == [y.shape for y in expected]
