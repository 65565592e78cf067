"""Control flow, calls of the model's own functions, and ops that loco does not know.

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
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxRule, readable
from loco.dialects.onnx.ops.containers import any_tensor, sequence_type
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
        bodies = [_function(b, region, self.captured) for region in self.regions]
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
        inlined = _function(b, self.body, self.captured)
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
        first_local = len(b.reasoner.minted)
        results = b.results_of(self)[len(self.initial) :]
        local = set(b.reasoner.minted[first_local:])
        stackings = []
        for result, inferred in zip(
            results, shapes_without_trips(self) or [None] * len(results), strict=False
        ):
            if result.dtype is None:
                raise Declined("the dtype of a scan output is unknown")
            dims = result.known_dims and result.known_dims[1:]
            is_at_hand = all(local.isdisjoint(symbols_of(dim)) for dim in dims or ())
            sizes = None if dims is None else [d if isinstance(d, int) else None for d in dims]
            skipped = [size or 0 for size in inferred or sizes or ()]
            row = TensorType(result.dtype, dims if is_at_hand else None)
            stackings.append(regions.Stacking(row, sizes, skipped))
        return stackings


@op(ONNX)
class Scan(OnnxNode):
    """In opset 8 the first input holds optional lengths, and every other has a batch axis."""

    inputs: Sequence[Value | None]
    captured: Sequence[Value]
    body: Graph
    num_scan_inputs: int
    scan_input_axes: Ints | None = None
    scan_output_axes: Ints | None = None
    opset: int = 9
    directions: Ints | None = None
    scan_input_directions: Ints | None = None
    scan_output_directions: Ints | None = None

    def expand(self, b: Builder) -> Expanded:
        body = _function(b, self.body, self.captured)
        tensors = [b[x] for x in self.inputs[self.opset < 9 :] if x is not None]
        if self.opset >= 9:
            return self._scanned(b, body, tensors)
        count = len(tensors) - self.num_scan_inputs

        def one_batch(_: None, rows: tuple[Var | None, list[Var]]) -> tuple[None, list[Var]]:
            length, values = rows
            if length is None:
                return None, self._scanned(b, body, values)
            results = self._scanned(
                b, body, [*values[:count], *[x[:length] for x in values[count:]]]
            )
            return None, [
                *results[:count],
                *[_filled_to(b, y, values[count].shape[0]) for y in results[count:]],
            ]

        results: list[Var] = b.scan(one_batch, None, (b[self.inputs[0]], tensors))[1]
        return results

    def _scanned(self, b: Builder, body: regions.Body, tensors: Sequence[Var]) -> list[Var]:
        count = len(tensors) - self.num_scan_inputs
        if not 0 <= count < len(tensors):
            raise ShapeError(f"{self.num_scan_inputs} scan inputs do not fit the inputs")
        ways = _ways(
            self.scan_input_axes,
            self.scan_input_directions or self.directions,
            self.num_scan_inputs,
        )
        xs = []
        for x, (axis, is_reversed) in zip(tensors[count:], ways, strict=True):
            x = b.flip(x, axis=axis) if is_reversed else x
            xs.append(b.moveaxis(x, axis, 0) if axis else x)

        def step(state: list[Var], rows: list[Var]) -> tuple[list[Var], list[Var]]:
            results = body([*state, *rows])
            return results[:count], results[count:]

        finals, ys = b.scan(step, list(tensors[:count]), xs)
        ways = _ways(self.scan_output_axes, self.scan_output_directions, len(ys))
        for y, (axis, is_reversed) in zip(ys, ways, strict=True):
            y = b.flip(y, axis=0) if is_reversed else y
            finals.append(b.moveaxis(y, 0, axis) if axis else y)
        return list(finals)


@op(ONNX)
class SequenceMap(OnnxNode):
    sequence: Value
    additional: Sequence[Value]
    captured: Sequence[Value]
    body: Graph

    def expand(self, b: Builder) -> Expanded:
        body, count = _function(b, self.body, self.captured), len(b.unpack(b[self.sequence]))
        columns = [
            b.unpack(x) if isinstance(x.type, SequenceType) else [x] * count
            for x in map(b.__getitem__, (self.sequence, *self.additional))
        ]
        if any(len(column) != count for column in columns):
            raise ShapeError("the lengths of the sequences differ")
        rows = list(map(body, zip(*columns, strict=True)))
        return list(map(b.pack, zip(*rows, strict=True)))


@op(ONNX)
class Call(OnnxNode):
    """A call of a function of the model. `body` has an input for each that is not left out."""

    inputs: Sequence[Value | None]
    op_type: str
    domain: str
    overload: str
    body: Graph

    def expand(self, b: Builder) -> Expanded:
        return _function(b, self.body, ())([b[x] for x in self.inputs if x is not None])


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


def _needs_its_names(region: Graph) -> bool:
    """The subgraphs of an unknown op refer to outer values by the names that those have."""
    return any(isinstance(node, Custom) and node.captured for node in walk(region))


def _function(b: Builder, region: Graph, captured: Sequence[Value]) -> regions.Body:
    if _needs_its_names(region):
        raise Declined("an op without a class reads values by their names")
    return regions.as_function(b, region, [b[x] for x in captured])


def _ways(axes: Ints | None, directions: Ints | None, count: int) -> list[tuple[int, int]]:
    """For each of Scan's inputs or outputs, its axis and whether it runs backwards."""
    each = (
        shapes.per_axis(axes or 0, count, "the scan axes"),
        shapes.per_axis(directions or 0, count, "the scan directions"),
    )
    return list(zip(*each, strict=True))


def _filled_to(b: Builder, rows: Var, count: Dim) -> Var:
    return b.pad(rows, [(0, count - rows.shape[0]), *[(0, 0)] * (rows.ndim - 1)])


def _types(context: Context, operands: Sequence[Value | None]) -> list[Type]:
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


def _extras(loop: LoopResult, count: int) -> list[TensorType]:
    """The type on one trip of each value that leaves a loop once per trip."""
    extras = []
    for extra in loop.extras or [UNKNOWN] * count:
        if not isinstance(extra, TensorType):
            raise ShapeError(f"a scan output must be a tensor, not {extra}")
        extras.append(extra.plain)
    return extras


def _stacked(extra: TensorType, axis: int, trips: Dim) -> TensorType:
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
        extras = _extras(loop, len(node.body.outputs) - 1 - count)
        may_be_skipped = extras and not context.proves(loop.trips >= 1)
        if may_be_skipped and (known := shapes_without_trips(node)):
            pairs = zip(extras, known, strict=False)
            extras = [_perhaps_skipped(context, *pair, loop.trips) for pair in pairs]
        return [*loop.finals[1:], *[_stacked(extra, 0, loop.trips) for extra in extras]]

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
        extras = _extras(loop, len(node.body.outputs) - count)
        axes = shapes.per_axis(node.scan_output_axes or 0, len(extras), "scan_output_axes")
        results = [*loop.finals, *map(_stacked, extras, axes, [loop.trips] * len(axes))]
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
        pairs = zip(node.results, node.declared, strict=False)
        declared = [_on_the_word_of_the_file(context, *pair) for pair in pairs]
        return [*declared, *[UNKNOWN] * (node.outputs - len(declared))]
