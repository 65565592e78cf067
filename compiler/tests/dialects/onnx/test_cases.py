"""Edges at which shape inference is known to go wrong. onnxruntime confirms each expected shape."""

import pytest
from checking import conditions_of, dims_by_name
from writing import agrees_with_runtime, inferred, model, real_runs

import loco
from loco.dialects.onnx import infer_shapes

ROWS = "float[n, 4] x"
SIGNAL = "float[1, 1, n] x"
ENDLESS = 2**63 - 1


def ints(**values):
    return ", ".join(
        f"int64[{len(v)}] {k} = {{{str(v)[1:-1]}}}"
        if isinstance(v, list)
        else f"int64 {k} = {{{v}}}"
        for k, v in values.items()
    )


def loop(count, step, scan=""):
    outputs = "bool more, float[] next" + (", float[] each" if scan else "")
    body = (
        f"step (int64 i, bool go, float[] acc) => ({outputs}) {{ more = Identity(go) {step} "
        f"{scan} }}"
    )
    return f"Loop({count}, yes, x) <body = {body}>"


EXACT = {
    "a ceil pool counts no window that starts in the padding": (
        model(
            "float[n, 1, 5] x",
            "y = AveragePool<kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1>(x)",
            opset=22,
        ),
        ["n", 1, 3],
    ),
    "the same with a symbolic length": (
        model(
            SIGNAL,
            "y = MaxPool<kernel_shape=[2], strides=[4], pads=[1, 1], ceil_mode=1>(x)",
            opset=22,
        ),
        [1, 1, "n//4 + 1"],
    ),
    "a symbol broadcasts to a number": (
        model("float[n, m] x, float[3, 2] z", "y = Mul(x, z)"),
        [3, 2],
    ),
    "two symbols broadcast to neither": (
        model("float[n] x, float[m] z", "y = Sub(x, z)"),
        ["max(m, n)*min(m, n, 1)"],
    ),
    "a cache grows": (
        model("float[p, 4] x, float[s, 4] z", "k = Concat<axis=0>(x, z) y = Transpose(k)"),
        [4, "p + s"],
    ),
    "an empty piece of a shape": (
        model(
            ROWS,
            "s = Shape(x) e = Slice(s, a, a) t = Concat<axis=0>(e, s, a) y = Reshape(x, t)",
            ints(a=[1]),
        ),
        ["n", 4, 1],
    ),
    "a transposed convolution's output_shape": (
        model(
            "float[n, 1, 3] x, float[1, 2, 3] w",
            "y = ConvTranspose<strides=[2], output_shape=[8]>(x, w)",
        ),
        ["n", 2, 8],
    ),
    "a transposed convolution with SAME padding": (
        model(
            f"{SIGNAL}, float[1, 2, 3] w",
            'y = ConvTranspose<strides=[2], auto_pad="SAME_UPPER">(x, w)',
        ),
        [1, 2, "2*n"],
    ),
    "torch's expand with -1": (
        model(
            f"{ROWS}, float[1, 5] z",
            "n = Shape<end=1>(x) raw = Concat<axis=0>(n, keep) rank = Shape(raw) "
            "ones = ConstantOfShape<value = int64[1] {1}>(rank) minus = Mul(ones, keep) "
            "kept = Equal(raw, minus) t = Where(kept, ones, raw) y = Expand(z, t)",
            ints(keep=[-1]),
        ),
        ["n", 5],
    ),
    "a size scaled as a float": (
        model(
            "float[n] x",
            "s = Shape(x) f = Cast<to=1>(s) g = Mul(f, k) t = Cast<to=7>(g) y = ConstantOfShape(t)",
            "float k = {0.375}",
        ),
        ["(3*n)//8"],
    ),
    "a function is inferred for each call": (
        model(
            f"{ROWS}, float[m, 3] z",
            "a = local.Twice(x) b = local.Twice(z) y = Concat<axis=0>(a, b)",
            functions='<domain: "local", opset_import: ["": 21]> Twice (v) => (r) '
            "{ k = Constant<value_ints=[-1]>() f = Reshape(v, k) r = Concat<axis=0>(f, f) }",
        ),
        ["6*m + 8*n"],
    ),
    "a known condition picks its branch": (
        model(
            "float[n, 1] x",
            "s = Shape<start=1>(x) c = Equal(s, a) y = If(c) <then_branch = t () => (float[] p) "
            "{ p = Squeeze(x, a) }, else_branch = e () => (float[] q) { q = Identity(x) }>",
            ints(a=[1]),
        ),
        ["n"],
    ),
    "integer division truncates": (
        model(
            "float[n] x",
            "s = Shape(x) d = Sub(s, a) q = Div(d, b) t = Add(q, a) y = ConstantOfShape(t)",
            ints(a=[5], b=[3]),
        ),
        ["max(n - 5, 0)//3 - max(5 - n, 0)//3 + 5"],
    ),
    "a loop's trips come from a dim": (
        model(
            ROWS,
            "s = Shape(x) n = Gather(s, a) last, y = "
            + loop("n", "next = Neg(acc)", "each = Abs(acc)").replace("[] each", "[?, 4] each"),
            ints(a=0) + ", bool yes = {1}",
        ),
        ["n", "n", 4],
    ),
    "a loop that grows by a fixed step": (
        model(
            ROWS,
            "y = " + loop("a", "next = Concat<axis=0>(acc, x)"),
            ints(a=3) + ", bool yes = {1}",
        ),
        ["4*n", 4],
    ),
    "padding that crops a negative axis": (
        model("float[3, n] x", "y = Pad(x, p, , a)", ints(p=[-1, 3], a=[-1])),
        [3, "n + 2"],
    ),
    "a range of floats": (
        model(
            "float[n, 1] x",
            "r = Range(a, b, c) y = Mul(x, r)",
            "float a = {1}, float b = {2}, float c = {0.3}",
        ),
        ["n", 4],
    ),
    "a range whose offset cancels": (
        model(
            "float[p] x, float[s] z",
            "a = Size(x) b = Size(z) c = Add(a, b) y = Range(a, c, k)",
            ints(k=1),
        ),
        ["s"],
    ),
    "allowzero": (model("float[0, n] x", "y = Reshape<allowzero=1>(x, t)", ints(t=[7, 0])), [7, 0]),
    "-1 takes a symbolic rest": (
        model("float[n, 6] x", "y = Reshape(x, t)", ints(t=[-1, 2])),
        ["3*n", 2],
    ),
    "0 and -1 together": (
        model("float[n, m, 6] x", "y = Reshape(x, t)", ints(t=[0, 2, -1])),
        ["n", 2, "3*m"],
    ),
    "a computed target that may be 0": (
        model(
            "float[n, 6] x",
            "s = Shape<end=1>(x) d = Sub(s, a) t = Concat<axis=0>(d, b) r = Reshape(x, "
            "t) y = ReduceSum<keepdims=0>(r, a)",
            ints(a=[1], b=[-1]),
        ),
        ["n - min(n - 1, 1)"],
    ),
    "scales round down": (
        model("float[n, m] x", "y = Resize(x, , k)", "float[2] k = {0.25, 2.5}"),
        ["n//4", "2*m + m//2"],
    ),
    "a sequence keeps each tensor's shape": (
        model(
            f"{ROWS}, float[m, 4] z",
            "s = SequenceConstruct(x, z, x) a = SequenceAt(s, k) b = "
            "ConcatFromSequence<axis=0>(s) y = Concat<axis=0>(a, b)",
            ints(k=-2),
        ),
        ["2*m + 2*n", 4],
    ),
    "a skip connection": (
        model(
            SIGNAL,
            "d = AveragePool<kernel_shape=[2], strides=[2]>(x) u = Resize(d, , k) y = "
            "Concat<axis=1>(x, u)",
            "float[3] k = {1, 1, 2}",
        ),
        [1, 2, "n"],
    ),
    "a slice's end is clamped": (
        model(ROWS, "y = Slice(x, a, b)", ints(a=[0], b=[3])),
        ["min(n, 3)", 4],
    ),
    "a slice to the end": (
        model(ROWS, "y = Slice(x, a, b)", ints(a=[2], b=[ENDLESS])),
        ["max(n - 2, 0)", 4],
    ),
    "the last few": (
        model(ROWS, "y = Slice(x, a, b)", ints(a=[-3], b=[ENDLESS])),
        ["min(n, 3)", 4],
    ),
    "a table cut to a length": (
        model("float[n] x, float[4, 2] table", "s = Shape(x) y = Slice(table, a, s)", ints(a=[0])),
        ["min(n, 4)", 2],
    ),
    "arange as NonZero of ones": (
        model(
            "float[n] x", "s = Shape(x) o = ConstantOfShape<value = int64[1] {1}>(s) y = NonZero(o)"
        ),
        [1, "n"],
    ),
    "a constant mask": (
        model(ROWS, "y = Compress<axis=0>(x, m)", "bool[3] m = {0, 1, 1}"),
        ["min(n, 3) - min(n, 1)", 4],
    ),
    "a shape built as a list": (
        model(
            ROWS,
            "n = Size(x) e = SequenceConstruct(a) q = SequenceInsert(e, n) "
            "t = ConcatFromSequence<axis=0, new_axis=1>(q) y = ConstantOfShape(t)",
            ints(a=3),
        ),
        [3, "4*n"],
    ),
    "a window count in floats": (
        model(
            "float[n] x",
            "s = Shape(x) f = Cast<to=1>(s) d = Div(f, a) e = Add(d, b) g = Floor(e) "
            "h = Min(g, a) t = Cast<to=7>(h) y = ConstantOfShape(t)",
            "float a = {3}, float b = {1}",
        ),
        ["min(n//3 + 1, 3)"],
    ),
    "an uneven split": (model(ROWS, "z, y = Split<num_outputs=2>(x)"), ["n - (n + 1)//2", 4]),
    "the frames of an STFT": (
        model("float[1, n, 1] x", "y = STFT(x, a, , b)", ints(a=2, b=4)),
        [1, "n//2 - 1", 3, 2],
    ),
    "an STFT of rank 2": (
        model("float[1, n] x", "y = STFT(x, a, , b)", ints(a=2, b=4)),
        [1, "n//2 - 1", 3, 2],
    ),
}


