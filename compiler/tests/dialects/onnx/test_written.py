"""What loco writes runs wherever the original does. onnxruntime is the oracle."""

import json

import numpy as np
import onnx
import pytest
from checking import conditions_of, contradictions, dims_by_name
from parsed_models import parsed
from random_models import session
from writing import reported

import loco
from loco.dialects.onnx import infer_shapes, read_model, simplify, write_model

WRITERS = pytest.mark.parametrize("write", [infer_shapes, simplify])


def ones(*shape):
    return np.ones(shape, np.float32)


def assert_alike(model, result, feeds, levels=(False, True)):
    for optimise in levels:
        expected, found = (session(m, optimise=optimise).run(None, feeds) for m in (model, result))
        for before, after in zip(expected, found, strict=True):
            np.testing.assert_array_equal(after, before, strict=True)


CASES = {
    "a dead branch would fail on a size that only loco knows": (
        """g (float[n, 12] x) => (float[?, ?, ?] y) <int64[1] one = {1}, int64[1] four = {4}> {
            n = Shape<end = 1>(x)  w = Shape<start = 1>(x)  third = Div(w, four)  a = Abs(third)
            target = Concat<axis = 0>(n, a, four)  r = Reshape(x, target)
            size = Shape<start = 1, end = 2>(r)  is_one = Equal(size, one)
            y = If(is_one) <then_branch = t () => (float[] p) { p = Squeeze(r, one) },
                            else_branch = e () => (float[] q) { q = Neg(r) }> }""",
        {"x": ones(2, 12)},
    ),
    "a dead branch would fail on a rank that a loop in another branch hides": (
        """g (float[2, n] x, bool c) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] one = {1}> {
            r = If(c) <then_branch = t () => (float[] p) { p = Neg(x) },
                       else_branch = e () => (float[] q) { k = Size(x)
                q = Loop(k, c, x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
                    on = Identity(go)  w = Abs(v) }> }>
            m = Mul(x, r)  size = Shape<end = 1>(m)  is_one = Equal(size, one)
            y = If(is_one) <then_branch = t2 () => (float[] s) { s = Squeeze(m, zero) },
                            else_branch = e2 () => (float[] u) { u = Neg(m) }> }""",
        {"x": ones(2, 3), "c": np.array(True)},
    ),
    "a computed target of a reshape copies an empty axis": (
        """g (float[0, n] x) => (float[?, ?, ?] y) <int64[1] zero = {0}, int64[1] two = {2}> {
            rows = Shape<end = 1>(x)  n = Shape<start = 1>(x)  half = Div(n, two)
            target = Concat<axis = 0>(zero, rows, half)  r = Reshape<allowzero = 1>(x, target)
            y = Neg(r) }""",
        {"x": ones(0, 4)},
    ),
    "a computed target of a reshape copies an axis that may be empty": (
        """g (float[n, 1, k] x) => (float[?, ?, ?] y) <int64[1] zero = {0}> {
            a = Neg(x)  one = Shape<start = 1, end = 2>(a)  k = Shape<start = 2>(a)
            target = Concat<axis = 0>(zero, k, one)  y = Reshape(a, target) }""",
        {"x": ones(0, 1, 4)},
    ),
    "an input is empty": (
        """g (float[n] x, float[m] z) => (float[?] y) {
            both = Mul(x, z)  a = Neg(both)  total = ReduceSum(a)  s = Shape(x)  t = Shape(z)
            longest = Max(s, t)  wide = Expand(total, longest)  b = Neg(wide)  y = Abs(b) }""",
        {"x": ones(1), "z": ones(0)},
    ),
    "a dim is not what its name says": (
        """g (float[past] cache, float["past + 1"] mask) => (float[?] y) <float[1] u = {1}> {
            grown = Concat<axis = 0>(cache, u)  a = Neg(grown)  total = ReduceSum(a)
            b = Add(mask, total)  c = Neg(b)  s = Shape(c)  y = Expand(u, s) }""",
        {"cache": ones(2), "mask": ones(6)},
    ),
    "two dims have one placeholder": (
        """g (float[unk, unk] x) => (int64[2] y) {
            h = Shape<end = 1>(x)  w = Shape<start = 1>(x)  y = Concat<axis = 0>(w, h) }""",
        {"x": ones(2, 3)},
    ),
    "an output's shape is stale": (
        "g (float[n] x) => (float[1] y, int64[1] s) { a = Abs(x)  y = Identity(a)  s = Shape(a) }",
        {"x": ones(3)},
    ),
    "a loop with no trip has a scan output": (
        """g (float[n, 2] x, bool go) => (float[?, ?, ?] y) <int64 limit = {2}> {
            s = Shape(x)  a = Abs(s)  r = Reshape(x, a)
            y = Loop(limit, go) <body = b (int64 i, bool c) => (bool d, float[?, ?] each) {
                d = Identity(c)  each = Neg(r) }> }""",
        {"x": ones(3, 2), "go": np.array(False)},
    ),
    "a loop that is skipped has a faulty body": (
        """g (float[5] x, bool go) => (float[?] y) <int64 limit = {1}, int64[2] t = {-1, 2}> {
            y = Loop(limit, go, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
                d = Identity(c)  w = Reshape(v, t) }> }""",
        {"x": ones(5), "go": np.array(False)},
    ),
    "int32 arithmetic on a size overflows": (
        """g (float[n] x) => (int32[1] y) <int32[1] k = {1000000}> {
            s = Shape(x)  n = Cast<to = 6>(s)  wide = Mul(n, k)  y = Div(wide, k) }""",
        {"x": ones(5000)},
    ),
    "the sizes stored for an op without a rule are stale": (
        """g (float[n, k, k] x) => (int64[3] y) <float[1, 2, 2] u> {
            u = com.microsoft.Inverse(x)  a = Neg(u)  y = Shape(a) }""",
        {"x": ones(1, 2, 2)},
    ),
}


