"""Computes one node at a time: its shape rule on the real sizes, and then its kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loco.errors import Declined, LocoError, RuleError, ShapeError
from loco.inference import ShapeInferenceRule
from loco.inference.concrete import ConcreteInference
from loco.interpreter.plan import Step, steps_for
from loco.ir import Evaluation, Graph, Node, Pull, Value
from loco.types import UNKNOWN, Array, DType, TensorType, Type


class Machine:
    """Holds the arrays that are alive, each with its exact type.

    Rules run again on those types, so no result depends on a formula, and sizes that depend on
    data are checked like any other.
    """

    def __init__(self, rules: Sequence[ShapeInferenceRule]) -> None:
        self._inference = inference = ConcreteInference(rules)
        self.arrays: dict[Value, Array] = inference.arrays
        self.types, self.context = inference.types, inference.context

    def store(self, value: Value, array: Array, like: Type) -> None:
        """Give a value its array, and the dtype, domain and layout of `like`."""
        like = like if isinstance(like, TensorType) else UNKNOWN
        dtype = like.dtype or DType.of(array.dtype)
        array = self.arrays[value] = array.astype(dtype.numpy, copy=False)
        self.types[value] = TensorType(dtype, array.shape, domain=like.domain, layout=like.layout)

    def compute(self, node: Node) -> None:
        """Store the results of a node whose operands are stored. Its kernel may decline."""
        try:
            schema = node.schema
            try:
                if schema.has_kernel or not schema.has_expansion:
                    return self._by_kernel(node)
            except Declined:
                if not schema.has_expansion:
                    raise
            self._by_expansion(node)
        except ShapeError as error:
            if error.node is None:
                error.node, error.location = node, node.location
                error.operands = [(value, self.context.type(value)) for value in node.operands]
            raise
        except (LocoError, MemoryError):
            raise
        except Exception as error:
            raise RuleError(f"{place_of(node)} raised {type(error).__name__}: {error}") from error

    def perform(self, steps: Sequence[Step], wanted: Sequence[Value]) -> list[Array]:
        """Run the steps of a graph whose inputs are stored."""
        arrays = self.arrays
        for node, expired in steps:
            if not isinstance(node, Pull):
                self.compute(node)
            for value in expired:
                del arrays[value]
        results = [arrays[value] for value in wanted]
        for value in wanted:
            arrays.pop(value, None)
        return results

    def call(self, region: Graph, arguments: Sequence[Array]) -> list[Array]:
        """Run a region."""
        for pull, array in zip(region.inputs, arguments, strict=True):
            self.store(pull, array, self.labels_of(pull))
        return self.perform(self.schedule(region), region.outputs)

    def schedule(self, region: Graph) -> list[Step]:
        """The steps that compute a region's outputs."""
        return steps_for(region, region.outputs)

    def labels_of(self, value: Value) -> Type:
        """What arrays cannot tell of a value that enters or leaves a region."""
        return UNKNOWN

    def _by_kernel(self, node: Node) -> None:
        if node.schema.region_names:
            results: Sequence[Type] = list(map(self.labels_of, node.results))
        else:
            results = self._inference.results(node)
        if not node.schema.has_kernel and not all(isinstance(x, TensorType) for x in results):
            raise Declined("only tensors can be held; `lower` removes sequences of known length")
        arrays = _one_array_per_result(node, node.compute(_Run(self, results)), results)
        for value, array, type_ in zip(node.results, arrays, results, strict=True):
            self.store(value, array, type_)

    def _by_expansion(self, node: Node) -> None:
        if self._inference.has_rule(node) and not node.schema.region_names:
            self._inference.results(node)  # it may require more
        stand_ins, expansion = self._inference.expansion(node)
        for pull, operand in zip(stand_ins, node.operands, strict=True):
            self.store(pull, self.arrays[operand], self.types[operand])
        given = {old: new for old, new in zip(node.results, expansion.results, strict=True) if new}
        if missing := [
            x for x in node.results if x not in given and node.graph and node.graph.users(x)
        ]:
            raise Declined(f"its expansion does not give result {missing[0].index}")
        wanted = list(given.values())
        try:
            arrays = self.perform(steps_for(expansion.graph, wanted), wanted)
        except ShapeError as error:
            error.node = None  # the fault is this node's
            raise
        for pull in stand_ins:
            self.arrays.pop(pull, None)
        self.arrays.update(dict.fromkeys(node.results, np.empty(0)))
        for old, array in zip(given, arrays, strict=True):
            self.store(old, array, expansion.types[old.index])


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
