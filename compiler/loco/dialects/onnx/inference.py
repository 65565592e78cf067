"""Shape inference on whole ONNX models."""

import os
from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto

from loco import Condition, FormatError, Graph, TensorType, apply
from loco.dialects.onnx.annotations import annotate
from loco.dialects.onnx.reader import read_model
from loco.dialects.onnx.source import Source
from loco.garbage import collector_paused
from loco.inference import provided_rules
from loco.symbolic import Claim, DimLike


@collector_paused
def infer_shapes(
    model: ModelProto,
    *,
    inputs: Mapping[str, Sequence[DimLike]] | None = None,
    declare: Iterable[Claim | str] = (),
    assume: bool = True,
    constant_initializers: bool = False,
    folder: str | os.PathLike[str] | None = None,
) -> ModelProto:
    """A copy of the model in which every tensor has its dtype and a formula for each dim.

    The conditions on the input dims go into `metadata_props`, as JSON under `loco.conditions`.

    Args:
        inputs: Shapes to use instead of the stored ones, by input name.
        declare: Facts about the input dims, such as `"batch == 1"` or `"1 <= seq <= 512"`.
        assume: Whether formulas may rest on reported upper bounds on sizes. They
            never rest on any other assumption, since runtimes build on them.
        constant_initializers: Treat initializers that are also inputs as constants.
        folder: The model's folder or path, for small constants that are stored externally.

    Raises:
        ShapeError: If the model is inconsistent.
    """
    if not isinstance(model, ModelProto):
        raise FormatError(f"infer_shapes takes a ModelProto, not {type(model).__name__}")
    result = ModelProto()
    result.CopyFrom(model)
    graph = read_model(
        result, inputs=inputs, constant_initializers=constant_initializers, folder=folder
    )
    declare_all(graph, declare)
    apply(*provided_rules(), assume="bounds" if assume else False).to(graph)
    annotate(graph)
    return result


def annotate_as(
    model: ModelProto, graph: Graph, declared: Sequence[Condition], original: Source | None = None
) -> None:
    """Annotate a model that was written from a graph, whose inputs and ranges it is to have."""
    written = read_model(model, folder=None if original is None else original.folder)
    for pull, was in zip(written.inputs, graph.inputs, strict=False):
        if isinstance(pull.type, TensorType) and isinstance(was.type, TensorType):
            pull.shape = was.shape  # a formula would read back as a name
    written.dim_namer.reserve(symbol for condition in declared for symbol in condition.symbols)
    written.declared = tuple(declared)
    apply(*provided_rules(), assume=False).check(written)
    annotate(written, None if original is None else original.model.graph)


def declare_all(graph: Graph, conditions: Iterable[Claim | str]) -> None:
    """Declare one condition or several."""
    for condition in [conditions] if isinstance(conditions, str | Condition) else conditions:
        graph.declare(condition)