@pytest.mark.parametrize(("proto", "dims"), EXACT.values(), ids=EXACT)
def test_exact(proto, dims):
    assert dims_by_name(agrees_with_runtime(proto).graph)["y"] == dims


@pytest.mark.parametrize("stale", ["float[1, 4] m", "float[-1, 4] m", "int64[7] m"])
def test_old_annotations_are_no_facts(stale):
    assert inferred(model(ROWS, "m = Abs(x) y = Concat<axis=0>(m, m)", stale)) == ["2*n", 4]


@pytest.mark.parametrize(
    "body",
    [
        'y = MaxPool<kernel_shape=[3], dilations=[2], auto_pad="SAME_LOWER">(x)',
        'y = ConvTranspose<strides=[3], auto_pad="SAME_UPPER">(x, w)',
    ],
)
def test_a_size_on_which_the_spec_and_the_runtime_differ_is_left_open(body):
    annotated = agrees_with_runtime(model(f"{SIGNAL}, float[1, 1, 2] w", body), exact=False)
    assert dims_by_name(annotated.graph)["y"] == [1, 1, "unk0"]


def test_a_condition_guards_its_divisor():
    body = "s = Shape<start=1>(x) m = Min(s, b) t = Concat<axis=0>(m, a) y = Reshape(x, t)"
    agrees_with_runtime(model("float[2, n] x", body, ints(a=[-1], b=[3])), sizes=(0, 1, 6))


