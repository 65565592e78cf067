"""Matching 20 patterns against torch.fx and onnxscript, and partitioning against torch.fx.

Each tool gets the same exported model in its own form. A pattern is a binary op on the result of
another op, and each replacement declines, so that only matching is timed.
"""

import itertools

import onnx
import onnx_ir
import torch
from onnxscript.rewriter import pattern as script
from tools.benchmarks import peers
from tools.benchmarks.harness import growth, row, seconds
from tools.benchmarks.models import exported
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support
from torch.fx.passes.utils.matcher_utils import SubgraphMatcher

import loco
from loco.passes import lower, matches, partition
from loco.rewrite import PatternPass, Rewriter

aten = torch.ops.aten
OUTER = {  # by the builder's name: ONNX's and torch's
    "add": ("Add", aten.add.Tensor),
    "multiply": ("Mul", aten.mul.Tensor),
    "divide": ("Div", aten.div.Tensor),
    "subtract": ("Sub", aten.sub.Tensor),
    "matmul": ("MatMul", aten.matmul.default),
}
INNER = ["add", "multiply", "matmul", "subtract"]
PAIRS = list(itertools.product(OUTER, INNER))


def in_loco(outer, inner):
    @matches(lambda b, x, y, z: getattr(b, outer)(getattr(b, inner)(x, y), z))
    def decline(b, x):
        return None

    return decline


def in_onnxscript(outer, inner):
    def target(op, x, y, z):
        return getattr(op, OUTER[outer][0])(getattr(op, OUTER[inner][0])(x, y), z)

    return script.RewriteRule(target, lambda op, x, **_: x, lambda *_, **__: False)


def in_fx(outer, inner):
    graph = torch.fx.Graph()
    x, y, z = map(graph.placeholder, "xyz")
    first = graph.call_function(OUTER[inner][1], (x, y))
    graph.output(graph.call_function(OUTER[outer][1], (first, z)))
    return SubgraphMatcher(graph)


def inferred(graph):
    """A phase infers once, whatever its passes are."""
    rewriter = Rewriter(graph)
    _ = rewriter.analysis
    return rewriter


def matching(path, program):
    ours = PatternPass("twenty", itertools.starmap(in_loco, PAIRS))
    rules = script.RewriteRuleSet(list(itertools.starmap(in_onnxscript, PAIRS)))
    matchers = list(itertools.starmap(in_fx, PAIRS))
    theirs = {
        "onnxscript": seconds(rules.apply_to_model, lambda: [onnx_ir.from_proto(onnx.load(path))]),
        "fx": seconds(lambda: [matcher.match(program.graph) for matcher in matchers]),
    }
    theirs = {name: 1e3 * time for name, time in theirs.items()}

    def lowered():
        lower(graph := loco.formats.load(path))
        return graph

    for form, make in {"as read": lambda: loco.formats.load(path), "lowered": lowered}.items():
        time = seconds(ours.rewrite, lambda make=make: [inferred(make())])
        row(f"match, {path.stem} {form}", "ms", 1e3 * time, **theirs)
    return ours


def partitioning(path, program):
    def is_taken(name):
        return "softmax" not in name.lower()

    support = create_op_support(lambda _, x: x.op == "call_function" and is_taken(str(x.target)))
    peer = CapabilityBasedPartitioner(
        program.graph_module, support, allows_single_node_partition=True
    )
    graph = loco.formats.load(path.with_suffix(".pt2"))
    jobs = lambda: partition(graph, lambda x: is_taken(type(x).__name__)), peer.propose_partitions
    ours, theirs = (1e3 * seconds(job, repeats=2) for job in jobs)
    row(f"partition, {path.stem}", "ms", ours, fx=theirs)
    row("", "parts", len(jobs[0]()), fx=len(jobs[1]()))


def run(_):
    for path in exported():
        if path.stem in ("qwen2", "bert_deep"):
            program = torch.export.load(path.with_suffix(".pt2"))
            patterns = matching(path, program)
            partitioning(path, program)
    growth("match", patterns.run, peers.build_loco, 100_000)
    growth(
        "partition",
        lambda x: partition(x, lambda n: len(n.operands) > 1),
        peers.build_loco,
        100_000,
    )
