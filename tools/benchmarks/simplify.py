"""`simplify` against onnxsim, onnxslim and onnxscript, each in a process of its own.

Nodes are counted in subgraphs too, without Constant. The peers' results are not checked.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import onnx
import onnxscript.optimizer
import onnxsim
import onnxslim
from tools.benchmarks.harness import row, seconds, summary
from tools.benchmarks.models import exported, published

from loco.dialects.onnx import simplify
from loco.dialects.onnx.simplifier.statistics import node_count

TOOLS = {
    "loco": simplify,
    "onnxsim": lambda model: onnxsim.simplify(model)[0],
    "onnxslim": onnxslim.slim,
    "onnxscript": onnxscript.optimizer.optimize,
}


def measure(tool, path):
    count = node_count(TOOLS[tool](onnx.load(path)))  # which also loads what the tool needs
    return count, 1e3 * seconds(TOOLS[tool], lambda: [onnx.load(path)], repeats=1)


def run(folders):
    sizes, speeds = [], []
    for path in [*exported(folders), *([] if folders else published().values())]:
        counts, times = {}, {}
        for tool in TOOLS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                outcome = pool.submit(measure, tool, path)
                if tool == "loco" or not outcome.exception():
                    counts[tool], times[tool] = outcome.result()
        label = f"{path.stem} ({node_count(onnx.load(path))} nodes)"
        sizes.append(row(label, "nodes", counts.pop("loco"), **counts))
        speeds.append(row("", "ms", times.pop("loco"), **times))
    summary(sizes, "fewer nodes")
    summary(speeds, "faster")
