"""Ops that run subgraphs. A subgraph reads nothing but its inputs."""

from collections.abc import Sequence

import loco
from loco import Builder, Context, Expanded, Graph, Results, Value, Var, op
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode, scalar
from loco.inference import infer_if, infer_while
from loco.ir.interfaces import BranchOp


@op(TFLITE)
class If(TFLiteNode, BranchOp):
    condition: Value
    arguments: Sequence[Value]
    then_subgraph: Graph
    else_subgraph: Graph

    @property
    def result_count(self) -> int:
        return len(self.then_subgraph.outputs)

    def expand(self, b: Builder) -> Expanded:
        arguments = [b[value] for value in self.arguments]
        return b.cond(
            scalar(b, self.condition),
            lambda: b.inline(self.then_subgraph, arguments),
            lambda: b.inline(self.else_subgraph, arguments),
        )


@op(TFLITE)
class While(TFLiteNode):
    initial: Sequence[Value]
    cond_subgraph: Graph
    body_subgraph: Graph

    @property
    def result_count(self) -> int:
        return len(self.initial)

    def expand(self, b: Builder) -> Expanded:
        final: list[Var] = b.while_loop(
            lambda state: b.reshape(b.inline(self.cond_subgraph, state)[0], ()),
            lambda state: b.inline(self.body_subgraph, state),
            [b[value] for value in self.initial],
        )
        return final


@op(TFLITE)
class StablehloComposite(TFLiteNode):
    """A named operation, such as `odml.group_norm`, that its decomposition defines."""

    arguments: Sequence[Value]
    decomposition_subgraph: Graph
    composite_name: str = ""
    composite_attributes: bytes = b""
    version: int = 0

    @property
    def result_count(self) -> int:
        return len(self.decomposition_subgraph.outputs)

    def expand(self, b: Builder) -> Expanded:
        return b.inline(self.decomposition_subgraph, [b[value] for value in self.arguments])


@op(TFLITE, results=0)
class CallOnce(TFLiteNode):
    """Runs a subgraph before the first run only, to fill variables and tables."""

    has_effects = True
    init_subgraph: Graph


class ControlRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_If(self, node: If, context: Context) -> Results:
        condition, *arguments = map(context.type_with_items, node.operands)
        return infer_if(context, condition, node.then_subgraph, node.else_subgraph, arguments)

    def visit_While(self, node: While, context: Context) -> Results:
        initial = [*map(context.type_with_items, node.initial)]
        return infer_while(context, node.cond_subgraph, node.body_subgraph, initial)

    def visit_StablehloComposite(self, node: StablehloComposite, context: Context) -> Results:
        arguments = [*map(context.type_with_items, node.arguments)]
        return context.call(node.decomposition_subgraph, arguments)

    def visit_CallOnce(self, node: CallOnce, context: Context) -> Results:
        return context.call(node.init_subgraph, [])
