import itertools

import numpy as np
import onnx
import pytest
from parsed_models import parsed
from random_models import feeds, session

import loco
from loco.dialects.onnx import read_model, simplify
from loco.dialects.onnx.simplifier.statistics import all_nodes
from loco.interpreter import evaluate


def ops(model):
    return [node.op_type for node in all_nodes(model) if node.op_type != "Constant"]


def simplified(text, sizes=(0, 1, 2, 5), opset=18, ir=8, **options):
    """The result, once it has matched the original at every size at which that runs."""
    model = parsed(text, opset, ir)
    before = model.SerializeToString()
    result = simplify(model, **options)
    assert model.SerializeToString() == before
    onnx.checker.check_model(result, full_check=True)
    assert [info.name for info in result.graph.output] == [o.name for o in model.graph.output]
    original, new, runs = session(model), session(result), 0
    needed = [info.name for info in original.get_inputs()]
    assert [info.name for info in new.get_inputs()] == needed
    for n, m in itertools.product(sizes, repeat=2):
        inputs = {k: v for k, v in feeds(model, {"n": n, "m": m}).items() if k in needed}
        try:
            expected = original.run(None, inputs)
        except Exception:
            continue
        runs += 1
        for found, wanted in zip(new.run(None, inputs), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-6, strict=True)
    assert runs
    return result


def reshape_to(parts, source="n, m, 6"):
    rank = parts.count(",") + 1
    return f"""
        g (float[{source}] x) => (float[{", ".join("?" * rank)}] y)
        <int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] six = {{6}},
         int64[1] any = {{-1}}> {{
            n = Shape<end = 1>(x)
            m = Shape<start = 1, end = 2>(x)
            nm = Mul(n, m)
            wide = Mul(m, six)
            target = Concat<axis = 0>({parts})
            y = Reshape(x, target)
        }}"""


@pytest.mark.parametrize(
    ("parts", "target"),
    [
        ("n, m, two, three", [0, 0, 2, 3]),
        ("nm, six", [-1, 6]),
        ("n, any, three", [0, -1, 3]),
        ("n, wide", None),  # [0, -1] fails on an empty batch
        ("m, n, six", None),
    ],
)
def test_a_reshape_target_becomes_constant_where_that_is_always_right(parts, target):
    result = simplified(reshape_to(parts))
    assert (ops(result) == ["Reshape"]) == (target is not None)
    if target:
        assert onnx.numpy_helper.to_array(result.graph.initializer[0]).tolist() == target


def test_a_declared_range_allows_more():
    result = simplified(reshape_to("n, wide"), sizes=(1, 4), declare=["n >= 1", "m >= 1"])
    assert ops(result) == ["Reshape"]


def test_allowzero_is_respected():
    for parts in ("n, m, two, three", "m, n, six", "nm, six", "n, wide", "n, any, three"):
        simplified(reshape_to(parts).replace("Reshape", "Reshape<allowzero = 1>"))


def test_allowzero_lets_an_empty_batch_stand_beside_minus_one():
    simplified(reshape_to("n, m, any, three").replace("Reshape", "Reshape<allowzero = 1>"))


def test_given_sizes_specialise_the_interface():
    for options in ({"declare": ["n == 2", "m == 2"]}, {"inputs": {"x": [2, 2, 6]}}):
        result = simplified(reshape_to("m, n, three, two"), sizes=[2], **options)
        shapes = [
            [dim.dim_value for dim in info.type.tensor_type.shape.dim]
            for info in (*result.graph.input, *result.graph.output)
        ]
        assert (ops(result), shapes) == (["Reshape"], [[2, 2, 6], [2, 2, 3, 2]])


def around(body):
    return f"""
        g (float[n, m, 1] x) => (float[?, ?, ?] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] back = {{-1}},
         int64[1] far = {{999}},
         int64[1] end = {{9223372036854775807}}, int64[1] start = {{-9223372036854775807}},
         int64[6] none = {{0, 0, 0, 0, 0, 0}}, int64[6] shift = {{0, 0, 1, 0, 0, -1}},
         int64[3] ones = {{1, 1, 1}}, bool no = {{0}}> {{
            s = Shape(x)
            {body}
            y = Neg(a)
        }}"""


