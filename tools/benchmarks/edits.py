"""Inference after an edit near the end of 20,000 nodes, against a run from scratch."""

import statistics
from collections.abc import Callable

import numpy as np
from tools.benchmarks.harness import row, seconds, timed

import loco
from loco.dialects import canonical as ops

INFERENCE = loco.apply(ops.CanonicalShapeInferenceRule())


def network(size: int, *, is_varied: bool) -> tuple[loco.Graph, loco.Value]:
    """Residual blocks. In a varied network each has its own width, so no answer is reused."""
    graph = loco.Graph()
    x: loco.Value = graph.input("x", loco.float32, ["batch", "seq", 16])
    # A condition early on makes sure that reruns cope with facts.
    x = graph.add(ops.Split(x, 2, axis=1)).results[0]
    width = 16
    while len(graph) < size:
        shape = width, (width := width + is_varied)
        weights = loco.Tensor.deferred(loco.float32, shape, lambda: np.zeros(shape, np.float32))  # noqa: B023
        x = graph.add(ops.BatchMatMul(x, graph.add(ops.ConstGen(weights))))
        x = graph.add(ops.EltwiseAdd(x, graph.add(ops.ReLU(x))))
    return graph, x


def edits(graph: loco.Graph, last: loco.Value) -> dict[str, Callable[[], object]]:
    """Each changes some type every time it is called."""
    extra = graph.input("extra", loco.float32, ["batch", 1, 1])
    joined = graph.add(ops.TensorConcat((last, last), axis=1))
    output = graph.output("y", graph.add(ops.Tanh(joined)))
    graph.output("z", graph.add(ops.ReLU(extra)))

    def field() -> None:
        joined.axis = 3 - joined.axis

    def replacement() -> None:
        old = output.value
        graph.replace(
            old, graph.add((ops.Shape if isinstance(old, ops.Tanh) else ops.Tanh)(joined))
        )
        graph.remove(old.node)

    def input_shape() -> None:
        extra.shape = (
            ["batch", 1, 2] if extra.shape == (loco.Symbol("batch"), 1, 1) else ["batch", 1, 1]
        )

    return {"a field": field, "a replacement": replacement, "an input's shape": input_shape}


def run(_):
    for is_varied in (False, True):
        graph, last = network(20_000, is_varied=is_varied)
        actions = edits(graph, last)
        full = seconds(INFERENCE.to, lambda graph=graph: [graph.clone()])
        INFERENCE.to(graph)
        for name, action in actions.items():
            times = [timed(lambda f=action, g=graph: (f(), INFERENCE.to(g)))[1] for _ in range(21)]
            label = f"{name}, {'varied' if is_varied else 'repeated'} blocks"
            row(label, "ms", 1e3 * statistics.median(times), full=1e3 * full)
