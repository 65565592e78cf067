"""Node counts and CPU time of `loco simplify` beside onnxsim, onnxslim and onnxscript.

Each tool gets a loaded model and returns one, in a process of its own, after a warm-up on a tiny
model. Nodes are counted in subgraphs too, without Constant. A peer that is not installed is left
out. With --check, loco's result is also compared with the original in onnxruntime.

    python tools/benchmark_simplify.py minilm.onnx piper.onnx kokoro.onnx --check
"""

import argparse
import importlib.util
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx

import loco
from loco.dialects.onnx import OnnxShapeInferenceRule, read_model
from loco.dialects.onnx.simplifier import simplify
from loco.dialects.onnx.simplifier.census import node_count

WARM_UP = """
<ir_version: 8, opset_import: ["": 17]>
warm_up (float[n, 4] x) => (float[n, 4] y) {
    shape = Shape(x)
    y = Reshape(x, shape)
}
"""


def by_onnxsim(model):
    import onnxsim

    return onnxsim.simplify(model)[0]


def by_onnxslim(model):
    import onnxslim

    return onnxslim.slim(model)


def by_onnxscript(model):
    import onnxscript.optimizer

    return onnxscript.optimizer.optimize(model)


TOOLS = {
    "loco": simplify,
    "onnxsim": by_onnxsim,
    "onnxslim": by_onnxslim,
    "onnxscript": by_onnxscript,
}


def measure(tool, path, repeat):
    TOOLS[tool](onnx.parser.parse_model(WARM_UP))
    times = []
    for _ in range(repeat):
        model = onnx.load(path)  # some tools change their argument
        start = time.process_time()
        result = TOOLS[tool](model)
        times.append(time.process_time() - start)
    return node_count(result), min(times)


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def faults_of(path):
    from loco.dialects.onnx.simplifier.checking import compare

    model = onnx.load(path)
    graph, result = read_model(model), simplify(model)
    loco.apply(OnnxShapeInferenceRule(), assume=False).to(graph)
    trials = list(compare(model, result, graph, path.parent))
    faults = [f"at {trial.sizes}: {trial.difference}" for trial in trials if trial.difference]
    if all(trial.refusal for trial in trials):
        faults.append("the original never ran")
    if is_valid(model) and not is_valid(result):
        faults.append("onnx.checker refuses the result")
    return faults


def report(path, tools, repeat):
    print(f"{path.name}: {node_count(onnx.load(path, load_external_data=False)):,} nodes")
    times = {}
    for tool in tools:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                count, times[tool] = pool.submit(measure, tool, path, repeat).result()
            except Exception as error:
                if tool == "loco":
                    raise
                print(f"  {tool:<11} failed: {str(error).strip()[:80]}")
                continue
        print(f"  {tool:<11}{count:>7,} nodes{times[tool]:>8.2f} s", flush=True)
    ours = times.pop("loco", None)
    if ours and times:
        print(f"  the fastest peer takes {min(times.values()) / ours:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    tools = [tool for tool in arguments.tools if importlib.util.find_spec(tool)]
    has_failed = False
    for path in arguments.models:
        report(path, tools, arguments.repeat)
        if arguments.check:
            faults = faults_of(path)
            has_failed |= bool(faults)
            print(" ", "; ".join(faults) or "the outputs match in onnxruntime")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
