"""Branches and loops."""

from collections.abc import Sequence

from loco import kernels
from loco.dialects.canonical.base import CANONICAL, FamilyRule
from loco.errors import ShapeError
from loco.inference import Context, Results, infer_if, infer_while
from loco.ir import Evaluation, Graph, Node, Value, op
from loco.types import Array


@op(CANONICAL)
class If(Node):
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


def _check_inputs(node: Node, count: int) -> None:
    """Inference alone would take a miscounted branch for one that no valid run enters."""
    for name, region in zip(node.schema.region_names, node.regions, strict=True):
        if len(region.inputs) != count:
            raise ShapeError(f"{name} has {len(region.inputs)} inputs for {count} values")
