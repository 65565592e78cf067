"""Ops that run subgraphs. A subgraph reads nothing but its inputs."""

from collections.abc import Sequence

import loco
from loco import Context, Graph, Results, Value, op
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode
from loco.inference import infer_if, infer_while


@op(TFLITE)
class If(TFLiteNode):
    condition: Value
    arguments: Sequence[Value]
    then_subgraph: Graph
    else_subgraph: Graph

    @property
    def result_count(self) -> int:
        return len(self.then_subgraph.outputs)


@op(TFLITE)
class While(TFLiteNode):
    initial: Sequence[Value]
    cond_subgraph: Graph
    body_subgraph: Graph

    @property
    def result_count(self) -> int:
        return len(self.initial)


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
