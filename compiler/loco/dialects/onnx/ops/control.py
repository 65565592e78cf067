"""Branches, loops, calls of the model's own functions, and ops that loco does not know.

A subgraph's inputs are those that ONNX gives it, followed by one for each value in `captured`.
"""

import contextlib
from collections.abc import Sequence

import onnx

from loco import (
    UNKNOWN,
    Context,
    Declined,
    Dim,
    Expr,
    Graph,
    Literal,
    Node,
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
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.onnx.ops import regions
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxRule, readable
from loco.dialects.onnx.source import Source
from loco.dialects.onnx.type_protos import stored_dims, write_type
from loco.inference import Analysis, LoopResult, Trip, flag_of, infer_if, infer_loop
from loco.ir import walk
from loco.ir.interfaces import BranchOp
from loco.symbolic import maximum, minimum, symbols_of
from loco.types import OptionalType, SequenceType

UNSTATED = Symbol("_")
"""In `Custom.declared`, a dim for which the file has no usable formula."""


@op(ONNX)
class If(OnnxNode, BranchOp):
    condition: Value
    captured: Sequence[Value]
    then_branch: Graph
    else_branch: Graph

    def expand(self, b: Builder) -> Expanded:
        bodies = [body_of(b, region, self.captured) for region in self.regions]
        return regions.branch(b, b[self.condition], *bodies)

    def is_plain(self, analysis: Analysis) -> bool:
        return not any(map(_needs_its_names, self.regions))

    def adopt(self, copies: Sequence[Node]) -> None:
        """A subgraph's names need not differ from those of the graph around it."""
        for copy in copies:
            for result in copy.results:
                result.name = result.name and f"{self.title}/{result.name}"
            source = getattr(copy, "source", None)
            if isinstance(source, onnx.NodeProto) and source.name and copy.graph is not None:
                renamed = onnx.NodeProto()
                renamed.CopyFrom(source)
                renamed.name = f"{self.title}/{readable(source.name)}"
                copy.graph.update(copy, source=renamed)


@op(ONNX)
class Loop(OnnxNode):
    limit: Value | None
    condition: Value | None
    initial: Sequence[Value]
    captured: Sequence[Value]
    body: Graph

    def expand(self, b: Builder) -> Expanded:
        """As in onnxruntime, the body's condition counts even if the node has none."""
        inlined = body_of(b, self.body, self.captured)
        initial = [b[x] for x in self.initial]
        limit = None if self.limit is None else b.reshape(b[self.limit], ())
        going = b.asarray(True) if self.condition is None else b.reshape(b[self.condition], ())

        def body(arguments: Sequence[Var]) -> list[Var]:
            pairs = zip(self.body.inputs, arguments[:2], strict=False)
            scalars = [b.reshape(x, _as_declared(pull, x.tensor).dims) for pull, x in pairs]
            return inlined([*scalars, *arguments[2:]])

        if not all(isinstance(x.type, TensorType) for x in initial):
            with contextlib.suppress(Declined):  # only this follows a sequence that grows
                return regions.unrolled(b, body, limit, going, initial)
        return regions.loop(b, body, limit, going, initial, self._stackings(b))

    def _stackings(self, b: Builder) -> list[regions.Stacking]:
        if self.outputs <= len(self.initial):
            return []
        context, first_local = b.reasoner, len(b.reasoner.minted)
        loop = _inferred(self, context)
        rows = loop.extras or _inferred(self, context, heeds_operands=False).extras
        rows = rows or [push.type for push in self.body.outputs[1 + len(self.initial) :]]
        stackings = []
        for row, inferred in zip(
            rows, shapes_without_trips(self) or [None] * len(rows), strict=False
        ):
            if not isinstance(row, TensorType) or row.dtype is None:
                raise Declined("the dtype of a scan output is unknown")
            shown = row.plain
            if not b.proves(loop.trips >= 1):
                shown = _perhaps_skipped(context, shown, inferred, loop.trips)
            local = set(context.minted[first_local:])
            if any(not local.isdisjoint(symbols_of(dim)) for dim in shown.known_dims or ()):
                shown = shown.with_dims(None)
            stackings.append(regions.Stacking.of(row, shown, inferred))
        return stackings


@op(ONNX)
class Call(OnnxNode):
    """A call of a function of the model. `body` has an input for each that is not left out."""

    inputs: Sequence[Value | None]
    op_type: str
    domain: str
    overload: str
    body: Graph

    def expand(self, b: Builder) -> Expanded:
        return body_of(b, self.body, ())([b[x] for x in self.inputs if x is not None])


@op(ONNX)
class Custom(OnnxNode):
    """An op that has no class. Its results have the types that the file declares for them.

    Attributes:
        captured_names: The names by which subgraphs in `extra` refer to `captured`.
    """

    is_opaque = True
    is_random = True  # for all that we know
    inputs: Sequence[Value | None]
    op_type: str
    domain: str
    overload: str = ""
    captured: Sequence[Value] = ()
    captured_names: tuple[str, ...] = ()
    declared: tuple[Type, ...] = ()


def _needs_its_names(region: Graph) -> bool:
    """The subgraphs of an unknown op refer to outer values by the names that those have."""
    return any(isinstance(node, Custom) and node.captured for node in walk(region))


def body_of(b: Builder, region: Graph, captured: Sequence[Value]) -> regions.Body:
    """A subgraph as a function that copies it into the builder."""
    if _needs_its_names(region):
        raise Declined("an op without a class reads values by their names")
    return regions.as_function(b, region, [b[x] for x in captured])


def argument_types(context: Context, operands: Sequence[Value | None]) -> list[Type]:
    """The whole type of each operand that is given."""
    return [context.type_with_items(operand) for operand in operands if operand is not None]


def _as_declared(pull: Pull, scalar: TensorType) -> TensorType:
    """Runtimes pass a loop's counter and condition with rank 1 if the body asks for that."""
    is_vector = isinstance(pull.type, TensorType) and len(pull.type.known_dims or ()) == 1
    return TensorType(scalar.dtype, (1,) if is_vector else (), items=scalar.items)


def captured_by(owner: If | Loop, region: Graph) -> dict[Pull, Value]:
    """The outer value for which each of a region's last inputs stands."""
    pulls = region.inputs[len(region.inputs) - len(owner.captured) :]
    return dict(zip(pulls, owner.captured, strict=True))


def shapes_without_trips(loop: Loop) -> list[list[int | None] | None] | None:
    """What onnxruntime surely infers of each scan output's dims; None if there is no file.

    With no trip it gives those dims, and 0 for each that it has not inferred.
    """
    source = loop.body.annotation(Source)
    if source is None or not isinstance(source.proto, onnx.GraphProto):
        return None
    model = onnx.ModelProto(ir_version=onnx.IR_VERSION, opset_import=source.model.opset_import)
    model.graph.CopyFrom(source.proto)
    hidden = set()  # how much is inferred of other outer values depends on the version
    for pull, value in captured_by(loop, loop.body).items():
        if isinstance(value, Literal):
            write_type(value.tensor.type, model.graph.input.add(name=pull.name).type)
        else:
            hidden.add(pull.name)
    del model.graph.node[:]
    for node in source.proto.node:
        if hidden.isdisjoint(node.input) and not any(a.HasField("g") for a in node.attribute):
            model.graph.node.append(node)
        else:
            hidden.update(node.output)
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    found = [stored_dims(info.type) for info in model.graph.output[1 + len(loop.initial) :]]
    return [
        None if dims is None else [d if isinstance(d, int) else None for d in dims]
        for dims in found
    ]


def _inferred(node: Loop, context: Context, *, heeds_operands: bool = True) -> LoopResult:
    """Infer a loop or, if it does not heed its limit and condition, one of any number of trips."""
    count, captured, formal = (
        len(node.initial),
        argument_types(context, node.captured),
        node.body.inputs,
    )
    check_outputs(node, len(node.body.outputs) - 1)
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

    initial = [
        _as_declared(formal[1], TensorType(bool_, ())),
        *argument_types(context, node.initial),
    ]
    if not heeds_operands:
        return infer_loop(context, initial, trip, enters=None)
    enters = 1 if node.condition is None else flag_of(context.type_with_items(node.condition))
    limit = None if node.limit is None else context.simplify(maximum(context.value(node.limit), 0))
    return infer_loop(context, initial, trip, enters=enters, limit=limit)


def rows_of(loop: LoopResult, count: int) -> list[TensorType]:
    """The type on one trip of each value that leaves a loop once per trip."""
    extras = []
    for extra in loop.extras or [UNKNOWN] * count:
        if not isinstance(extra, TensorType):
            raise ShapeError(f"a scan output must be a tensor, not {extra}")
        extras.append(extra.plain)
    return extras


def stacked_type(extra: TensorType, axis: int, trips: Dim) -> TensorType:
    """The type of the values of all trips, along a new axis."""
    if extra.known_dims is None:
        return extra
    return extra.with_dims(shapes.with_dim(shapes.unsqueeze(extra.dims, [axis]), axis, trips))


def _perhaps_skipped(
    context: Context, extra: TensorType, inferred: list[int | None] | None, trips: Dim
) -> TensorType:
    """A scan output's type for one trip, as it shows in a loop that may have none."""
    if (
        extra.known_dims is None
        or list(extra.dims) == (inferred or [])
        or context.assume(trips >= 1)
    ):
        return extra
    if inferred is None or len(inferred) != extra.rank:
        return extra.with_dims(None)

    def size(dim: Dim, known: int | None) -> Dim:
        if dim == known:
            return dim
        is_zeroed = known is None and isinstance(dim, Expr) and not dim.divisors
        return dim * minimum(trips, 1) if is_zeroed else context.fresh()

    return extra.with_dims(map(size, extra.dims, inferred))


def _on_the_word_of_the_file(context: Context, result: Value, type_: Type) -> Type:
    if isinstance(type_, OptionalType):
        return OptionalType(_on_the_word_of_the_file(context, result, type_.element))
    if isinstance(type_, SequenceType):
        return SequenceType(type_.dtype, type_.dims and (None,) * len(type_.dims))
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        return type_
    return type_.with_dims(
        context.stored(result, [None if d is UNSTATED else d for d in type_.dims])
    )


def check_outputs(node: OnnxNode, count: int) -> None:
    """Require a subgraph that gives `count` values to have one for each output."""
    if count < node.outputs:
        raise ShapeError(f"the subgraph gives {count} values for {node.outputs} outputs")


class ControlRules(OnnxRule):
    def visit_If(self, node: If, context: Context) -> Results:
        check_outputs(node, len(node.then_branch.outputs))
        condition, *captured = argument_types(context, node.operands)
        return infer_if(context, condition, node.then_branch, node.else_branch, captured)

    def visit_Loop(self, node: Loop, context: Context) -> Results:
        loop = _inferred(node, context)
        extras = rows_of(loop, len(node.body.outputs) - 1 - len(node.initial))
        may_be_skipped = extras and not context.proves(loop.trips >= 1)
        if may_be_skipped and (known := shapes_without_trips(node)):
            pairs = zip(extras, known, strict=False)
            extras = [_perhaps_skipped(context, *pair, loop.trips) for pair in pairs]
        return [*loop.finals[1:], *[stacked_type(extra, 0, loop.trips) for extra in extras]]

    def visit_Call(self, node: Call, context: Context) -> Results:
        check_outputs(node, len(node.body.outputs))
        return context.call(node.body, argument_types(context, node.inputs))

    def visit_Custom(self, node: Custom, context: Context) -> Results:
        pairs = zip(node.results, node.declared, strict=False)
        declared = [_on_the_word_of_the_file(context, *pair) for pair in pairs]
        return [*declared, *[UNKNOWN] * (node.outputs - len(declared))]
