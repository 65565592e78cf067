"""Each job on graphs of extreme forms, at two sizes."""

import random

from onnx import TensorProto, helper
from tools.benchmarks.harness import growth

import loco
from loco import text
from loco.dialects.canonical import CanonicalShapeInferenceRule, EltwiseAdd, ReLU, TensorConcat
from loco.dialects.onnx import read_model, simplify
from loco.passes import MergeDuplicates, RemoveDeadNodes
from loco.profiling import Profile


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
    "chain": (100_000, int, chain),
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


def run(_):
    jobs = {"infer": infer, "print": text.to_text, "clone": loco.Graph.clone, "passes": run_passes}
    for form, (count, prepare, make) in FORMS.items():
        growth(f"{form}: make", make, prepare, count)
        for name, job in jobs.items():
            growth(f"{form}: {name}", job, lambda n, f=make, g=prepare: f(g(n)), count)
    growth("chain: profile", lambda graph: Profile(graph).plan().arena_bytes, chain, 100_000)
    growth("random order: simplify", simplify, shuffled_model, 100_000)
