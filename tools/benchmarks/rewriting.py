"""Matching 20 patterns against torch.fx and onnxscript, and partitioning against torch.fx.

A pattern is a binary op on the result of another op, with commutative operands in either order.
Each replacement declines, so that only matching is timed. onnxscript gets the ONNX model, and
torch.fx a node for each node of its lowered graph. All must match at the same number of nodes.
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
from loco.dialects import canonical as c
from loco.dialects.canonical.builder import Var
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


COMMUTATIVE = ("add", "multiply")
CANONICAL = {
    c.EltwiseAdd: "add",
    c.EltwiseMul: "multiply",
    c.EltwiseDiv: "divide",
    c.EltwiseSub: "subtract",
    c.BatchMatMul: "matmul",
}


def in_loco(outer, inner, roots):
    def form(b, x, y, z):
        return getattr(b, outer)(getattr(b, inner)(x, y), z).named("root")

    @matches(form)
    def decline(b, root: Var):
        roots.add(root.value)

    return decline


def in_onnxscript(outer, inner, roots):
    def target(op, x, y, z):
        return getattr(op, OUTER[outer][0])(getattr(op, OUTER[inner][0])(x, y), z)

    def declines(context, **_):
        roots.add(context.root)
        return False

    return script.RewriteRule(target, lambda op, x, **_: x, declines)


def in_fx(outer, inner):
    for order in (1, -1)[: 1 + (outer in COMMUTATIVE)]:
        graph = torch.fx.Graph()
        x, y, z = map(graph.placeholder, "xyz")
        first = graph.call_function(OUTER[inner][1], (x, y))
        graph.output(graph.call_function(OUTER[outer][1], (first, z)[::order]))
        yield SubgraphMatcher(graph, remove_overlapping_matches=False)


def as_fx(graph):
    copy, nodes = torch.fx.Graph(), {}
    for node in graph.nodes:
        target = OUTER[CANONICAL[type(node)]][1] if type(node) in CANONICAL else type(node)
        operands = tuple(nodes[value.node] for value in node.operands)
        nodes[node] = copy.call_function(target, operands) if operands else copy.placeholder("x")
    return copy


def inferred(graph):
    """A phase infers once, whatever its passes are."""
    rewriter = Rewriter(graph)
    _ = rewriter.analysis
    return rewriter


def matching(path):
    def lowered():
        lower(graph := loco.formats.load(path))
        return graph

    mine, scripts, fxs = set(), set(), set()
    ours = PatternPass("twenty", [in_loco(*pair, mine) for pair in PAIRS])
    rules = script.RewriteRuleSet([in_onnxscript(*pair, scripts) for pair in PAIRS], commute=True)
    matchers, copy = [x for pair in PAIRS for x in in_fx(*pair)], as_fx(lowered())

    def in_model():
        scripts.clear()
        return [onnx_ir.from_proto(onnx.load(path))]

    def match_fx():
        fxs.update(found.returning_nodes[0] for x in matchers for found in x.match(copy))

    script_time, fx_time = 1e3 * seconds(rules.apply_to_model, in_model), 1e3 * seconds(match_fx)
    for form, make, theirs in (
        ("as read", lambda: loco.formats.load(path), {"onnxscript": script_time}),
        ("lowered", lowered, {"onnxscript": script_time, "fx": fx_time}),
    ):
        time = seconds(ours.rewrite, lambda make=make: mine.clear() or [inferred(make())])
        row(f"match, {path.stem} {form}", "ms", 1e3 * time, **theirs)
        row("", "matches", len(mine), onnxscript=len(scripts), fx=len(fxs))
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
            patterns = matching(path)
            partitioning(path, program)
    growth("match", patterns.run, peers.build_loco, 100_000)
    growth(
        "partition",
        lambda x: partition(x, lambda n: len(n.operands) > 1),
        peers.build_loco,
        100_000,
    )