def test_a_requirement_is_guarded_by_an_assumption_that_other_facts_have_sharpened():
    body = (
        "p, q, r = Split<axis=1, num_outputs=3>(x) s = Shape<start=1>(x) h = Div(s, b) "
        "t = Concat<axis=0>(h, a) y = Reshape(x, t)"
    )
    agrees_with_runtime(model("float[1, n] x", body, ints(a=[-1], b=[2])), sizes=(0, 2, 6))


def test_formulas_hold_with_an_empty_cache():
    proto = model(
        "float[p, 4] x, float[s, 4] z",
        "k = Concat<axis=0>(x, z) n = Shape<end=1>(k) t = Concat<axis=0>(a, n) y = Reshape(k, t)",
        ints(a=[4]),
    )
    annotated = agrees_with_runtime(proto, sizes=(0, 1, 3))
    assert all(eval(c["expr"], {"p": 0, "s": 1}) for c in conditions_of(annotated))


def test_branches_of_different_rank_give_no_rank():
    branches = (
        "then_branch = t () => (float[] p) { p = Neg(x) }, else_branch = e () => (float[] q) "
        "{ q = ReduceMax<keepdims=0>(x) }"
    )
    assert inferred(model(f"{ROWS}, bool c", f"y = If(c) <{branches}>")) is None


def test_an_initializer_that_can_be_overridden_is_no_constant():
    proto = model(f"{ROWS}, int64[2] t", "y = Reshape(x, t)", ints(t=[-1, 2]))
    agrees_with_runtime(proto, exact=False, t=[2, -1])
    assert inferred(proto, constant_initializers=True) == ["2*n", 2]


def test_a_loop_with_unknown_trips_is_not_reported_after_one():
    proto = model(
        f"{ROWS}, int64 k", "y = " + loop("k", "next = Concat<axis=0>(acc, acc)"), "bool yes = {1}"
    )
    rows, columns = dims_by_name(agrees_with_runtime(proto, exact=False, k=3).graph)["y"]
    assert (rows[:3], columns) == ("unk", 4)


