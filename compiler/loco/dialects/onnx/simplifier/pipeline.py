"""The passes of the simplifier, and the steps around them."""

import os
from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto

from loco import FormatError, Graph, apply
from loco.dialects.onnx.annotations import annotate
from loco.dialects.onnx.reader import Source, read_model
from loco.dialects.onnx.simplifier import branches, idle, targets
from loco.dialects.onnx.simplifier.folding import FoldOnnxConstants
from loco.dialects.onnx.writer import write_model
from loco.dialects.onnx.writer.interface import stored_input_types
from loco.inference import provided_rules
from loco.ir import has_effects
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
    Phase(passes, listener=listener).rewrite(Rewriter(graph))
    graph.declared = declared  # what the removed nodes required is no part of the interface
    result = write_model(graph)
    stored = stored_input_types(graph, source.model.graph)
    if declared or any(pull.type != type_ for pull, type_ in stored.items()):
        specialised = read_model(result, folder=source.folder)
        specialised.declared = declared
        apply(*provided_rules(), assume=False).to(specialised)
        annotate(specialised)
    return result
