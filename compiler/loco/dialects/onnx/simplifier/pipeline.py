"""The passes of the simplifier, and the steps around them."""

import os
from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto

from loco import UNKNOWN, FormatError, Graph, Literal, TensorType, Type, Value, apply
from loco.dialects.onnx.annotations import annotate
from loco.dialects.onnx.ops.control import UNSTATED, Custom
from loco.dialects.onnx.ops.reshaping import Shape
from loco.dialects.onnx.reader import Source, read_model
from loco.dialects.onnx.simplifier import branches, idle, targets
from loco.dialects.onnx.simplifier.folding import FoldOnnxConstants
from loco.dialects.onnx.writer import write_model
from loco.dialects.onnx.writer.interface import stored_input_types
from loco.inference import provided_rules
from loco.ir import has_effects, walk
from loco.passes import MergeDuplicates, MergeSizes, RemoveDeadNodes
from loco.rewrite import Listener, PatternPass, Phase, Rewriter
from loco.symbolic import Claim, DimLike


def simplify(
    model: ModelProto,
    *,
    inputs: Mapping[str, Sequence[DimLike]] | None = None,
    declare: Iterable[Claim | str] = (),
    constant_initializers: bool = False,
    folder: str | os.PathLike[str] | None = None,
) -> ModelProto:
    """A smaller model that gives the same outputs in every valid run. `model` is not changed.

    Args:
        inputs: Shapes to use instead of the stored ones, by input name.
        declare: Facts about the input dims, such as `"batch == 1"` or `"1 <= seq <= 512"`. The
            result is only for runs that meet them.
        constant_initializers: Treat initializers that are also inputs as constants.
        folder: The model's folder. Without it, external data is left alone.

    Raises:
        ShapeError: If the model is inconsistent.
    """
    graph = read_model(
        model, inputs=inputs, constant_initializers=constant_initializers, folder=folder
    )
    for condition in [declare] if isinstance(declare, str) else declare:
        graph.declare(condition)
    return simplify_graph(graph)


def simplify_graph(graph: Graph, listener: Listener | None = None) -> ModelProto:
    """Simplify a graph from `read_model` in place, and return its model."""
    source: Source = graph.annotations[Source]
    if source.model.training_info or any(map(has_effects, graph.nodes)):
        raise FormatError(
            "a model for training cannot be simplified: it updates its initializers, "
            "or refers to tensors by name"
        )
    _distrust_annotations(graph)
    declared = graph.declared
    passes = [
        RemoveDeadNodes(),
        MergeDuplicates(),
        PatternPass("RemoveIdleNodes", idle.PATTERNS),
        PatternPass("RemoveDeadBranches", [branches.inline_branch]),
        PatternPass("FixTargets", targets.PATTERNS),
        FoldOnnxConstants(),
        MergeSizes(),
        branches.RemoveUnusedCaptures(),
    ]
    rewriter = Rewriter(graph)
    changed = Phase(passes, listener=listener).rewrite(rewriter)
    measured = _measured_tensors(rewriter) if changed else {}
    graph.declared = declared  # what the removed nodes required is no part of the interface
    result = write_model(graph, ranked=measured)
    stored = stored_input_types(graph, source.model.graph)
    if declared or any(pull.type != type_ for pull, type_ in stored.items()):
        specialised = read_model(result, folder=source.folder)
        specialised.declared = declared
        apply(*provided_rules(), assume=False).to(specialised)
        annotate(specialised)
    return result


def _distrust_annotations(graph: Graph) -> None:
    """An exporter often records the sizes of its example for an unknown op. Do not fold those."""
    for node in walk(graph):
        if isinstance(node, Custom):
            node.declared = tuple(map(_without_sizes, node.declared))


def _without_sizes(type_: Type) -> Type:
    if not isinstance(type_, TensorType):
        return UNKNOWN
    return type_.with_dims(type_.known_dims and [UNSTATED] * type_.rank)


def _measured_tensors(rewriter: Rewriter) -> dict[Value, TensorType]:
    """The computed tensors that a Shape reads, whose ranks the result has to state.

    A whole shape may now stand where its picked elements did. ONNX's own inference, which
    onnxruntime runs on loading, takes a sum with the shape of an unranked tensor to be empty.
    """
    types, inputs = {}, set(rewriter.root.inputs)
    for node in walk(rewriter.root):
        if isinstance(node, Shape):
            value = branches.outermost(node.x)
            is_given = isinstance(value, Literal) or value in inputs
            if not is_given and isinstance(type_ := rewriter.type_of(value), TensorType):
                types[value] = type_
    return types
