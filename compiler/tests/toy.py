"""A small dialect for testing the engines, which must not depend on any real one."""

from collections.abc import Sequence

import numpy as np

import loco
from loco import Graph, Op, TensorType, Value, kernels, op, shapes
from loco.inference import infer_if, infer_while

TOY = loco.Dialect("toy")


@op(TOY)
class Const(loco.Literal):
    pass


@op(TOY)
class Relu(Op):
    x: Value


@op(TOY)
class Add(Op):
    x: Value
    y: Value

    def compute(self, run):
        return kernels.add(run.reasoner, run[self.x], run[self.y])


@op(TOY)
class Less(Add):
    def compute(self, run):
        return kernels.less(run.reasoner, run[self.x], run[self.y])


@op(TOY)
class Size(Op):
    x: Value
    axis: int = 0

    def compute(self, run):
        return np.array(run.tensor(self.x).dims[self.axis])


@op(TOY)
class Concat(Op):
    parts: Sequence[Value]
    axis: int = 0


@op(TOY)
class Squeeze(Relu):
    pass


@op(TOY)
class Unique(Relu):
    pass


@op(TOY, results=2)
class Halves(loco.Node):
    x: Value
    bias: Value | None = None


@op(TOY)
class If(Op):
    flag: Value
    captured: Sequence[Value]
    then_branch: Graph
    else_branch: Graph


@op(TOY)
class While(loco.Node):
    initial: Sequence[Value]
    captured: Sequence[Value]
    condition: Graph
    body: Graph

    @property
    def result_count(self):
        return len(self.initial)


class ToyRule(loco.ShapeInferenceRule, dialect=TOY):
    def visit_Relu(self, node, context):
        return context.tensor(node.x)

    def visit_Add(self, node, context):
        dims = shapes.broadcast(context, context.dims(node.x), context.dims(node.y))
        return TensorType(context.dtype(node.x, node.y), dims)

    def visit_Less(self, node, context):
        return self.visit_Add(node, context).with_dtype(loco.bool_)

    def visit_Size(self, node, context):
        return TensorType(loco.int64, ())

    def visit_Concat(self, node, context):
        dims = shapes.concat(context, [context.dims(part) for part in node.parts], node.axis)
        return TensorType(context.dtype(*node.parts), dims)

    def visit_Squeeze(self, node, context):
        return context.tensor(node.x).with_dims(shapes.squeeze(context, context.dims(node.x), None))

    def visit_Unique(self, node, context):
        rows, *rest = context.dims(node.x)
        return context.tensor(node.x).with_dims([context.fresh(0, rows), *rest])

    def visit_Halves(self, node, context):
        rows, *rest = context.dims(node.x)
        return [
            context.tensor(node.x).with_dims([shapes.divide_evenly(context, rows, 2), *rest])
        ] * 2

    def visit_If(self, node, context):
        flag, *captured = map(context.type_with_items, node.operands)
        return infer_if(context, flag, node.then_branch, node.else_branch, captured)

    def visit_While(self, node, context):
        initial, captured = (
            [*map(context.type_with_items, v)] for v in (node.initial, node.captured)
        )
        return infer_while(context, node.condition, node.body, initial, captured)


def infer(graph, **options):
    return loco.apply(ToyRule(), **options).to(graph)


def dims(value):
    return [str(dim) for dim in loco.shape_get(value).dims]


def region(count, build):
    graph = Graph()
    outputs = build(graph, *[graph.add(loco.Pull()) for _ in range(count)])
    for output in outputs:
        graph.add(loco.Push(output))
    return graph
