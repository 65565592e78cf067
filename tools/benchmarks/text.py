"""The text form, pictures, `explain` and errors' origins, at two sizes."""

from tools.benchmarks.harness import growth

import loco
from loco.dialects import canonical as ops
from loco.text import draw, from_text, to_text


def network(size: int) -> loco.Graph:
    """A long chain, with a faulty node hanging off every hundredth link."""
    graph = loco.Graph()
    x: loco.Value = graph.input("x", loco.float32, ["batch", "seq", 16])
    odd = graph.input("odd", loco.float32, [7])
    for step in range(size // 4):
        scale = graph.add(ops.ConstGen(loco.Tensor(step, loco.float32)))
        x = graph.add(ops.EltwiseAdd(graph.add(ops.ReLU(graph.add(ops.EltwiseMul(x, scale)))), x))
        if step % 25 == 0:
            graph.add(ops.EltwiseAdd(x, odd))
    graph.output("y", x)
    loco.apply(ops.CanonicalShapeInferenceRule()).check(graph)
    return graph


def run(_):
    growth("to_text", to_text, network, 20_000)
    growth("from_text", from_text, lambda size: to_text(network(size)), 20_000)
    growth("draw", draw, network, 20_000)
    growth("explain", lambda graph: str(loco.explain(graph.outputs[0])), network, 20_000)
    growth("all errors", lambda graph: list(map(str, loco.shape_errors(graph))), network, 20_000)
