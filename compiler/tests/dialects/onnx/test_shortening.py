"""Rewrites that save nodes. onnxruntime runs each model before and after, empty inputs included."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from parsed_models import parsed
from random_models import feeds, session

import loco
from loco.dialects.onnx import simplify
from loco.dialects.onnx.simplifier.statistics import all_nodes

INTEGERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "six": 6, "last": -1, "end": 2**63 - 1}
FLOATS = {"half": 0.5, "fifth": 0.2, "tiny": 1e-5, "unit": 1, "square": 2, "root2": 2**0.5}


def built(body, x="float[n, 6]", rank=2, opset=18, weights=(), dtype="float", after=""):
    """`weights` has the shape of each random constant, by name."""
    text = f"g ({x} x) => ({dtype}[{', '.join('?' * rank)}] y) {{ {body} }} {after}"
    model, random = parsed(text, opset, 10), np.random.default_rng(0)
    arrays = {name: np.array([n]) for name, n in INTEGERS.items()}
    arrays |= {f"just_{name}": np.array(n) for name, n in INTEGERS.items()}
    arrays |= {name: np.float32(n) for name, n in FLOATS.items()}
    for name, shape in dict(weights).items():
        is_given = isinstance(shape, np.ndarray)
        arrays[name] = shape if is_given else random.uniform(0.5, 1.5, shape).astype("f")
    used = {name for node in all_nodes(model) for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in arrays.items() if name in used
    )
    return model


def left(model, **options):
    result = simplify(model, **options)
    onnx.checker.check_model(result, full_check=True)
    original, new, runs = session(model), session(result), 0
    for n, m in itertools.product((0, 1, 2, 5), repeat=2):
        inputs = feeds(model, {"n": n, "m": m})
        try:
            expected = original.run(None, inputs)
        except Exception:
            continue
        runs += 1
        for found, wanted in zip(new.run(None, inputs), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)
    assert runs
    return " ".join(node.op_type for node in all_nodes(result) if node.op_type != "Constant")


NORM = dict.fromkeys(("s", "o", "mean", "var"), (4,))
IMAGE = {"x": "float[n, 2, 5, 5]", "rank": 4}
LAYER = {"weights": {"w": (6, 4), "b": (4,), "v": (6, 4)}}
PADS = {"w": (4, 2, 3, 3), "p": np.array([0, 0, 1, 2, 0, 0, 2, 1])}
LAYER_NORM = """
    u = ReduceMean(x, last) c = Sub(x, u) p = Pow(c, square) v = ReduceMean(p, last)
    e = Add(v, tiny) r = Sqrt(e) z = Div(c, r) k = Mul(z, s) y = Add(k, o)"""
RMS_NORM = """
    p = Pow(x, square) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e) i = Reciprocal(r)
    z = Mul(x, i) y = Mul(z, s)"""
GELU = "d = Div(x, root2) e = Erf(d) a = Add(e, unit) m = Mul(x, a) y = Mul(m, half)"
FLOOR_DIVISION = """
    z = Sub(x, half) w = Mul(z, wide) i = Cast<to = 7>(w) q = Div(i, {0}) r = Mod(i, {0})
    l = Less(i, just_zero) e = Equal(r, just_zero) o = Not(e) c = And(l, o) d = Sub(q, just_one)
    y = Where(c, d, q)"""
GROUP_NORM = """
    f = Reshape(x, t) z = InstanceNormalization(f, g, h) d = Shape(x) r = Reshape(z, d)
    k = Mul(r, s) y = Add(k, o)"""
GROUPS = {"s": (2, 1, 1), "o": (2, 1, 1)}
SIX = {"weights": {"s": (6,), "o": (6,)}}
CASES = {
    "batch norm": (
        "c = Conv(x, w) y = BatchNormalization(c, s, o, mean, var)",
        IMAGE | {"weights": {"w": (4, 2, 3, 3), **NORM}},
        "Conv",
    ),
    "batch norm after a transposed convolution": (
        "c = ConvTranspose<group = 2>(x, w) y = BatchNormalization(c, s, o, mean, var)",
        IMAGE | {"weights": {"w": (2, 2, 3, 3), **NORM}},
        "ConvTranspose",
    ),
    "batch norm after Gemm": (
        "c = Gemm(x, w, b) y = BatchNormalization(c, s, o, mean, var)",
        {"weights": LAYER["weights"] | NORM},
        "Gemm",
    ),
    "scale and bias": (
        "c = Conv(x, w) d = Mul(s, c) y = Sub(d, o)",
        IMAGE | {"weights": {"w": (4, 2, 3, 3), "s": (4, 1, 1), "o": (1, 4, 1, 1)}},
        "Conv",
    ),
    "a bias along the width": (
        "c = Conv(x, w) y = Add(c, o)",
        IMAGE | {"weights": {"w": (3, 2, 3, 3), "o": (3,)}},
        "Conv Add",
    ),
    "pad": ("q = Pad(x, p) y = Conv(q, w)", IMAGE | {"weights": PADS}, "Conv"),
    "the pad of what may be empty": (
        "q = Pad(x, p) y = Conv(q, w)",
        {"x": "float[n, 2, m, 5]", "rank": 4, "weights": PADS},
        "Pad Conv",
    ),
    "gemm": ("p = MatMul(x, w) y = Add(b, p)", LAYER, "Gemm"),
    "gemms that share their rows": (
        """p = MatMul(x, w) q = Add(b, p) r = Reshape(q, t)
           s = MatMul(x, v) u = Add(b, s) z = Reshape(u, t) y = Mul(r, z)""",
        {
            "x": "float[2, 3, 6]",
            "rank": 4,
            "weights": LAYER["weights"] | {"t": np.array([0, 0, 2, 2])},
        },
        "Reshape Gemm Reshape Gemm Reshape Mul",
    ),
    "times one": ("y = Mul(unit, x)", {}, "Identity"),
    "a factor past a transpose": (
        "p = MatMul(x, w) t = Transpose(p) y = Mul(t, fifth)",
        LAYER,
        "MatMul Transpose",
    ),
    "a factor past a product": (
        "p = MatMul(x, w) q = MatMul(x, v) t = Transpose(q) s = MatMul(p, t) y = Div(s, square)",
        LAYER,
        "MatMul MatMul Transpose MatMul",
    ),
    "a factor past a shared value": (
        "p = MatMul(x, w) t = Transpose(p) s = MatMul(p, t) y = Mul(s, half)",
        LAYER,
        "MatMul Transpose MatMul Mul",
    ),
    "factors": ("a = Mul(x, half) y = Mul(fifth, a)", {}, "Mul"),
    "offsets": (
        "i = Cast<to = 7>(x) a = Sub(i, just_six) y = Add(just_two, a)",
        {"dtype": "int64"},
        "Cast Add",
    ),
    "subtracting from a number": (
        "i = Cast<to = 7>(x) a = Sub(just_six, i) y = Add(just_two, a)",
        {"dtype": "int64"},
        "Cast Sub Add",
    ),
    "offsets that round": (
        "a = Add(x, big) y = Sub(a, big)",
        {"weights": {"big": np.array(2**23, "f")}},
        "Add Sub",
    ),
    "offsets of a size": (
        "s = Shape<end = 1>(x) a = Sub(s, six) y = Add(a, two)",
        {"dtype": "int64", "rank": 1},
        "Shape Add",
    ),
    "rounding an integer": (
        "i = Cast<to = 7>(x) f = Cast<to = 1>(i) a = Add(f, unit) y = Ceil(a)",
        {},
        "Cast Cast Add",
    ),
    "softplus with torch's threshold": (
        "z = Mul(x, wide) s = Softplus(z) c = Greater(z, limit) y = Where(c, z, s)",
        {"weights": {"wide": np.array(60, "f"), "limit": np.array(20, "f")}},
        "Mul Softplus",
    ),
    "softplus with a low threshold": (
        "s = Softplus(x) c = Greater(x, half) y = Where(c, x, s)",
        {},
        "Softplus Greater Where",
    ),
    "rounding a half": (
        "i = Cast<to = 7>(x) f = Cast<to = 1>(i) a = Add(f, half) y = Ceil(a)",
        {},
        "Cast Cast Add Ceil",
    ),
    "floor division by a power of two": (
        FLOOR_DIVISION.format("just_two"),
        {"dtype": "int64", "weights": {"wide": np.array(40, "f")}},
        "Sub Mul Cast Mod Sub Div",
    ),
    "floor division": (
        FLOOR_DIVISION.format("just_three"),
        {"dtype": "int64", "weights": {"wide": np.array(40, "f")}},
        "Sub Mul Cast Div Mul Less Cast Sub",
    ),
    "factors of both sides of a product": (
        "t = Transpose(x) a = Mul(x, half) b = Mul(t, fifth) y = MatMul(a, b)",
        {},
        "Transpose Mul MatMul",
    ),
    "a factor before a rectifier": (
        "z = Sub(x, half) d = Div(z, square) r = LeakyRelu(d) y = Conv(r, w)",
        IMAGE | {"weights": {"w": (4, 2, 3, 3)}},
        "Sub LeakyRelu Conv",
    ),
    "a negative factor before a rectifier": (
        "z = Sub(x, half) d = Mul(z, minus) r = Relu(d) y = Conv(r, w)",
        IMAGE | {"weights": {"w": (4, 2, 3, 3), "minus": np.array(-2, "f")}},
        "Sub Mul Relu Conv",
    ),
    "a group for each channel": (
        GROUP_NORM,
        IMAGE | {"weights": GROUPS | {"t": np.array([0, 2, -1]), "g": (2,), "h": (2,)}},
        "InstanceNormalization",
    ),
    "one group": (
        GROUP_NORM,
        IMAGE | {"weights": GROUPS | {"t": np.array([0, 1, -1]), "g": (1,), "h": (1,)}},
        "Reshape InstanceNormalization Reshape Mul Add",
    ),
    "scalars that end in a shape": (
        """s = Shape(x) n = Gather(s, just_zero) a = Mul(n, just_two) b = Add(a, n)
           u = Unsqueeze(a, zero) v = Unsqueeze(b, zero) t = Concat<axis = 0>(u, v)
           y = ConstantOfShape(t)""",
        {},
        "Shape Mul Add Concat ConstantOfShape",
    ),
    "a scalar that a Range needs too": (
        """s = Shape(x) n = Gather(s, just_zero) a = Mul(n, just_two) u = Unsqueeze(a, zero)
           r = Range(just_zero, a, just_one) y = Concat<axis = 0>(r, u)""",
        {"dtype": "int64", "rank": 1},
        "Shape Gather Mul Unsqueeze Range Concat",
    ),
    "an axis for each part": (
        """a, b, c = Split<axis = -1, num_outputs = 3>(x) u = Unsqueeze(a, one)
           v = Unsqueeze(b, one) w = Unsqueeze(c, one) p = Sub(u, v) y = Mul(p, w)""",
        {"rank": 3},
        "Unsqueeze Split Sub Mul",
    ),
    "an axis for each row": (
        """a = Gather<axis = 1>(x, just_two) b = Gather<axis = 1>(x, just_last)
           u = Unsqueeze(a, last) v = Unsqueeze(b, last) y = Sub(u, v)""",
        {"x": "float[n, 3, m]", "rank": 3},
        "Unsqueeze Gather Gather Sub",
    ),
    "a last axis for a grid": (
        """c = Unsqueeze(x, one) s = Shape(x) t = Concat<axis = 0>(s, s) e = Expand(c, t)
           y = Unsqueeze(e, last)""",
        {"x": "float[n]", "rank": 3},
        "Shape Unsqueeze Concat Expand",
    ),
    "zeros that are only broadcast": (
        "s = Shape(x) z = ConstantOfShape(s) c = Less(x, half) y = Where(c, z, x)",
        {},
        "Less Where",
    ),
    "an Expand that gives the shape": (
        "s = Shape(x) z = Expand(half, s) r = ReduceSum(x, one) y = Add(z, r)",
        {},
        "Shape Expand ReduceSum Add",
    ),
    "a cast of zeros": (
        "s = Shape(x) z = ConstantOfShape(s) c = Cast<to = 9>(z) y = Not(c)",
        {"dtype": "bool"},
        "Shape Expand",
    ),
    "a split where the parts were joined": (
        """a = Neg(x) c = Concat<axis = 1>(a, x) p, q = Split<axis = -1, num_outputs = 2>(c)
           y = Sub(q, p)""",
        {},
        "Neg Sub",
    ),
    "keys that are transposed with their heads joined": (
        """n = Shape<end = 1>(x) m = Shape<start = 2, end = 3>(x)
           s = Concat<axis = 0>(last, m, three) t = Concat<axis = 0>(n, two, three, m)
           f = Reshape<allowzero = 1>(x, s) k = Transpose<perm = [0, 2, 1]>(f)
           y = Reshape<allowzero = 1>(k, t)""",
        {"x": "float[n, 2, m, 3]", "rank": 4},
        "Transpose",
    ),
    "not": ("c = Less(x, half) d = Not(c) y = Where(d, x, unit)", {}, "Less Where"),
    "a sum of one": ("y = ReduceSum(x, one)", {"x": "float[n, 1]"}, "Identity"),
    "a norm of one": ("y = ReduceL2(x, one)", {"x": "float[n, 1]"}, "ReduceL2"),
    "layer norm": (LAYER_NORM, SIX, "LayerNormalization"),
    "rms norm": (RMS_NORM, SIX | {"opset": 23}, "RMSNormalization"),
    "rms norm in an older opset": (RMS_NORM, SIX, "Pow ReduceMean Add Sqrt Div Mul"),
    "gelu": (GELU, {"opset": 20}, "Gelu"),
    "gelu in an older opset": (GELU, {"opset": 19}, "Div Erf Add Mul Mul"),
    "hard swish": ("h = HardSigmoid<alpha = 0.16666667>(x) y = Mul(h, x)", {}, "HardSwish"),
    "unsqueezes": (
        "a = Unsqueeze(x, two) y = Unsqueeze(a, zero)",
        {"x": "float[n, m]", "rank": 4},
        "Unsqueeze",
    ),
    "unsqueezes in an older opset": (
        "a = Unsqueeze<axes = [2]>(x) y = Unsqueeze<axes = [0]>(a)",
        {"x": "float[n, m]", "rank": 4, "opset": 12},
        "Unsqueeze",
    ),
    "a transpose of a new axis": (
        "a = Unsqueeze(x, two) y = Transpose<perm = [0, 2, 1]>(a)",
        {"x": "float[n, m]", "rank": 3},
        "Unsqueeze",
    ),
    "gather and unsqueeze": (
        "a = Gather<axis = 1>(x, just_last) y = Unsqueeze(a, one)",
        {},
        "Gather",
    ),
    "stack": (
        "z = Neg(x) a = Unsqueeze(x, one) b = Unsqueeze(z, one) y = Concat<axis = 1>(a, b)",
        {"rank": 3},
        "Neg Concat Reshape",
    ),
    "a leading axis": (
        "a = Unsqueeze(x, zero) y = Sub(w, a)",
        {"rank": 3, "weights": {"w": (2, 1, 6)}},
        "Sub",
    ),
    "slices": (
        """a = Slice(x, one, end, one, two) b = Slice(a, one, six, last)
           y = Slice(b, one, last, zero)""",
        {},
        "Slice",
    ),
    "slices of an unknown size": (
        "a = Slice(x, one, end, zero, two) y = Slice(a, one, end, zero)",
        {},
        "Slice",
    ),
    "slices from the end of an unknown size": (
        "a = Slice(x, zero, last, zero) y = Slice(a, last, end, zero)",
        {},
        "Slice Slice",
    ),
    "split": (
        "a = Slice(x, three, end, one) b = Slice(x, zero, three, last) y = Sub(a, b)",
        {},
        "Split Sub",
    ),
    "split in an older opset": (
        "a = Slice(x, three, end, one) b = Slice(x, zero, three, last) y = Sub(a, b)",
        {"opset": 11},
        "Split Sub",
    ),
    "slices with a gap": (
        "a = Slice(x, zero, two, one) b = Slice(x, three, six, one) y = Concat<axis = 1>(b, a)",
        {},
        "Slice Slice Concat",
    ),
    "sizes": (
        """s = Shape(x) a = Gather(s, just_one) b = Gather(s, just_zero) c = Unsqueeze(a, zero)
           d = Unsqueeze(b, zero) t = Concat<axis = 0>(c, d, two) y = ConstantOfShape(t)""",
        {"x": "float[n, m]", "rank": 3},
        "Shape Shape Concat ConstantOfShape",
    ),
    "torch's pads": (
        """s = Shape<end = 1>(x) c = Concat<axis = 0>(one, s, zero, zero) r = Reshape(c, pairs)
           f = Slice(r, last, start, zero, last) t = Transpose(f) p = Reshape(t, last)
           y = Pad(x, p)""",
        {"weights": {"pairs": np.array([-1, 2]), "start": np.array([-(2**63) + 1])}},
        "Shape Concat Pad",
    ),
    "constant Conv and Resize": (
        'c = Conv(i, w) r = Resize<mode = "linear">(c, , f) y = Add(x, r)',
        {
            "x": "float[n, 2, 4, 4]",
            "rank": 4,
            "weights": {"i": (1, 2, 4, 4), "w": (2, 2, 3, 3), "f": np.array([1, 1, 2, 2], "f")},
        },
        "Add",
    ),
    **{
        f"a first state of {fill}": (
            f"""s = Shape<start = 1, end = 2>(x) t = Concat<axis = 0>(one, s, two)
                h = ConstantOfShape<value = float[1] {{{fill}}}>(t)
                a, y = GRU<hidden_size = 2>(x, w, r, , , h)""",
            {"x": "float[3, 2, 6]", "rank": 3, "weights": {"w": (1, 6, 6), "r": (1, 6, 2)}},
            "GRU",
        )
        for fill in (0, 1)
    },
    "a requantised constant": (
        """a = DequantizeLinear(q, fifth, z) t = Transpose(a) b = QuantizeLinear(t, half, z)
           c = DequantizeLinear(b, half, z) y = MatMul(x, c)""",
        {"weights": {"q": np.arange(120, dtype="i1").reshape(20, 6), "z": np.array(3, "i1")}},
        "DequantizeLinear MatMul",
    ),
    "the quantiser of a weight": (
        "q = QuantizeLinear(w, half) c = DequantizeLinear(q, half) y = MatMul(x, c)",
        LAYER,
        "QuantizeLinear DequantizeLinear MatMul",
    ),
}


@pytest.mark.parametrize(("body", "options", "expected"), CASES.values(), ids=CASES)
def test_what_is_left(body, options, expected):
    assert sorted(left(built(body, **options)).split()) == sorted(expected.split())


def test_a_pass_can_be_skipped():
    body, options, _ = CASES["batch norm"]
    assert left(built(body, **options), skip=["FoldIntoWeights"]) == "Conv BatchNormalization"
    with pytest.raises(loco.FormatError, match=r"no pass 'Fold' to skip.*FoldConstants"):
        simplify(built(body, **options), skip=["Fold"])


def test_growth_can_be_limited():
    model = built("e = Expand(w, t) y = Add(x, e)", weights={"w": (), "t": np.array([1, 6])})
    big = built("e = Tile(w, t) y = MatMul(x, e)", weights={"w": (6, 1), "t": np.array([1, 99])})
    assert left(model) == "Add"
    assert (left(big), left(big, max_growth=1000)) == ("MatMul", "Tile MatMul")


def test_stack_traces_go_only_on_request():
    model = built("y = Neg(x)")
    node = model.graph.node[0]
    node.doc_string = "model.py(12): forward"
    node.metadata_props.add(key="pkg.torch.onnx.stack_trace", value="File ...")
    node.metadata_props.add(key="namespace", value="Model")
    assert simplify(model).graph.node[0] == node
    [bare] = simplify(model, stack_traces=False).graph.node
    assert not bare.doc_string and [entry.key for entry in bare.metadata_props] == ["namespace"]


FUNCTION = """
<domain: "local", opset_import: ["" : 18]>
f (a) => (b) {
    k = Constant<value_ints = [1]>() s = Shape<start = 1, end = 2>(a) t = Cast<to = 1>(s)
    u = Unsqueeze(a, k) v = Squeeze(u, k) b = Mul(v, t)
}"""


@pytest.mark.parametrize(
    ("second", "expected"),
    [("Neg(p)", "Mul"), ("Transpose(p)", "Shape Cast Mul")],
)
def test_a_function_is_simplified_for_what_its_calls_share(second, expected):
    model = built(f"p = local.f(x) q = {second} y = local.f(q)", after=FUNCTION)
    model.opset_import.add(domain="local", version=1)
    assert sorted(left(model).split()[:-3]) == sorted(expected.split())


def test_a_first_state_of_zeros_is_left_out():
    body, options, _ = CASES["a first state of 0"]
    [layer] = simplify(built(body, **options | {"x": "float[3, n, 6]"})).graph.node
    assert not any(layer.input[3:])
