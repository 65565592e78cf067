"""What a node's kernel is given."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING

from loco.errors import Declined
from loco.kernels import concrete
from loco.symbolic import Reasoner
from loco.types import Array, DType, TensorType, Type

if TYPE_CHECKING:
    from loco.ir.graph import Graph
    from loco.ir.node import Value


class Evaluation(abc.ABC):
    """One run of `Node.compute`: during inference, constant folding or interpretation.

    The node's shape rule has already passed. Whatever is not available raises `Declined`.

    Attributes:
        reasoner: For the functions of `loco.kernels`.
        results: The inferred type of each result.
    """

    def __init__(self, reasoner: Reasoner, results: Sequence[Type]) -> None:
        self.reasoner = reasoner
        self.results = results

    @abc.abstractmethod
    def __getitem__(self, operand: Value) -> Array:
        """The operand's elements. During inference they may be symbolic. Do not write to them."""

    @abc.abstractmethod
    def tensor(self, operand: Value) -> TensorType:
        """The operand's type, for kernels that do not need its elements."""

    def call(self, region: Graph, arguments: Sequence[Array]) -> list[Array]:
        """Run one of the node's regions."""
        raise Declined("regions are run only by the interpreter")

    def ints(self, operand: Value) -> list[int]:
        """The operand's elements, flat, if all are numbers."""
        values: list[int] = concrete(self[operand]).ravel().tolist()
        return values

    def shape(self, result: int = 0) -> tuple[int, ...]:
        """The shape of a result."""
        type_ = self.results[result]
        dims = type_.static_dims if isinstance(type_, TensorType) else None
        if dims is None:
            raise Declined("the result's shape is not constant")
        return dims

    def dtype(self, result: int = 0) -> DType:
        """The dtype of a result."""
        type_ = self.results[result]
        if not isinstance(type_, TensorType) or type_.dtype is None:
            raise Declined("the result's dtype is not known")
        return type_.dtype
