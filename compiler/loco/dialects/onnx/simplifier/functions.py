"""Simplifies the bodies of a model's functions, for what all their calls have in common."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from onnx import FunctionProto, ModelProto, helper

from loco import Graph, LocoError, TensorType, Type
from loco.dialects.onnx.dtypes import to_onnx
from loco.dialects.onnx.ops.control import Call
from loco.dialects.onnx.reader import read_model
from loco.dialects.onnx.scopes import subgraphs
from loco.ir import walk
from loco.rewrite import Rewriter

Signatures = Mapping[tuple[str, str, str], Sequence[Sequence[Type]]]
"""By a function's domain, name and overload, the types of the arguments of each call."""


def call_signatures(graph: Graph, rewriter: Rewriter) -> Signatures:
    """The calls in a graph, in its subgraphs and in the functions that they call."""
    found: dict[tuple[str, str, str], list[list[Type]]] = {}
    for node in walk(graph):
        if isinstance(node, Call):
            types = [rewriter.type_of(value) for value in node.operands]
            found.setdefault((node.domain, node.op_type, node.overload), []).append(types)
    return found


def simplify_functions(
    model: ModelProto, signatures: Signatures, simplify: Callable[[Graph], ModelProto]
) -> None:
    """Edit a model's functions in place. One whose calls differ in dtype or rank stays as it is."""
    for function in model.functions:
        calls = signatures.get((function.domain, function.name, function.overload))
        alone = calls and _as_model(function, calls, model)
        if alone:
            with contextlib.suppress(LocoError):  # it may be called only where nothing runs
                _take_body(function, simplify(read_model(alone)))


def _as_model(
    function: FunctionProto, calls: Sequence[Sequence[Type]], model: ModelProto
) -> ModelProto | None:
    attributes = [attribute for node in function.node for attribute in node.attribute]
    is_fixed = not any(a.ref_attr_name for a in attributes) and not any(subgraphs(attributes))
    if not is_fixed or any(len(call) != len(function.input) for call in calls):
        return None
    inputs = []
    for name, *types in zip(function.input, *calls, strict=True):
        tensors = [x for x in types if isinstance(x, TensorType) and x.known_dims is not None]
        kinds = {(x.dtype, x.rank) for x in tensors}
        if len(tensors) < len(types) or len(kinds) > 1 or (dtype := tensors[0].dtype) is None:
            return None
        columns = map(set, zip(*[x.dims for x in tensors], strict=True))
        sizes = [next(iter(dims)) if len(dims) == 1 else None for dims in columns]
        shape = [size if isinstance(size, int) else None for size in sizes]
        inputs.append(helper.make_tensor_value_info(name, to_onnx(dtype), shape))
    outputs = [helper.make_empty_tensor_value_info(name) for name in function.output]
    graph = helper.make_graph(function.node, function.name, inputs, outputs)
    # Without the model's functions, the calls in this one stay as unknown ops.
    return helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=function.opset_import
    )


def _take_body(function: FunctionProto, simplified: ModelProto) -> None:
    """A function has no initializers."""
    graph = simplified.graph
    if graph.sparse_initializer:
        return
    constants = [helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
    del function.node[:], function.value_info[:]
    function.node.extend([*constants, *graph.node])
