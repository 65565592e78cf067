"""The steps from any graph to a model: lowering, legalising, writing and annotating."""

import onnx
from onnx import ModelProto, helper

from loco import Analysis, FormatError, Graph, GraphError, Node, TensorType, int8
from loco.dialects.canonical import CANONICAL
from loco.dialects.canonical.quantization import Quantize
from loco.dialects.canonical.sampling import Random
from loco.dialects.onnx.exporter import legalize
from loco.dialects.onnx.exporter.complex_numbers import legalize_complex
from loco.dialects.onnx.exporter.emitter import Emitter
from loco.dialects.onnx.exporter.registry import oldest_opset, writer_for
from loco.dialects.onnx.exporter.store import Store
from loco.dialects.onnx.exporter.widening import widen_unsupported
from loco.dialects.onnx.inference import annotate_as
from loco.dialects.onnx.scopes import subgraphs
from loco.dialects.onnx.type_protos import write_type
from loco.garbage import collector_paused
from loco.inference.queries import answered_by
from loco.ir import walk
from loco.passes import RemoveDeadBranches, RemoveDeadNodes
from loco.passes.lowering import lower_fully
from loco.rewrite import PatternPass, Rewriter

OLDEST_OPSET, DEFAULT_OPSET = 18, 23
_OPSET_FOR_RANDOM = 21  # onnxruntime has no random ops in later ones
_OPSET_FOR_INT8 = 20  # in later ones, its optimiser breaks the int8 quantisers that it moves
_OPSET_OF_DTYPE = {
    "float8": 19,
    "int4": 21,
    "uint4": 21,
    "float4": 23,
    "float8_e8m0": 24,
    "int2": 25,
    "uint2": 25,
    "float6_": 28,
}


@collector_paused
def export(graph: Graph, opset: int | None = None) -> ModelProto:
    """The model for a graph of any ops that lower. The graph is not changed."""
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and not OLDEST_OPSET <= opset <= newest:
        raise FormatError(f"opsets {OLDEST_OPSET} to {newest} can be written, and {opset} cannot")
    lowered, chosen = graph.clone(), opset or min(DEFAULT_OPSET, newest)

    def is_writable(node: Node) -> bool:
        is_primitive = not node.schema.has_expansion
        return node.dialect is CANONICAL and (is_primitive or writer_for(node, chosen) is not None)

    lower_fully(lowered, is_writable)
    if opset is None and (runnable := _runnable_opset(lowered, chosen)) < chosen:
        chosen = runnable
        lower_fully(lowered, is_writable)
    rewriter = Rewriter(lowered)
    legalize_complex(rewriter)
    passes = [RemoveDeadBranches(), PatternPass("Legalize", legalize.PATTERNS), RemoveDeadNodes()]
    for step in passes:
        step.rewrite(rewriter)
    with answered_by(lowered, rewriter.type_of):
        chosen = opset or min(max(chosen, _needed_opset(lowered, rewriter.analysis)), newest)
    imports = [helper.make_opsetid("", chosen)]
    model = ModelProto(
        ir_version=helper.find_min_ir_version_for(imports),
        opset_import=imports,
        producer_name="loco",
    )
    store = Store(model.graph, [value.name for node in walk(lowered) for value in node.results])
    with answered_by(lowered, rewriter.type_of):
        _write(lowered, Emitter(model.graph, chosen, rewriter.analysis, store), store)
    annotate_as(model, lowered, graph.declared)
    widen_unsupported(model.graph, chosen, store)
    return model


def _runnable_opset(graph: Graph, wanted: int) -> int:
    """The newest opset, up to the wanted one, in which onnxruntime runs the graph."""
    for node in walk(graph):
        if isinstance(node, Random):
            wanted = min(wanted, _OPSET_FOR_RANDOM)
        elif isinstance(node, Quantize) and node.dtype is int8:
            wanted = min(wanted, _OPSET_FOR_INT8)
    return wanted


def _needed_opset(graph: Graph, analysis: Analysis) -> int:
    nodes = list(walk(graph))
    types = {analysis.type_of(value) for node in nodes for value in node.results}
    names = {t.dtype.name for t in types if isinstance(t, TensorType) and t.dtype}
    by_dtype = [n for stem, n in _OPSET_OF_DTYPE.items() for name in names if name.startswith(stem)]
    return max([1, *by_dtype, *map(oldest_opset, nodes)])


def _write(graph: Graph, emitter: Emitter, store: Store) -> None:
    proto, analysis = emitter.proto, emitter.analysis
    proto.name = graph.name or "graph"
    inputs = [pull.name or store.invent("input") for pull in graph.inputs]
    outputs = [push.name or store.invent("output") for push in graph.outputs]
    passed = {
        push.name
        for push in graph.outputs
        if push.value.name == push.name and push.value in graph.inputs
    }
    names = [*inputs, *[name for name in outputs if name not in passed]]
    if len(set(names)) < len(names):
        raise GraphError("each input and output needs a name that no other has")
    for name in names:
        store.claim(name)
    for name, pull in zip(inputs, graph.inputs, strict=True):
        if write_type(pull.type, proto.input.add(name=name).type) is None:
            raise FormatError(f"ONNX needs the dtype of {pull}")
    written = emitter.write(graph, inputs)
    producers = {name for node in proto.node for name in node.output}
    renames: dict[str, str] = {}
    for name, source, push in zip(outputs, written, graph.outputs, strict=True):
        write_type(analysis.type_of(push), proto.output.add(name=name).type)
        if source in producers and source not in renames:
            renames[source] = name
        elif source != name:
            proto.node.add(op_type="Identity", input=[source], output=[name])
    _rename(proto, renames)


def _rename(proto: onnx.GraphProto, renames: dict[str, str]) -> None:
    for node in proto.node:
        for names in (node.input, node.output):
            if not renames.keys().isdisjoint(names):
                names[:] = [renames.get(name, name) for name in names]
        for inner in subgraphs(node.attribute):
            _rename(inner, renames)