@pytest.mark.parametrize(
    "body",
    [
        "a = Identity(x)",
        "a = Reshape(x, s)",
        "a = Expand(x, s)",
        "a = Tile(x, ones)",
        "a = Slice(x, zero, end, zero)",
        "n = Shape<end = 1>(x) a = Slice(x, zero, n, zero, one)",
        "a = Cast<to = 1>(x)",
        "a = CastLike(x, x)",
        "a = Pad(x, none)",
        "a = Transpose<perm = [0, 1, 2]>(x)",
        "t = Transpose<perm = [1, 2, 0]>(x) a = Transpose<perm = [2, 0, 1]>(t)",
        "t = Transpose(x) a = Transpose(t)",
        "t = Unsqueeze(x, zero) a = Squeeze(t, zero)",
        "a = Concat<axis = 0>(x)",
        "e = Slice(x, zero, zero, one) a = Concat<axis = 1>(e, x)",
        "a = Split<num_outputs = 1>(x)",
        "a, mask = Dropout(x, , no)",
    ],
)
def test_idle_nodes_go(body):
    assert ops(simplified(around(body))) == ["Neg"]


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("a = Slice(x, zero, far, zero)", "Slice"),
        ("a = Slice(x, back, start, zero, back)", "Slice"),
        ("a = Pad(x, shift)", "Pad"),
        ("h = Cast<to = 6>(x) a = Cast<to = 1>(h)", "Cast"),
        ("a = Transpose<perm = [1, 0, 2]>(x)", "Transpose"),
        ("b, mask = Dropout(x) a = Cast<to = 1>(mask)", "Dropout"),
    ],
)
def test_nodes_that_only_look_idle_stay(body, kept):
    assert kept in ops(simplified(around(body)))
    assert kept in ops(simplified(around(body).replace("[n, m, 1]", "[n, n, 1]")))


def test_a_formula_is_computed_once():
    result = simplified("""
        g (float[n, m] x) => (int64 first, int64 second) <int64 zero = {0}, int64 one = {1}> {
            s = Shape(x)
            n = Gather(s, zero)
            first = Add(n, n)
            t = Transpose(x)
            r = Shape(t)
            again = Gather(r, one)
            two = Add(one, one)
            second = Mul(two, again)
        }""")
    assert ops(result) == ["Shape", "Gather", "Add", "Identity"]


def test_expansions_fold_what_has_no_kernel():
    result = simplified("""
        g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
            t = Trilu<upper = 0>(w)
            c = Cos(t)
            y = MatMul(x, c)
        }""")
    assert ops(result) == ["MatMul"]


@pytest.mark.parametrize(
    ("result", "constants", "body"),
    [
        ("int64[1]", "int64[1] a = {3}, int64[1] b = {39}", "Pow(a, b)"),
        ("int32[1]", "int32[2] a = {2147483647, 9}", "ReduceSum(a)"),
        ("int32[1]", "int32[2] a = {65536, 65536}", "ReduceSumSquare(a)"),
        ("int64[1]", "float[3] a = {1, nan, 2}", "ArgMax(a)"),
        ("float[1]", "float[3] a = {1, nan, 2}", "ReduceMax(a)"),
        ("float[1]", "float[0] a = {}", "ReduceMean(a)"),
    ],
)
def test_what_onnxruntime_computes_differently_is_not_folded(result, constants, body):
    assert ops(simplified(f"g () => ({result} y) <{constants}> {{ y = {body} }}"))


def test_a_small_quantised_constant_stays_quantised():
    result = simplified("""
        g () => (float[2] y) <int8[2] q = {1, 2}, float scale = {0.5}> {
            c = DequantizeLinear(q, scale)
            y = Neg(c)
        }""")
    assert ops(result) == ["DequantizeLinear", "Neg"]


def test_random_quantised_and_unknown_ops_stay():
    model = parsed(
        """
        g () => (float[2] y) <int8[2] q = {1, 2}, float scale = {0.5}> {
            a = RandomNormal<shape = [2]>()
            b = RandomNormal<shape = [2]>()
            c = DequantizeLinear(q, scale)
            d = vendor.Next(scale)
            e = vendor.Next(scale)
            y = Sum(a, b, c, d, e)
        }""",
        imports=', "vendor": 1',
    )
    assert simplify(model).graph.node == model.graph.node


def test_an_overridable_initializer_is_no_constant():
    text = "g (float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }"
    assert ops(simplified(text)) == ["Neg"]
    assert ops(simplified(text, constant_initializers=True)) == []


def test_an_old_model_lists_its_new_initializers_as_inputs():
    text = """
        g (float[n, 2] x, float[2] w) => (float[n, 2] y, float[2] v) <float[2] w = {1, 2}> {
            v = Neg(w)
            y = Add(x, v)
        }"""
    assert ops(simplified(text, opset=8, ir=3)) == ["Add"]


