"""One pass cleans up every dialect. numpy and onnxruntime say what must not change."""

import numpy as np
import pytest
from parsed_models import parsed
from random_models import session

import loco
from loco import passes
from loco.dialects import canonical as c
from loco.dialects.onnx import read_model, write_model
from loco.interpreter import run

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def transposed(b, x):
    return b.call(c.TensorTranspose, x, (1, 0))


def padded(b, x, before, after):
    return b.call(c.Pad, x, b.asarray(before), b.asarray(after))


@pytest.mark.parametrize(
    ("build", "expected", "left"),
    [
        (lambda b, x: 1 * (x + 0) / 1 - 0, X, ""),
        (lambda b, x: 0 - x, -X, "EltwiseSub"),
        (lambda b, x: x * np.ones((4, 1, 1), np.float32), np.stack([X] * 4), "EltwiseMul"),
        (lambda b, x: transposed(b, transposed(b, x)), X, ""),
        (lambda b, x: transposed(b, x.T.T), X.T, "TensorTranspose"),
        (lambda b, x: b.call(c.Cast, x, loco.float32), X, ""),
        (lambda b, x: x.astype(loco.int8).astype(loco.float32), X, "Cast Cast"),
        (lambda b, x: padded(b, x, [0, 0], [0, 0]), X, ""),
        (lambda b, x: padded(b, x, [0, 1], [0, -1]), np.pad(X, [(0, 0), (1, 0)])[:, :3], "Pad"),
        (lambda b, x: x[: x.shape[0], :9], X, ""),
        (lambda b, x: x[:, ::-1], X[:, ::-1], "Slice"),
        (lambda b, x: b.squeeze(x[None, :, None], (0, 2)), X, ""),
        (lambda b, x: b.call(c.BroadcastTo, x, b.shape_of(x)), X, ""),
        (lambda b, x: b.concat([b.concat([x, x[:0]]), x]), np.tile(X, (2, 1)), "TensorConcat"),
    ],
)
def test_canonical(build, expected, left):
    b = loco.Builder()
    b.output("y", build(b, b.input("x", loco.float32, ["n", 3])))
    passes.Canonicalize().run(b.graph)
    passes.RemoveDeadNodes().run(b.graph)
    ops = [n for n in b.graph if not isinstance(n, loco.Pull | loco.Push | loco.Literal)]
    assert [type(node).__name__ for node in ops] == left.split()
    np.testing.assert_array_equal(run(b.graph, [X])[0], expected, strict=True)


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("a = Add(zero, x) b = Mul(a, one) y = Neg(b)", "Neg"),
        ("a = Transpose(x) b = Transpose<perm = [1, 0]>(a) y = Neg(b)", "Neg"),
        ("a = Concat<axis = 1>(x, x) y = Concat<axis = -1>(a, x)", "Concat"),
        ("a = Concat<axis = 0>(x, x) y = Concat<axis = 1>(a, a)", "Concat Concat"),
    ],
)
def test_onnx(body, left):
    model = parsed(
        f"g (float[n, 3] x) => (float[?, ?] y) <float zero = {{0}}, float one = {{1}}> {{{body}}}"
    )
    graph = read_model(model)
    passes.Canonicalize().run(graph)
    result = write_model(graph)
    assert [node.op_type for node in result.graph.node] == left.split()
    np.testing.assert_array_equal(*[session(m).run(None, {"x": X})[0] for m in (model, result)])
