"""Models that would blow a formula up end in a symbol or in a clear refusal."""

import pytest
from writing import inferred, model, reported

import loco

CONSTANTS = f"int64[1] one = {{1}}, int64[1] end = {{{2**63 - 1}}}, bool yes = {{1}}"


def chain(count, step, inputs="float[n] x", first="Abs(x)", last="Abs"):
    steps = " ".join(step.format(old=f"a{i}", new=f"a{i + 1}") for i in range(count))
    return model(inputs, f"a0 = {first} {steps} y = {last}(a{count})", CONSTANTS)


def test_stacked_windows_and_slices_stay_one_short_formula():
    pool = "{new} = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1]>({old})"
    assert reported(chain(200, pool, "float[1, 1, n] x"))[0][2] == f"(n + {2**200 - 1})//{2**200}"
    assert inferred(chain(200, "{new} = Slice({old}, one, end)")) == ["max(n - 200, 0)"]


@pytest.mark.parametrize(
    "proto",
    [
        chain(
            40,
            "b{new} = Add({old}, one) {new} = Mul(b{new}, {old})",
            first="Shape(x)",
            last="ConstantOfShape",
        ),
        chain(600, "{new} = Concat<axis=0>({old}, {old})"),
        model(
            ", ".join(f"float[n{i}] x{i}" for i in range(7)), "y = Sum(x0, x1, x2, x3, x4, x5, x6)"
        ),
    ],
    ids=["degree", "coefficient", "broadcast"],
)
def test_a_formula_past_the_limits_becomes_a_symbol(proto):
    [dim] = inferred(proto)
    assert "unk" in dim
    assert len(dim) < 200


def nested_loops(depth, start="x"):
    if not depth:
        return f"Concat<axis=0>({start}, {start})"
    signature = (
        f"(int64 i{depth}, bool c{depth}, float[] a{depth}) => (bool c{depth}, float[] r{depth})"
    )
    inner = nested_loops(depth - 1, f"a{depth}")
    return f"Loop(k, yes, {start}) <body = g {signature} {{ r{depth} = {inner} }}>"


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (chain(70, "{new} = Unsqueeze({old}, one)"), "rank 65"),
        (chain(70, "{new} = Concat<axis=0>({old}, {old})", "float[3] x"), "64-bit"),
        (model("float[n] x, int64 k", f"y = {nested_loops(12)}", CONSTANTS), "nests too deeply"),
    ],
    ids=["rank", "dim", "loops"],
)
def test_a_model_past_the_limits_is_refused(proto, message):
    with pytest.raises(loco.LimitError, match=message):
        inferred(proto)


def test_a_huge_empty_tensor_is_never_made():
    proto = model("float[n] x", "y = ConstantOfShape(t)", f"int64[3] t = {{0, {2**62}, {2**62}}}")
    assert inferred(proto) == [0, 2**62, 2**62]