@WRITERS
@pytest.mark.parametrize(("text", "feeds"), CASES.values(), ids=CASES)
def test_it_runs_as_the_original_does(write, text, feeds):
    model = parsed(text, imports=', "com.microsoft": 1')
    assert_alike(model, write(model), feeds)


@WRITERS
def test_a_pinned_loop_with_no_trip_keeps_its_counter(write):
    model = parsed("""g (float[n] x) => (float[?] y) <bool yes = {1}, int64 two = {2}> {
        size = Size(x)  trips = Sub(size, two)
        y = Loop(trips, yes, x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w) {
            d = Identity(c)  w = Abs(v) }> }""")
    assert_alike(model, write(model, declare="n == 2"), {"x": ones(2)})


def test_a_divisor_of_zero_is_not_made_a_constant():
    model = parsed("""g (float[2] x, bool c) => (int64[1] y) <int64[1] two = {2}> {
        y = If(c) <then_branch = t () => (int64[1] a) {
                       n = Shape(x)  d = Sub(n, two)  a = Div(n, d) },
                   else_branch = e () => (int64[1] b) { b = Neg(two) }> }""")
    # With optimisations, onnxruntime folds the divisor itself and refuses the original.
    assert_alike(model, simplify(model), {"x": ones(2), "c": np.array(False)}, levels=[False])


@WRITERS
@pytest.mark.parametrize(
    "text",
    [
        "g (float[n] x, int64[k] s) => (float[a, b] y) { y = Reshape(x, s) }",
        """g (float[4, 1] x, float[4] z) => (float y) <bool c = {0}> {
            y = If(c) <then_branch = t () => (float[4, 1] a) { a = Abs(x) },
                       else_branch = e () => (float[4] b) { b = Abs(z) }> }""",
    ],
)
def test_it_passes_the_checker(write, text):
    onnx.checker.check_model(parsed(text), full_check=True)
    onnx.checker.check_model(write(parsed(text)), full_check=True)


