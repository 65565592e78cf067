"""Time the text form, pictures, `explain` and errors' origins at two sizes, ten times apart.

Exits with 1 if ten times the size costs more than 15 times the time.

Usage: python tools/time_text.py [NODES]
"""

import sys
import time
from collections.abc import Callable

import loco
from loco.dialects import canonical as ops
from loco.text import draw, from_text, to_text

MAX_GROWTH = 15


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


def seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def times(size: int) -> dict[str, float]:
    graph = network(size)
    text, output = to_text(graph), graph.outputs[0]
    actions: dict[str, Callable[[], object]] = {
        "to_text": lambda: to_text(graph),
        "from_text": lambda: from_text(text),
        "draw (source)": lambda: draw(graph),
        "explain": lambda: str(loco.explain(output)),
        "all errors": lambda: [str(error) for error in loco.shape_errors(graph)],
    }
    return {name: min(seconds(action) for _ in range(2)) for name, action in actions.items()}


def main(size: int) -> int:
    small, large = times(size // 10), times(size)
    for name in small:
        print(
            f"{name:14} {small[name] * 1e3:7.1f} ms for {size // 10} nodes, "
            f"{large[name] * 1e3:7.1f} ms for {size}: {large[name] / small[name]:.1f} times"
        )
    return int(any(large[name] > MAX_GROWTH * small[name] for name in small))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000))