def test_a_body_that_cannot_run_is_an_error_unless_some_sizes_skip_it():
    broken = "next = MatMul(acc, wide)"
    inputs, constants = f"{ROWS}, float[5, 5] wide", ints(a=0, b=3) + ", bool yes = {1}"
    count = "s = Shape(x) n = Gather(s, a) k = Sub(n, b) y = "
    with pytest.raises(loco.ShapeError, match="inside Loop"):
        infer_shapes(model(inputs, count + loop("n", broken), constants))
    annotated = infer_shapes(model(inputs, count + loop("k", broken), constants))
    assert [c["expr"] for c in conditions_of(annotated)] == ["n <= 3"]


def test_one_mask_has_one_count():
    body = "a = NonZero(x) s = Shape(x) e = Expand(x, s) b = NonZero(e) y = Concat<axis=1>(a, b)"
    assert dims_by_name(agrees_with_runtime(model(ROWS, body), exact=False).graph)["y"] == [
        2,
        "2*unk0",
    ]


def test_an_unknown_target_still_gives_the_rank():
    proto = model(f"{ROWS}, int64[3] t", "y = Reshape(x, t)")
    assert len(dims_by_name(agrees_with_runtime(proto, exact=False, t=[2, 0, -1]).graph)["y"]) == 3


def test_squeeze_without_axes_depends_on_the_run():
    assert inferred(model("float[n, 1] x", "y = Squeeze(x)")) is None
    assert inferred(model("float[n, 1] x", "y = Squeeze(x)"), declare=["n >= 2"]) == ["n"]


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (model(f"{ROWS}, float[m, 3] z", "y = Concat<axis=0>(x, z)"), "axis 1 differ: 4 and 3"),
        (
            model(ROWS, "z = Pad(x, p) y = Concat<axis=1>(x, z)", ints(p=[0, 0, 1, 0])),
            r"n and n \+ 1",
        ),
        (model(ROWS, "z = Concat<axis=0>(x, x) y = Concat<axis=1>(x, z)"), "only for empty inputs"),
        (
            model(f"{ROWS}, float[4] z", 'y = Einsum<equation="ab,bc->ac">(x, z)'),
            "does not fit rank 1",
        ),
        (model(f"{ROWS}, int64[4] z", "y = Add(x, z)"), "float32 and int64"),
        (model(ROWS, "y = Reshape(x, t)", ints(t=[0, 5])), "element counts"),
        (model(ROWS, "y, z, w = Dropout(x)"), "can have 2 results"),
        (model(ROWS, "y = Gather<axis=1>(x, i)", ints(i=4)), "index 4 is out of range"),
    ],
)
def test_an_inconsistent_model_is_an_error(proto, message):
    with pytest.raises(loco.ShapeError, match=message):
        infer_shapes(proto)


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (EXACT["a skip connection"][0], "n >= 16777218 or n % 2 == 0"),
        (
            model(
                f"{ROWS}, float[8, 4] table",
                "s = Shape<end=1>(x) p = Slice(table, a, s) y = Add(x, p)",
                ints(a=[0]),
            ),
            "n <= 8",
        ),
        (
            model(
                "float[n] x, float[8, 4] table",
                "s = Size(x) r = Range(a, s, b) y = Gather(table, r)",
                ints(a=0, b=1),
            ),
            "n <= 8",
        ),
    ],
)
def test_the_input_contract_is_reported(proto, expected):
    stated = [(c["kind"], c["expr"], c["node"]) for c in conditions_of(agrees_with_runtime(proto))]
    assert ("requires", expected, "y") in stated


def test_the_conditions_of_several_stages_become_one():
    def stage(inner, name):
        pool = "MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1]>"
        joined = f"c{name} = Concat<axis=1>(u{name}, {inner})"
        return f"{name} = {pool}({inner}) u{name} = Tile({name}, k) {joined} "

    body = stage("a", "b") + stage("b", "y")
    proto = model(
        SIGNAL, "a = MaxPool<kernel_shape=[1], strides=[4]>(x) " + body, ints(k=[1, 1, 2])
    )
    text = " and ".join(c["expr"] for c in conditions_of(infer_shapes(proto)))
    accepted = [sizes["n"] for sizes, _ in real_runs(proto, range(1, 40))]
    assert accepted == [n for n in range(1, 40) if eval(text, {"n": n})]
    assert text == "(n + 3) % 16 <= 3 and n >= 1"