CROP = "g (float[n] x) => (float[?] y) <int64[1] a = {0}, int64[1] b = {9}> { y = Slice(x, a, b) }"


def declared(model):
    return next((json.loads(p.value) for p in model.metadata_props if p.key == "loco.declared"), [])


@pytest.mark.parametrize("again", [infer_shapes, simplify, lambda m: write_model(read_model(m))])
def test_a_declared_range_travels_with_the_file(again):
    small = simplify(parsed(CROP), declare="n <= 9")
    assert [node.op_type for node in small.graph.node] == ["Identity"]
    assert declared(again(small)) == ["n <= 9"]


def test_inputs_outside_a_recorded_range_are_refused():
    small = simplify(parsed(CROP), declare="n <= 9")
    assert declared(infer_shapes(small, inputs={"x": ["m"]})) == ["m <= 9"]
    with pytest.raises(loco.FormatError, match="written for n <= 9"):
        infer_shapes(small, inputs={"x": [10]})


def test_a_range_of_a_dim_that_is_named_like_a_formula_stays_that_dims():
    model = parsed('g (float[p] x, float["p + 1"] mask) => (float[?] y) { y = Neg(mask) }')
    graph = read_model(model)
    graph.declare(graph.inputs[1].shape[0] <= 5)
    again = read_model(write_model(graph))
    assert again.declared == graph.declared != (loco.Symbol("p") <= 4,)
    assert reported(model) == (["p + 1"], [("assumes", "mask_dim0 == p + 1")])


def test_each_op_keeps_its_quantisers():
    model = parsed("""g (float[n] x) => (float[n] y, float[n] z) <float s = {0.5}> {
        a = QuantizeLinear(x, s)  b = DequantizeLinear(a, s)  y = Abs(b)
        c = QuantizeLinear(x, s)  d = DequantizeLinear(c, s)  z = Neg(d) }""")
    assert simplify(model).graph.node == model.graph.node


def test_all_folds_together_add_at_most_a_mebibyte():
    fills = [f"c{i} = ConstantOfShape<value = float[1] {{{i}}}>(s)" for i in range(5)]
    body = f"{' '.join(fills)} y = Sum(x, c0, c1, c2, c3, c4)"
    model = parsed(f"g (float[100000] x) => (float[?] y) <int64[1] s = {{100000}}> {{ {body} }}")
    assert 2**19 < simplify(model).ByteSize() - model.ByteSize() <= 2**20


def test_an_op_of_a_domain_that_is_not_imported_is_read():
    model = parsed("g (float[n] x) => (float[] y) { y = com.microsoft.Gelu(x) }")
    assert session(model).run(None, {"x": ones(3)})[0].shape == (3,)
    assert dims_by_name(infer_shapes(model).graph)["y"] == ["n"]


PROMISES = {
    "a later assumption reaches an If": (
        """g (float[a] x, float[b] z) => (float[?] y) <int64[1] one = {1}, int64[1] six = {6}> {
            s = Shape(z)  many = Greater(s, one)
            k = If(many) <then_branch = t () => (int64[1] p) { p = Shape(x) },
                          else_branch = e () => (int64[1] q) { q = Identity(six) }>
            f = ConstantOfShape(k)  y = Reshape(f, s) }""",
        {"a": 2, "b": 0},
    ),
    "a branch fails on its own assumption": (
        """g (float[a] x, float[b] z) => (float[?] y) <int64[1] three = {3}> {
            s = Shape(x)  t = Shape(z)  few = Less(t, three)
            y = If(few) <then_branch = u () => (float[?] p) { k = Mul(s, three) p = Reshape(z, k) },
                         else_branch = v () => (float[?] q) { q = Neg(x) }> }""",
        {"a": 0, "b": 2},
    ),
    "a requirement follows from int32 arithmetic": (
        """g (float[a] x, float[b] z) => (float[?] y) <int32[1] k = {1000000}> {
            s = Shape(x)  n = Cast<to = 6>(s)  wide = Mul(n, k)  back = Div(wide, k)
            size = Cast<to = 7>(back)  y = Reshape(z, size) }""",
        {"a": 5000, "b": 705},
    ),
}


