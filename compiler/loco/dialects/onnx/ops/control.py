"""Control flow, calls of the model's own functions, and ops that loco does not know.

A subgraph's inputs are those that ONNX gives it, followed by one for each value in `captured`.
"""

from collections.abc import Sequence

from loco import (
    UNKNOWN,
    Context,
    Dim,
    Expr,
    Graph,
    Pull,
    Results,
    ShapeError,
    Symbol,
    TensorType,
    Type,
    Value,
    bool_,
    int64,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxRule
from loco.dialects.onnx.ops.containers import any_tensor, sequence_type
from loco.inference import LoopResult, Trip, flag_of, infer_if, infer_loop
from loco.symbolic import maximum, symbols_of
from loco.types import SequenceType, map_dims

UNSTATED = Symbol("_")
"""In `Custom.declared`, a dim for which the file has no usable formula."""


@op(ONNX)
class If(OnnxNode):
    condition: Value
    captured: Sequence[Value]
    then_branch: Graph
    else_branch: Graph


@op(ONNX)
class Loop(OnnxNode):
    limit: Value | None
    condition: Value | None
    initial: Sequence[Value]
    captured: Sequence[Value]
    body: Graph


@op(ONNX)
class Scan(OnnxNode):
    """In opset 8 the first input holds optional lengths, and every other has a batch axis."""

    passes_through = "directions scan_input_directions scan_output_directions"
    inputs: Sequence[Value | None]
    captured: Sequence[Value]
    body: Graph
    num_scan_inputs: int
    scan_input_axes: Ints | None = None
    scan_output_axes: Ints | None = None
    opset: int = 9


@op(ONNX)
class SequenceMap(OnnxNode):
    sequence: Value
    additional: Sequence[Value]
    captured: Sequence[Value]
    body: Graph


@op(ONNX)
class Call(OnnxNode):
    """A call of a function of the model. `body` has an input for each that is not left out."""

    inputs: Sequence[Value | None]
    op_type: str
    domain: str
    overload: str
    body: Graph


@op(ONNX)
class Custom(OnnxNode):
    """An op that has no class. Its results have the types that the file declares for them.

    Attributes:
        captured_names: The names by which subgraphs in `extra` refer to `captured`.
    """

    is_random = True  # for all that we know
    inputs: Sequence[Value | None]
    op_type: str
    domain: str
    overload: str = ""
    captured: Sequence[Value] = ()
    captured_names: tuple[str, ...] = ()
    declared: tuple[Type, ...] = ()


def _types(context: Context, operands: Sequence[Value | None]) -> list[Type]:
    return [context.type_with_items(operand) for operand in operands if operand is not None]


def _as_declared(pull: Pull, scalar: TensorType) -> TensorType:
    """Runtimes pass a loop's counter and condition with rank 1 if the body asks for that."""
    is_vector = isinstance(pull.type, TensorType) and len(pull.type.known_dims or ()) == 1
    return TensorType(scalar.dtype, (1,) if is_vector else (), items=scalar.items)


def _stacked(
    context: Context, loop: LoopResult, count: int, axes: Ints | None = None
) -> list[Type]:
    """The values that leave a loop once per trip, stacked."""
    results: list[Type] = []
    axes = shapes.per_axis(axes or 0, count, "scan_output_axes")
    for extra, axis in zip(loop.extras or [UNKNOWN] * count, axes, strict=True):
        if not isinstance(extra, TensorType):
            raise ShapeError(f"a scan output must be a tensor, not {extra}")
        if extra.known_dims is None:
            results.append(extra.plain)
            continue
        if extra.static_dims is None:
            context.assume(loop.trips >= 1)  # with no trip, runtimes make up the other dims
        results.append(
            extra.with_dims(shapes.with_dim(shapes.unsqueeze(extra.dims, [axis]), axis, loop.trips))
        )
    return results


def _check_outputs(node: OnnxNode, count: int) -> None:
    if count < node.outputs:
        raise ShapeError(f"the subgraph gives {count} values for {node.outputs} outputs")


def _without_axis(tensor: TensorType, axis: int) -> TensorType:
    dims = tensor.known_dims
    return tensor.with_dims(None if dims is None else shapes.reduce(dims, [axis], keep_dims=False))


def _common_dim(context: Context, tensors: Sequence[TensorType], axes: Ints, what: str) -> Dim:
    ranked = [(t, axis) for t, axis in zip(tensors, axes, strict=True) if t.known_dims is not None]
    sizes = [t.dims[shapes.normalize_axis(axis, t.rank)] for t, axis in ranked] or [context.fresh()]
    for size in sizes[1:]:
        context.unify(sizes[0], size, what)
    return context.simplify(sizes[0])


class ControlRules(OnnxRule):
    def visit_If(self, node: If, context: Context) -> Results:
        _check_outputs(node, len(node.then_branch.outputs))
        condition, *captured = _types(context, node.operands)
        return infer_if(context, condition, node.then_branch, node.else_branch, captured)

    def visit_Loop(self, node: Loop, context: Context) -> Results:
        count, captured, formal = (
            len(node.initial),
            _types(context, node.captured),
            node.body.inputs,
        )
        _check_outputs(node, len(node.body.outputs) - 1)
        if len(formal) != 2 + count + len(captured) or len(node.body.outputs) <= count:
            raise ShapeError(f"the body does not fit {count} carried values")

        def trip(index: Dim, carried: Sequence[Type]) -> Trip:
            counter = _as_declared(formal[0], TensorType(int64, (), items=(index,)))
            going = carried[0]
            if isinstance(going, TensorType) and going.static_dims is not None:
                going = going.with_items((1,))
            flag, *values = context.call(node.body, [counter, going, *carried[1:], *captured])
            proceeds = flag_of(flag)
            if node.condition is None and proceeds != 1:
                proceeds = None  # the spec ignores it then, and onnxruntime does not
            flag = flag.plain if isinstance(flag, TensorType) else flag
            return Trip([flag, *values[:count]], values[count:], proceeds)

        initial = [_as_declared(formal[1], TensorType(bool_, ())), *_types(context, node.initial)]
        enters = 1 if node.condition is None else flag_of(context.type_with_items(node.condition))
        limit = (
            None if node.limit is None else context.simplify(maximum(context.value(node.limit), 0))
        )
        loop = infer_loop(context, initial, trip, enters=enters, limit=limit)
        return [*loop.finals[1:], *_stacked(context, loop, len(node.body.outputs) - 1 - count)]

    def visit_Scan(self, node: Scan, context: Context) -> Results:
        _check_outputs(node, len(node.body.outputs))
        is_batched = node.opset < 9
        tensors = [context.tensor(x) for x in node.inputs[is_batched:] if x is not None]
        count, captured = len(tensors) - node.num_scan_inputs, _types(context, node.captured)
        if not 0 <= count < len(tensors) or len(node.body.outputs) < count:
            raise ShapeError(
                f"{node.num_scan_inputs} scan inputs do not fit the inputs and the body"
            )
        if is_batched:
            batch = _common_dim(context, tensors, (0,) * len(tensors), "batch sizes")
            tensors = [_without_axis(tensor, 0) for tensor in tensors]
        axes = shapes.per_axis(node.scan_input_axes or 0, node.num_scan_inputs, "scan_input_axes")
        length = _common_dim(context, tensors[count:], axes, "the lengths of the scan inputs")
        slices = list(map(_without_axis, tensors[count:], axes))

        def trip(_: Dim, carried: Sequence[Type]) -> Trip:
            values = context.call(node.body, [*carried, *slices, *captured])
            return Trip(values[:count], values[count:])

        loop = infer_loop(context, tensors[:count], trip, limit=length)
        extras = _stacked(context, loop, len(node.body.outputs) - count, node.scan_output_axes)
        results = [*loop.finals, *extras]
        if not is_batched:
            return results
        return [
            r.with_dims((batch, *r.dims))
            if isinstance(r, TensorType) and r.known_dims is not None
            else r
            for r in results
        ]

    def visit_SequenceMap(self, node: SequenceMap, context: Context) -> Results:
        _check_outputs(node, len(node.body.outputs))
        length, first_local = sequence_type(context, node.sequence).length, len(context.minted)
        with context.supposing():
            arguments = [
                any_tensor(context, type_) if isinstance(type_, SequenceType) else type_
                for type_ in _types(context, [node.sequence, *node.additional])
            ]
            outputs = context.call(node.body, [*arguments, *_types(context, node.captured)])
        local = set(context.minted[first_local:])
        results = []
        for output in outputs:
            tensor = output if isinstance(output, TensorType) else UNKNOWN
            known = tensor.known_dims
            dims = tuple(d if local.isdisjoint(symbols_of(d)) else None for d in known or ())
            results.append(SequenceType(tensor.dtype, None if known is None else dims, length))
        return results

    def visit_Call(self, node: Call, context: Context) -> Results:
        _check_outputs(node, len(node.body.outputs))
        return context.call(node.body, _types(context, node.inputs))

    def visit_Custom(self, node: Custom, context: Context) -> Results:
        def stated(dim: Expr) -> Dim:
            return context.fresh() if dim is UNSTATED else dim

        declared = [map_dims(type_, stated) for type_ in node.declared]
        return [*declared, *[UNKNOWN] * (node.outputs - len(declared))]
