"""The steps of the simplifier, from a model to a smaller one."""

import os
from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto

from loco import Condition, FormatError, Graph, Literal, Node, apply, postorder
from loco.dialects.onnx.fragility import misranked
from loco.dialects.onnx.inference import annotate_as, declare_all
from loco.dialects.onnx.loading import satisfies_onnx
from loco.dialects.onnx.metadata import declared_in
from loco.dialects.onnx.ops.control import If
from loco.dialects.onnx.reader import read_model
from loco.dialects.onnx.secrecy import untouchable
from loco.dialects.onnx.simplifier.functions import call_signatures, simplify_functions
from loco.dialects.onnx.simplifier.passes import Options, chosen_passes
from loco.dialects.onnx.simplifier.traces import drop_stack_traces
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.writer import write_model
from loco.garbage import collector_paused
from loco.inference.queries import answered_by
from loco.ir import has_effects, walk
from loco.passes import RemoveDeadBranches
from loco.rewrite import Listener, Phase, Rewriter
from loco.symbolic import Claim, DimLike


def simplify(
    model: ModelProto,
    *,
    inputs: Mapping[str, Sequence[DimLike]] | None = None,
    declare: Iterable[Claim | str] = (),
    constant_initializers: bool = False,
    folder: str | os.PathLike[str] | None = None,
    skip: Iterable[str] = (),
    max_growth: int | None = None,
    stack_traces: bool = True,
) -> ModelProto:
    """A smaller model that gives the same outputs in every valid run. `model` is not changed.

    Args:
        inputs: Shapes to use instead of the stored ones, by input name.
        declare: Facts about the input dims, such as `"batch == 1"` or `"1 <= seq <= 512"`. The
            result is only for runs that meet them.
        constant_initializers: Treat initializers that are also inputs as constants.
        folder: The model's folder, or its path. Without it, external data is left alone.
        skip: The names of passes to leave out, such as `"FoldIntoWeights"`.
        max_growth: By how many bytes folding may enlarge the constants in all. By default it is
            1 MiB or a tenth of them, whichever is more.
        stack_traces: Keep the stack traces that exporters put on each node.

    Raises:
        ShapeError: If the model is inconsistent.
    """
    graph = read_model(
        model, inputs=inputs, constant_initializers=constant_initializers, folder=folder
    )
    declare_all(graph, declare)
    return simplify_graph(graph, options=Options(frozenset(skip), max_growth, stack_traces))


@collector_paused
def simplify_graph(
    graph: Graph, listener: Listener | None = None, options: Options | None = None
) -> ModelProto:
    """The simplified model of a graph from `read_model`, which is used up."""
    source: Source = graph.annotations[Source]
    if source.model.training_info or any(map(has_effects, graph.nodes)):
        raise FormatError(
            "a model for training cannot be simplified: it updates its initializers, "
            "or refers to tensors by name"
        )
    options = options or Options()
    spare = graph.clone() if any(node.regions for node in graph.nodes) else None
    result = _simplified(graph, listener, options)
    if spare is None or satisfies_onnx(result) or not satisfies_onnx(source.model):
        return result
    # ONNX's inference has learnt a size that loco leaves open, and trips over a branch with it.
    for kept in (_control_flow, walk):
        again = spare.clone()
        again.annotate(source)
        result = _simplified(again, listener, options, kept(again))
        if satisfies_onnx(result):
            break
    return result


def _control_flow(graph: Graph) -> list[Node]:
    """Each branch and loop, with what it holds and what it depends on."""
    needed = list(postorder([node for node in graph.nodes if node.regions]))
    return needed + [x for node in needed for region in node.regions for x in walk(region)]


def _simplified(
    graph: Graph, listener: Listener | None, options: Options, staying: Iterable[Node] = ()
) -> ModelProto:
    declared, rewriter = graph.declared, Rewriter(graph)
    passes = chosen_passes(rewriter, options)
    kept = {node for node in staying if not isinstance(node, Literal)}
    has_branches = any(isinstance(node, If) for node in walk(graph))
    if has_branches and not kept and "Canonicalize" not in options.skip:
        # Only once the dead branches that can go have gone is it clear which stay fragile.
        rewriter.frozen = _fragile_nodes(graph, rewriter, inlining=True)
        Phase([RemoveDeadBranches()], listener=listener).rewrite(rewriter)
    rewriter.frozen = kept | _fragile_nodes(graph, rewriter) | _unranked_outputs(graph, rewriter)
    if any(misranked(graph, rewriter.type_of)):
        passes = []  # even a dead node has a place in the runtime's plan
    Phase(passes, listener=listener).rewrite(rewriter)
    signatures = {} if "SimplifyFunctions" in options.skip else call_signatures(graph, rewriter)
    result = _written(graph, declared)
    simplify_functions(result, signatures, lambda body: simplify_graph(body, options=options))
    if not options.stack_traces:
        drop_stack_traces(result)
    return result


def _fragile_nodes(graph: Graph, rewriter: Rewriter, *, inlining: bool = False) -> set[Node]:
    if any(node.schema.region_names for node in graph.nodes):
        apply(*rewriter.rules, assume=False).check(graph)
        return untouchable(graph, inlining=inlining)
    with answered_by(graph, rewriter.type_of):
        return untouchable(graph)


def _unranked_outputs(graph: Graph, rewriter: Rewriter) -> set[Node]:
    """Such an output keeps its declared rank, which may be stale, so it must gain no readers."""
    types = {push.value: rewriter.type_of(push.value) for push in graph.outputs}
    return {
        value.node for value, type_ in types.items() if getattr(type_, "known_dims", ()) is None
    }


def _written(graph: Graph, declared: Sequence[Condition]) -> ModelProto:
    """The model, annotated anew: old annotations may be stale, and would now be believed."""
    source: Source = graph.annotations[Source]
    # Annotating fills in declared sizes, where that is safe.
    graph.declared = declared_in(source.model, graph)
    result = write_model(graph)
    annotate_as(result, graph, declared, source)
    return result
