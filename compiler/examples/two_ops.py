from loco import Context, Dialect, Node, Op, Results, ShapeInferenceRule, Value, op, shapes

ROWS = Dialect("rows")


@op(ROWS)
class Repeat(Op):
    x: Value
    times: int


@op(ROWS, results=2)
class Halves(Node):
    x: Value


class RowRules(ShapeInferenceRule, dialect=ROWS):
    def visit_Repeat(self, node: Repeat, context: Context) -> Results:
        rows, *rest = context.dims(node.x)
        return context.tensor(node.x).with_dims([rows * node.times, *rest])

    def visit_Halves(self, node: Halves, context: Context) -> Results:
        rows, *rest = context.dims(node.x)
        half = shapes.divide_evenly(context, rows, 2)
        return [context.tensor(node.x).with_dims([half, *rest])] * 2
