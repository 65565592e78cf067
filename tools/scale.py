"""Times each job on graphs of extreme forms, at two sizes a factor of ten apart.

It exits with 1 if the larger takes more than 15 times as long. Times are CPU time.
"""

import argparse
import gc
import random
import sys
import time

from onnx import TensorProto, helper

import loco
from loco import text
from loco.dialects.canonical import CanonicalShapeInferenceRule, EltwiseAdd, ReLU, TensorConcat
from loco.dialects.onnx import read_model
from loco.passes import MergeDuplicates, RemoveDeadNodes

MAX_RATIO = 15


def chain(count):
    graph = loco.Graph()
    x = graph.input("x", loco.float32, ["n", 8])
    for _ in range(count):
        x = graph.add(ReLU(x))
    graph.output("y", x)
    return graph


def concat(count, width=lambda _: 8):
    graph = loco.Graph()
    parts = [graph.input(f"x{i}", loco.float32, [f"n{i}", width(i)]) for i in range(count)]
    graph.output("y", graph.add(TensorConcat(parts, axis=0)))
    return graph


def users(count):
    graph = loco.Graph()
    x = total = graph.input("x", loco.float32, ["n", 8])
    for _ in range(count):
        total = graph.add(EltwiseAdd(total, x))
    graph.output("y", total)
    return graph


def shuffled_model(count):
    nodes = [helper.make_node("Relu", [f"t{i}"], [f"t{i + 1}"]) for i in range(count)]
    random.Random(0).shuffle(nodes)
    ends = [[helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, ["n"])] for i in (0, count)]
    return helper.make_model(helper.make_graph(nodes, "shuffled", *ends))


FORMS = {  # the larger size, what to prepare from a size, and how to make a graph of that
    "chain": (1_000_000, int, chain),
    "concat": (10_000, int, concat),
    "concat that equates": (10_000, int, lambda count: concat(count, lambda i: f"m{i}")),
    "users": (100_000, int, users),
    "random order": (100_000, shuffled_model, read_model),
}


def infer(graph):
    loco.apply(CanonicalShapeInferenceRule(), *loco.provided_rules()).to(graph)
    loco.conditions(graph)


def run_passes(graph):
    MergeDuplicates().run(graph)
    RemoveDeadNodes().run(graph)


def timed(function, argument):
    gc.collect()
    start = time.process_time()
    result = function(argument)
    return result, time.process_time() - start


def times(prepare, make, count):
    graph, making = timed(make, prepare(count))
    jobs = {"infer": infer, "print": text.to_text, "clone": loco.Graph.clone, "passes": run_passes}
    return {"make": making} | {name: timed(job, graph)[1] for name, job in jobs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    shrink, worst = parser.parse_args().shrink, 0
    for form, (count, prepare, make) in FORMS.items():
        trials = [times(prepare, make, count // shrink // 10) for _ in range(3)]
        cells = []
        for job, large in times(prepare, make, count // shrink).items():
            ratio = large / sorted(trial[job] for trial in trials)[1]
            worst = max(worst, ratio)
            cells.append(f"{job} {large:.2f} s ({ratio:.1f}x)")
        print(f"  {form}, {count // shrink}: {', '.join(cells)}", flush=True)
    return worst > MAX_RATIO


if __name__ == "__main__":
    sys.exit(main())
