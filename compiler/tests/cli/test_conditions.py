"""What a model accepts. onnxruntime says which sizes run."""

import itertools
import json

import numpy as np
import onnx
import pytest
from parsed_models import parsed
from random_models import session

import loco
from loco.cli import main
from loco.dialects.onnx import read_model, simplify

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64 first = {0}, int64 step = {1},
    int64[2] pads = {3, 1}, int64[2] fours = {4, -1}, float[5] table = {1, 2, 3, 4, 5}>"""
POSITIONS = "s = Shape(x) k = Squeeze(s) r = Range(first, k, step)"
BRANCH = "t () => (float[?, ?] a) { a = Reshape(x, fours) }"
MODELS = {
    "reflection": 'y = Pad<mode = "reflect">(x, pads)',
    "a table of positions": f"{POSITIONS} y = Gather(table, r)",
    "a mask by positions": f"{POSITIONS} i = Unsqueeze(r, one) y = GatherND(z, i)",
    "both branches": f"""u = ReduceSum<keepdims = 0>(z) c = Cast<to = 9>(u)
        v = If<then_branch = {BRANCH}, else_branch = {BRANCH}>(c)
        y = ReduceSum<keepdims = 0>(v, one)""",
}


def model_of(body):
    return parsed(f"g (float[n] x, float[m] z) => (float[?] y) {CONSTANTS} {{ {body} }}")


@pytest.fixture
def command(tmp_path, capsys):
    def run(name, body, *options):
        onnx.save(model_of(body), tmp_path / "m.onnx")
        return main([name, str(tmp_path / "m.onnx"), *options]), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("body", MODELS.values(), ids=MODELS)
def test_the_requirements_are_just_what_runs(body):
    model = model_of(body)
    graph, runtime = read_model(model), session(model)
    loco.apply(*loco.provided_rules()).to(graph)
    required = [c.condition for c in loco.conditions(graph) if c.kind == "requires"]
    for n, m in itertools.product(range(1, 10), repeat=2):
        try:
            runs = bool(runtime.run(None, {"x": np.ones(n, "f"), "z": np.ones(m, "f")}))
        except Exception:
            runs = False
        sizes = {loco.Symbol("n"): n, loco.Symbol("m"): m}
        assert all(condition.substitute(sizes) for condition in required) == runs


def test_a_refused_size_comes_with_the_nearest(command):
    status, text = command("infer", MODELS["both branches"], "--dim", "n=10")
    assert status == 1 and "nearest sizes that work are n = 8 or 12" in text


def test_a_declared_range_that_is_too_wide_is_pointed_out(command):
    status, text = command("infer", MODELS["a table of positions"], "--dim", "n=1..9")
    assert status == 0 and "n is declared to reach 9" in text


@pytest.mark.parametrize("option", [["--input", "x=4*k"], ["--dim", "n=4*m"]])
def test_options_take_formulas(command, option):
    status, text = command("infer", MODELS["both branches"], "--json", *option)
    required = [c["expr"] for c in json.loads(text)["conditions"] if c["kind"] == "requires"]
    assert status == 0 and not any("%" in expr for expr in required)


def test_simplify_prints_what_it_may_have_relied_on(command, tmp_path):
    status, text = command("simplify", MODELS["reflection"], "-o", str(tmp_path / "out.onnx"))
    assert status == 0 and "n >= 4" in text


def test_a_later_rank_settles_an_if_around_a_squeeze():
    model = parsed("""g (float[n, 3, m] x) => (float[?, ?] y)
        <int64[1] two = {2}, int64[1] one = {1}, float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
            s = Shape<start = 2>(x) c = Equal(s, one)
            v = If<then_branch = t () => (float[?, ?] a) { a = Squeeze(x, two) },
                   else_branch = e () => (float[?, ?, ?] b) { b = Identity(x) }>(c)
            y = Gemm(v, w)
        }""")
    result, inputs = simplify(model), {"x": np.ones((2, 3, 1), "f")}
    assert [node.op_type for node in result.graph.node] == ["Squeeze", "Gemm"]
    np.testing.assert_array_equal(*[session(x).run(None, inputs) for x in (model, result)])
