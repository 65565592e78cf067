"""Graphs in Python, for each node."""

import gc
import tracemalloc

from tools.benchmarks import peers
from tools.benchmarks.harness import row, seconds


def run(_):
    for count in (300, 30_000):
        for job, makers in peers.JOBS.items():
            costs = {
                name: 1e6 * seconds(work, lambda f=prepare, n=count: [f(n)]) / count
                for name, (prepare, work) in makers.items()
            }
            row(f"{job}, {count} nodes", "µs", costs.pop("loco"), **costs)
    sizes = {}
    for name, build in peers.HELD_IN_MEMORY.items():
        build(30)
        tracemalloc.start()
        graph = build(30_000)
        gc.collect()
        sizes[name] = tracemalloc.get_traced_memory()[0] / 30_000
        tracemalloc.stop()
        del graph
    row("memory (loco's is inferred)", "bytes", sizes.pop("loco"), **sizes)
