"""onnxruntime's times on a simplified model against the original, with its optimisations on."""

import functools
import itertools

import onnx
import onnxruntime
from tools.benchmarks.harness import row, seconds, summary
from tools.benchmarks.models import exported

import loco
from loco.dialects.onnx import read_model, simplify
from loco.dialects.onnx.simplifier.sampling import Sampler


def session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def inputs_for(model, original):
    """Inputs of a middling size on which the original runs."""
    graph = read_model(model)
    loco.apply(*loco.provided_rules()).to(graph)
    sampler = Sampler(graph, {tensor.name for tensor in model.graph.initializer}, {})
    for sizes in itertools.chain(*[*sampler.sizes()][1::-1], sampler.larger_sizes()):
        try:
            original.run(None, feeds := sampler.inputs(sizes))
        except Exception:  # onnxruntime's errors have no common base
            continue
        return feeds
    raise SystemExit(f"{model.graph.name} runs on no made-up inputs")


def run(folders):
    loads, runs = [], []
    for path in exported(folders):
        model = onnx.load(path)
        contents = [x.SerializeToString() for x in (simplify(model), model)]
        after, before = (1e3 * seconds(functools.partial(session, x)) for x in contents)
        loads.append(row(f"{path.stem}, load", "ms", after, original=before))
        sessions = list(map(session, contents))
        calls = [functools.partial(x.run, None, inputs_for(model, sessions[1])) for x in sessions]
        rounds = [
            [1e3 * seconds(lambda f=f: [f() for _ in range(10)], repeats=1) / 10 for f in calls]
            for _ in range(5)
        ]
        after, before = map(min, zip(*rounds, strict=True))
        runs.append(row(f"{path.stem}, run", "ms", after, original=before))
    summary(loads, "loading")
    summary(runs, "running")