@pytest.mark.parametrize(("text", "sizes"), PROMISES.values(), ids=PROMISES)
def test_no_requirement_follows_from_an_assumption(text, sizes):
    model = parsed(text)
    [y] = session(model).run(None, {"x": ones(sizes["a"]), "z": ones(sizes["b"])})
    assert not contradictions(infer_shapes(model), sizes, {"y": y})
    graph = read_model(model)
    loco.apply(*loco.provided_rules()).to(graph)
    verdicts = [(c.kind, c.condition.substitute(sizes)) for c in loco.conditions(graph)]
    assert ("requires", False) not in verdicts and ("assumes", False) in verdicts


def test_a_product_of_one_tensors_dims_needs_no_assumption():
    model = parsed("""g (float[a, b, c, 8] x) => (float[?] y) {
        s = Shape(x)  narrow = Cast<to = 6>(s)  count = ReduceProd(narrow)
        wide = Cast<to = 7>(count)  y = ConstantOfShape(wide) }""")
    annotated = infer_shapes(model)
    assert (dims_by_name(annotated.graph)["y"], conditions_of(annotated)) == (["8*a*b*c"], [])


def test_a_stale_stored_size_is_no_reason_to_refuse():
    model = parsed(
        """g (float[3, 1, 1] x) => (float[?, ?, ?] y) <float[2, 1, 1] u> {
            u = com.microsoft.Inverse(x)  y = Add(u, x) }""",
        imports=', "com.microsoft": 1',
    )
    assert reported(model)[0][0] == 3


def test_a_growing_sum_becomes_a_symbol_and_a_wide_one_stays():
    inputs = ", ".join(f"float[?] p{i}" for i in range(300))
    chain = " ".join(f"c{i + 1} = Concat<axis = 0>(c{i}, p{i})" for i in range(300))
    [grown], _ = reported(parsed(f"g (float[?] c0, {inputs}) => (float[?] c300) {{ {chain} }}"))
    assert "unk" in grown and grown.count("+") < 100
    wide = f"y = Concat<axis = 0>({', '.join(f'p{i}' for i in range(300))})"
    [total], _ = reported(parsed(f"g ({inputs}) => (float[?] y) {{ {wide} }}"))
    assert total.count("+") == 299


def test_the_stale_rank_of_an_output_does_not_reach_other_nodes():
    model = parsed(
        """
        g (float[n, 2] x, bool c) => (float[?] y, int64[?] s) {
            either = If(c) <
                then_branch = t () => (float[] a) { a = Neg(x) },
                else_branch = f () => (float[] b) { b = ReduceMax<axes = [1], keepdims = 0>(x) }
            >
            y = Concat<axis = 0>(either)
            dims = Shape(either)
            s = Neg(dims)
        }""",
        opset=13,
    )
    result = simplify(model)
    assert not any("y" in node.input for node in result.graph.node)
    feeds = {"x": np.ones((3, 2), np.float32), "c": np.array(True)}
    assert session(result).run(["s"], feeds)[0].tolist() == [-3, -2]


def test_the_modifier_of_an_attention_is_not_dead_code():
    text = """
        g (float[n, 2, s, 8] x) => (float[?, ?, ?, ?] y) {
            y = ai.onnx.preview.FlexAttention(x, x, x) <
                score_mod = m (float[] a) => (float[] b) { b = Tanh(a) }
            >
        }"""
    model = infer_shapes(parsed(text, opset=23, ir=11, imports=', "ai.onnx.preview": 1'))
    assert dims_by_name(model.graph)["y"] == ["n", 2, "s", 8]
