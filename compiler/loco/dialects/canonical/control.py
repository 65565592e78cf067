"""Branches and loops."""

from collections.abc import Sequence

import numpy as np

from loco import kernels
from loco.dialects.canonical.base import CANONICAL, FamilyRule
from loco.errors import ShapeError
from loco.inference import Context, Results, Trip, infer_if, infer_loop, infer_while
from loco.ir import Evaluation, Graph, Node, Value, op
from loco.ir.interfaces import BranchOp
from loco.symbolic import Dim
from loco.types import Array, TensorType, Type


@op(CANONICAL)
class If(BranchOp):
    """Runs one of two regions on `arguments`, as the one bool in `condition` says."""

    condition: Value
    arguments: Sequence[Value]
    then_branch: Graph
    else_branch: Graph

    @property
    def result_count(self) -> int:
        return len(self.then_branch.outputs)

    def compute(self, run: Evaluation) -> Sequence[Array]:
        flag = kernels.concrete(run[self.condition])
        branch = self.then_branch if _truth([flag]) else self.else_branch
        return run.call(branch, [run[value] for value in self.arguments])


@op(CANONICAL)
class While(Node):
    """`while condition(*carried, *captured): carried = body(*carried, *captured)`.

    The carried values start as `initial`, may change shape, and are the results.
    """

    initial: Sequence[Value]
    captured: Sequence[Value]
    condition: Graph
    body: Graph

    @property
    def result_count(self) -> int:
        return len(self.initial)

    def compute(self, run: Evaluation) -> Sequence[Array]:
        carried = [run[value] for value in self.initial]
        captured = [run[value] for value in self.captured]
        while _truth(run.call(self.condition, [*carried, *captured])):
            carried = run.call(self.body, [*carried, *captured])
        return carried


@op(CANONICAL)
class Scan(Node):
    """`*carried, *ys = body(*carried, *xs, *captured)` for the `xs` along the `inputs`' first axis.

    The results are the last carried values, which may change shape, and then each `y`, stacked.
    """

    initial: Sequence[Value]
    inputs: Sequence[Value]
    captured: Sequence[Value]
    body: Graph

    @property
    def result_count(self) -> int:
        return len(self.body.outputs)

    @staticmethod
    def row_of(type_: TensorType) -> TensorType:
        """The type of one slice of an input."""
        if type_.known_dims == ():
            raise ShapeError("a scalar has no axis to scan")
        return type_.with_dims(type_.known_dims and type_.known_dims[1:])

    def compute(self, run: Evaluation) -> Sequence[Array]:
        carried, inputs, captured = (
            [run[value] for value in group] for group in (self.initial, self.inputs, self.captured)
        )
        count, outputs = len(carried), []
        if len({len(x) for x in inputs}) > 1:
            raise ShapeError(f"the inputs' lengths differ: {[len(x) for x in inputs]}")
        if not len(inputs[0]):  # only a trip shows the shapes of the results
            blanks = [np.zeros(x.shape[1:], x.dtype) for x in inputs]
            ys = (
                run.call(self.body, [*carried, *blanks, *captured])[count:]
                if self.result_count > count
                else []
            )
            return [*carried, *[y[None][:0] for y in ys]]
        for index in range(len(inputs[0])):
            values = run.call(self.body, [*carried, *[x[index, ...] for x in inputs], *captured])
            carried = values[:count]
            outputs.append(values[count:])
        columns = list(zip(*outputs, strict=True))
        if any(len({y.shape for y in column}) > 1 for column in columns):
            raise ShapeError("what is stacked must have one shape on every trip")
        return [*carried, *map(np.stack, columns)]


def _truth(arrays: Sequence[Array]) -> bool:
    [flag] = arrays
    if flag.size != 1:
        raise ShapeError(f"a condition must have one element, not {flag.size}")
    return bool(flag.item())


class ControlRules(FamilyRule):
    def visit_If(self, node: If, context: Context) -> Results:
        _check_inputs(node, len(node.arguments))
        if len(node.then_branch.outputs) != len(node.results):
            raise ShapeError(f"the branches no longer have {len(node.results)} outputs")
        condition, *arguments = map(context.type_with_items, node.operands)
        return infer_if(context, condition, node.then_branch, node.else_branch, arguments)

    def visit_While(self, node: While, context: Context) -> Results:
        _check_inputs(node, len(node.operands))
        initial = [context.type_with_items(value) for value in node.initial]
        captured = [context.type_with_items(value) for value in node.captured]
        return infer_while(context, node.condition, node.body, initial, captured)

    def visit_Scan(self, node: Scan, context: Context) -> Results:
        _check_inputs(node, len(node.operands))
        count, inputs = len(node.initial), [context.tensor(value) for value in node.inputs]
        if not inputs or len(node.body.outputs) != len(node.results) or len(node.results) < count:
            raise ShapeError("it needs an input, and a body that gives each carried value")
        rest = [*map(Scan.row_of, inputs), *map(context.type_with_items, node.captured)]
        length, *others = [x.dims[0] for x in inputs if x.known_dims] or [context.fresh()]
        for other in others:
            length = context.unify(length, other, "the inputs' lengths")

        def trip(_: Dim, carried: Sequence[Type]) -> Trip:
            values = context.call(node.body, [*carried, *rest])
            return Trip(values[:count], values[count:])

        initial = [context.type_with_items(value) for value in node.initial]
        loop = infer_loop(context, initial, trip, limit=length)
        extras = loop.extras
        if extras is None:
            with context.supposing():
                extras = trip(0, initial).extras
        return [*loop.finals, *[_stacked(y, length) for y in extras]]


def _stacked(each: Type, count: Dim) -> Type:
    if not isinstance(each, TensorType):
        raise ShapeError(f"only tensors can be stacked, not {each}")
    return each.with_dims(None if each.known_dims is None else (count, *each.dims))


def _check_inputs(node: Node, count: int) -> None:
    """Inference alone would take a miscounted branch for one that no valid run enters."""
    for name, region in zip(node.schema.region_names, node.regions, strict=True):
        if len(region.inputs) != count:
            raise ShapeError(f"{name} has {len(region.inputs)} inputs for {count} values")
