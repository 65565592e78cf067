"""Ops that run a subgraph on each slice of some tensors, or on each tensor of a sequence."""

from collections.abc import Sequence

from loco import (
    UNKNOWN,
    Context,
    Dim,
    Graph,
    Results,
    ShapeError,
    TensorType,
    Type,
    Value,
    op,
    shapes,
)
from loco.dialects.canonical.builder import Builder, Expanded, Var
from loco.dialects.onnx.ops import regions
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxRule
from loco.dialects.onnx.ops.containers import any_tensor, sequence_type
from loco.dialects.onnx.ops.control import (
    argument_types,
    body_of,
    check_outputs,
    rows_of,
    stacked_type,
)
from loco.inference import Trip, infer_loop
from loco.symbolic import symbols_of
from loco.types import SequenceType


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
        body = body_of(b, self.body, self.captured)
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
        body, count = body_of(b, self.body, self.captured), len(b.unpack(b[self.sequence]))
        columns = [
            b.unpack(x) if isinstance(x.type, SequenceType) else [x] * count
            for x in map(b.__getitem__, (self.sequence, *self.additional))
        ]
        if any(len(column) != count for column in columns):
            raise ShapeError("the lengths of the sequences differ")
        rows = list(map(body, zip(*columns, strict=True)))
        return list(map(b.pack, zip(*rows, strict=True)))


def _ways(axes: Ints | None, directions: Ints | None, count: int) -> list[tuple[int, int]]:
    """For each of Scan's inputs or outputs, its axis and whether it runs backwards."""
    each = (
        shapes.per_axis(axes or 0, count, "the scan axes"),
        shapes.per_axis(directions or 0, count, "the scan directions"),
    )
    return list(zip(*each, strict=True))


def _filled_to(b: Builder, rows: Var, count: Dim) -> Var:
    return b.pad(rows, [(0, count - rows.shape[0]), *[(0, 0)] * (rows.ndim - 1)])


def _without_axis(tensor: TensorType, axis: int) -> TensorType:
    dims = tensor.known_dims
    return tensor.with_dims(None if dims is None else shapes.reduce(dims, [axis], keep_dims=False))


def _common_dim(context: Context, tensors: Sequence[TensorType], axes: Ints, what: str) -> Dim:
    ranked = [(t, axis) for t, axis in zip(tensors, axes, strict=True) if t.known_dims is not None]
    sizes = [t.dims[shapes.normalize_axis(axis, t.rank)] for t, axis in ranked] or [context.fresh()]
    for size in sizes[1:]:
        context.unify(sizes[0], size, what)
    return context.simplify(sizes[0])


class ScanRules(OnnxRule):
    def visit_Scan(self, node: Scan, context: Context) -> Results:
        check_outputs(node, len(node.body.outputs))
        is_batched = node.opset < 9
        tensors = [context.tensor(x) for x in node.inputs[is_batched:] if x is not None]
        count, captured = (
            len(tensors) - node.num_scan_inputs,
            argument_types(context, node.captured),
        )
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
        extras = rows_of(loop, len(node.body.outputs) - count)
        axes = shapes.per_axis(node.scan_output_axes or 0, len(extras), "scan_output_axes")
        results = [*loop.finals, *map(stacked_type, extras, axes, [loop.trips] * len(axes))]
        if not is_batched:
            return results
        return [
            r.with_dims((batch, *r.dims))
            if isinstance(r, TensorType) and r.known_dims is not None
            else r
            for r in results
        ]

    def visit_SequenceMap(self, node: SequenceMap, context: Context) -> Results:
        check_outputs(node, len(node.body.outputs))
        length, first_local = sequence_type(context, node.sequence).length, len(context.minted)
        with context.supposing():
            arguments = [
                any_tensor(context, type_) if isinstance(type_, SequenceType) else type_
                for type_ in argument_types(context, [node.sequence, *node.additional])
            ]
            outputs = context.call(node.body, [*arguments, *argument_types(context, node.captured)])
        local = set(context.minted[first_local:])
        results = []
        for output in outputs:
            tensor = output if isinstance(output, TensorType) else UNKNOWN
            known = tensor.known_dims
            dims = tuple(d if local.isdisjoint(symbols_of(d)) else None for d in known or ())
            results.append(SequenceType(tensor.dtype, None if known is None else dims, length))
        return results
