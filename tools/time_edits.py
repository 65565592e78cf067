"""Time inference after an edit near the end of a large graph, against a run from scratch.

Exits with 1 if some kind of edit is less than 100 times faster.

Usage: python tools/time_edits.py [NODES]
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import loco
from loco.dialects import canonical as ops

TARGET = 100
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


def timed(action: Callable[[], object], graph: loco.Graph) -> float:
    start = time.process_time()
    action()
    if not INFERENCE.to(graph):
        raise SystemExit("the edit changed nothing")
    return time.process_time() - start


def main(size: int) -> int:
    worst = float("inf")
    for is_varied in (False, True):
        graph, last = network(size, is_varied=is_varied)
        actions = edits(graph, last)
        full = min(timed(lambda: None, copy) for copy in (graph.clone(), graph.clone(), graph))
        print(f"{len(graph)} nodes, {'varied' if is_varied else 'repeated'}: {full * 1e3:.1f} ms")
        for name, action in actions.items():
            times = [timed(action, graph) for _ in range(21)]
            typical = statistics.median(times)
            worst = min(worst, full / typical)
            print(
                f"  {name:17} {typical * 1e3:7.3f} ms, {full / typical:6.0f} times faster "
                f"(the first time, {times[0] * 1e3:.3f} ms)"
            )
    return 0 if worst >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000))