BRANCHING = """
    g (float[n] x) => (float[?] y) <int64 two = {2}> {
        size = Size(x)
        small = Less(size, two)
        only_else = Exp(x)
        chosen = If(small) <
            then_branch = yes () => (float[?] r) <float k = {3}> {
                [same] t = Neg(x)
                r = Mul(t, k)
            },
            else_branch = no () => (float[?] r) {
                unused = Abs(only_else)
                s = Shape(x)
                r = Reshape(x, s)
            }
        >
        [same] t = Relu(chosen)
        y = Add(t, chosen)
    }"""


def test_subgraphs_are_simplified_and_release_what_they_do_not_read():
    left = ["Size", "Less", "If", "Relu", "Add", "Identity", "Neg", "Mul"]
    assert ops(simplified(BRANCHING)) == left


def test_a_branch_that_cannot_run_goes():
    assert ops(simplified(BRANCHING, (2, 3), declare="n >= 2")) == ["Relu", "Add"]
    assert ops(simplified(BRANCHING, (0, 1), declare="n <= 1")) == ["Neg", "Mul", "Relu", "Add"]


def test_what_a_branch_needs_does_not_hold_outside_it():
    result = simplified("""
        g (float[n] x) => (float[?] y, int64 size) <int64 two = {2}, int64[1] pair = {2}> {
            size = Size(x)
            fits = Equal(size, two)
            y = If(fits) <
                then_branch = yes () => (float[?] r) { r = Reshape(x, pair) },
                else_branch = no () => (float[?] r) { r = Neg(x) }
            >
        }""")
    assert "Size" in ops(result)


def test_a_size_that_changes_in_a_loop_is_not_folded():
    result = simplified("""
        g (float[n] x) => (float[?] y, int64[?] sizes) <int64 trips = {3}, float[1] seed = {1}> {
            y, sizes = Loop(trips, , seed) <
                body = step (int64 i, bool go, float[?] v) => (bool on, float[?] w, int64 size) {
                    on = Identity(go)
                    size = Size(v)
                    w = Concat<axis = 0>(v, x)
                }
            >
        }""")
    assert "Size" in ops(result)


def test_onnxruntime_loads_a_sum_with_the_shape_of_a_tensor_whose_rank_it_cannot_infer():
    result = simplified("""
        g (float[n] x) => (float[?] y)
        <int64 trips = {2}, int64[1] zero = {0}, int64[1] one = {1}> {
            grown = Loop(trips, , x) <
                body = step (int64 i, bool go, float[] v) => (bool on, float[] w) {
                    on = Identity(go)
                    w = Concat<axis = 0>(v, x)
                }
            >
            s = Shape(grown)
            length = Gather(s, zero)
            longer = Add(length, one)
            y = Resize(x, , , longer)
        }""")
    assert "Gather" not in ops(result)


def test_the_recorded_sizes_of_an_unknown_op_are_not_folded():
    text = "g (float[n] x) => (int64[1] s) <float[7] a> { a = vendor.Op(x) s = Shape(a) }"
    assert ops(simplify(parsed(text, imports=', "vendor": 1'))) == ["Op", "Shape"]


def test_an_unknown_ops_subgraph_still_finds_its_names():
    model = parsed(
        """
        g (float[n] x) => (float[n] y) {
            a = Identity(x)
            y = vendor.Run<body = inner () => (float[n] u) { u = Neg(a) }>()
        }""",
        imports=', "vendor": 1',
    )
    onnx.checker.check_model(simplify(model))


def test_equal_sequences_stay_outputs_in_an_opset_whose_identity_takes_none():
    text = """
        g (float[n] x) => (seq(float[n]) a, seq(float[n]) b) {
            a = SequenceConstruct(x)
            b = SequenceConstruct(x)
        }"""
    simplified(text, opset=11)


def test_bad_models_are_refused():
    with pytest.raises(loco.ShapeError, match="2 and 3"):
        simplify(parsed("g (float[2] a, float[3] b) => (float[?] y) { y = Add(a, b) }"))
    training = parsed("g (float[2] a) => (float[2] y) { y = Neg(a) }")
    training.training_info.add()
    with pytest.raises(loco.FormatError, match="training"):
        simplify(training)


def test_a_rule_that_looks_upstream_can_fold():
    model = parsed("""g (float[n] x) => (float[?] y, int64[?, ?] z) <float[12] c = {0, 1, 0, 2, 0,
        0, 0, 3, 0, 0, 4, 0}, int64[2] s = {3, 4}> {
        y = Neg(x)  r = Reshape(c, s)  z = NonZero(r) }""")
    graph = read_model(model)
    [node] = [node for node in graph.nodes if node.name == "z" and node not in graph.outputs]
    data = np.eye(3, 4, dtype=np.float32)
    np.testing.assert_array_equal(evaluate(node, [data])[0], np.nonzero(data))
