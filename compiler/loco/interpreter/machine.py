"""Computes one node at a time: its shape rule on the real sizes, and then its kernel."""

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from loco.errors import Declined, LocoError, RuleError, ShapeError
from loco.inference import Context, ShapeInferenceRule, rule_for
from loco.inference.results import one_per_result
from loco.ir import Evaluation, Graph, Literal, Node, Value
from loco.types import UNKNOWN, Array, DType, Tensor, TensorType, Type

_MAX_REMEMBERED = 4096


class _DataContext(Context):
    """A rule's view of a run, in which every operand is a constant."""

    def __init__(self, types: dict[Value, Type], arrays: dict[Value, Array]) -> None:
        super().__init__(types, _no_regions, assume=False)
        self._arrays = arrays

    def constant(self, operand: Value) -> Array:
        self.is_reusable = False
        return self._arrays[operand]

    def type_with_items(self, operand: Value) -> Type:
        type_ = self.tensor(operand)
        if not type_.is_small:
            return type_
        return type_.with_items(Tensor(self.constant(operand)).type.items)


def _no_regions(region: Graph, arguments: Sequence[Type]) -> NoReturn:
    raise Declined("a region's types are not needed to run it")


class Machine:
    """Holds the arrays that are alive, each with its exact type.

    Rules run again on those types, so no result depends on a formula, and sizes that depend on
    data are checked like any other.
    """

    def __init__(self, rules: Sequence[ShapeInferenceRule]) -> None:
        self.arrays: dict[Value, Array] = {}
        self.types: dict[Value, Type] = {}
        self.context = _DataContext(self.types, self.arrays)
        self._rules = rules
        self._answers: dict[Hashable, Sequence[Type]] = {}

    def store(self, value: Value, array: Array, like: Type) -> None:
        """Give a value its array, and the dtype, domain and layout of `like`."""
        like = like if isinstance(like, TensorType) else UNKNOWN
        dtype = like.dtype or DType.of(array.dtype)
        array = self.arrays[value] = array.astype(dtype.numpy, copy=False)
        self.types[value] = TensorType(dtype, array.shape, domain=like.domain, layout=like.layout)

    def compute(self, node: Node) -> None:
        """Store the results of a node whose operands are stored. Its kernel may decline."""
        try:
            results = self.result_types(node)
            answer = node.compute(_Run(self, results))
            arrays = _one_array_per_result(node, answer, results)
            for value, array, type_ in zip(node.results, arrays, results, strict=True):
                self.store(value, array, type_)
        except ShapeError as error:
            if error.node is None:
                error.node, error.location = node, node.location
                error.operands = [(value, self.context.type(value)) for value in node.operands]
            raise
        except (LocoError, MemoryError):
            raise
        except Exception as error:
            raise RuleError(f"{place_of(node)} raised {type(error).__name__}: {error}") from error

    def call(self, region: Graph, arguments: Sequence[Array]) -> list[Array]:
        """Run a region."""
        raise Declined("regions are run only as part of a graph")

    def result_types(self, node: Node) -> Sequence[Type]:
        """What the node's rule makes of its stored operands."""
        if isinstance(node, Literal):
            return (node.tensor.type,)
        key: Hashable = (node.schema.signature(node), *map(self.types.__getitem__, node.operands))
        try:
            if key in self._answers:
                return self._answers[key]
        except TypeError:  # an attribute cannot be hashed
            return self._ask_rule(node)
        self.context.is_reusable = True
        results = self._ask_rule(node)
        if self.context.is_reusable:
            if len(self._answers) == _MAX_REMEMBERED:  # a growing loop makes every key new
                self._answers.clear()
            self._answers[key] = results
        return results

    def _ask_rule(self, node: Node) -> Sequence[Type]:
        context = self.context
        rule = rule_for(type(node), self._rules)
        if rule is None:
            return (UNKNOWN,) * len(node.results)
        context.minted, context.statements = [], []
        with context.facts.scope():
            try:
                answer = rule.visit(node, context)
            except Declined:
                answer = rule.declined(node, context)
            return [context.refine(type_) for type_ in one_per_result(node, answer)]


class _Run(Evaluation):
    def __init__(self, machine: Machine, results: Sequence[Type]) -> None:
        super().__init__(machine.context, results)
        self._machine = machine

    def __getitem__(self, operand: Value) -> Array:
        return self._machine.arrays[operand]

    def tensor(self, operand: Value) -> TensorType:
        return self._machine.context.tensor(operand)

    def call(self, region: Graph, arguments: Sequence[Array]) -> list[Array]:
        return self._machine.call(region, arguments)


def _one_array_per_result(node: Node, answer: Any, results: Sequence[Type]) -> list[Array]:
    arrays = [np.asarray(x) for x in (answer if isinstance(answer, list | tuple) else [answer])]
    if len(arrays) < len(results):
        raise RuleError(
            f"{place_of(node)}: its kernel gave {len(arrays)} of {len(results)} results"
        )
    for array, type_ in zip(arrays, results, strict=False):
        if isinstance(type_, TensorType) and type_.static_dims not in (None, array.shape):
            shape = list(array.shape)
            raise RuleError(f"{place_of(node)}: its rule gave {type_}, but its kernel gave {shape}")
    return arrays[: len(results)]


def place_of(node: Node) -> str:
    """The node, after its source location if it has one."""
    return f"{node.location}: {node}" if node.location else str(node)
