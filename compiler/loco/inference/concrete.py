"""Inference on the real sizes of one run, for the interpreter."""

from collections.abc import Hashable, Sequence
from typing import Any

from loco.inference.context import Context
from loco.inference.engine import Engine
from loco.inference.expansion import Expansion
from loco.inference.rule import PROVIDED, ShapeInferenceRule
from loco.inference.workspace import Workspace
from loco.ir import Graph, Literal, Node, Pull, Value
from loco.types import UNKNOWN, Array, Tensor, TensorType, Type

_MAX_REMEMBERED = 4096


class _WithData(Workspace):
    """A rule's view of a run, in which every operand is a constant."""

    arrays: dict[Value, Array]

    def constant(self, operand: Value) -> Array | None:
        if self.original(operand) not in self.arrays:
            return super().constant(operand)
        self.is_reusable = False
        return self.arrays[self.original(operand)]

    def producer(self, value: Value) -> Node:
        """Whatever made an operand is gone by now, and has no bearing on its data."""
        return Pull() if self.original(value) in self.arrays else super().producer(value)

    def type_with_items(self, operand: Value) -> Type:
        type_ = super().type_with_items(operand)
        if not (isinstance(type_, TensorType) and type_.is_small and operand in self.arrays):
            return type_
        return type_.with_items(Tensor(self.constant(operand)).type.items)

    def type(self, operand: Value) -> Type:
        return self.types[operand] if operand in self.arrays else super().type(operand)

    def _tensor(self, operand: Value) -> TensorType:
        type_ = self.types[operand]  # without elements, so that the answer can be reused
        return type_ if isinstance(type_, TensorType) else super()._tensor(operand)


class ConcreteInference:
    """Gives a node's result types and expansion, from the arrays of its operands.

    Attributes:
        arrays, types: Of the values that are alive. The caller keeps them up to date.
    """

    def __init__(self, rules: Sequence[ShapeInferenceRule]) -> None:
        self._engine = Engine([*rules, PROVIDED], assume=False, workspace=_WithData)
        assert isinstance(self._engine.context, _WithData)
        self._workspace = self._engine.context
        self.context: Context = self._workspace
        self.arrays = self._workspace.arrays = {}
        self.types = self._engine.types
        self._answers: dict[Hashable, Any] = {}

    def has_rule(self, node: Node) -> bool:
        """Whether a rule is written for the node."""
        return self._engine.rule_for(node) is not None

    def results(self, node: Node) -> Sequence[Type]:
        """What the node's written rule, or else its expansion, makes of its operands."""
        if isinstance(node, Literal):
            return (node.tensor.type,)
        if not self.has_rule(node) and not node.schema.has_expansion:
            return (UNKNOWN,) * len(node.results)
        engine = self._engine
        answer: Sequence[Type] = self._remembered(
            engine.by_written_rule if self.has_rule(node) else engine.infer, node
        )
        return answer

    def expansion(self, node: Node) -> tuple[list[Pull], Expansion]:
        """A stand-in for each operand, and what computes the node from them. It may decline."""
        answer: tuple[list[Pull], Expansion] = self._remembered(self._expand, node)
        return answer

    def _expand(self, node: Node) -> tuple[list[Pull], Expansion]:
        workspace, stand_ins = self._workspace, {operand: Pull() for operand in node.operands}
        for operand, pull in stand_ins.items():
            self.types[pull], workspace.aliases[pull] = workspace.type_with_items(operand), operand
            Graph().load(pull)
        try:
            return [stand_ins[x] for x in node.operands], self._engine.expand(node, stand_ins)
        finally:
            for pull in stand_ins.values():
                del self.types[pull], workspace.aliases[pull]

    def _remembered(self, ask: Any, node: Node) -> Any:
        workspace = self._workspace
        key: Hashable = ask, self._engine.key(node)
        try:
            if key in self._answers:
                return self._answers[key]
        except TypeError:  # an attribute cannot be hashed
            key = None
        workspace.minted, workspace.statements = [], []
        workspace.is_reusable = len(set(node.operands)) == len(node.operands)
        with workspace.facts.scope():
            answer = ask(node)
        if workspace.is_reusable and key is not None and not node.regions:
            if len(self._answers) == _MAX_REMEMBERED:  # a growing loop makes every key new
                self._answers.clear()
            self._answers[key] = answer
        return answer
