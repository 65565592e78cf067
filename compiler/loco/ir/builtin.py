"""The nodes that every graph has, whatever its dialects."""

from collections.abc import Sequence

from loco.errors import GraphError
from loco.ir.dialect import Dialect
from loco.ir.evaluation import Evaluation
from loco.ir.node import Op, Value
from loco.ir.schema import op
from loco.symbolic import Dim, DimLike, DimNamer
from loco.types import UNKNOWN, Array, DType, Tensor, TensorType, Type

BUILTIN = Dialect("builtin")


@op(BUILTIN)
class Pull(Op):
    """An input of the graph. In a region, the type that the owner passes in takes precedence."""

    type: Type = UNKNOWN

    @property
    def dtype(self) -> DType | None:
        """The declared dtype. Assigning it is an edit."""
        return self._tensor.dtype

    @dtype.setter
    def dtype(self, dtype: DType | None) -> None:
        self.type = self._tensor.with_dtype(dtype and DType.of(dtype))

    @property
    def shape(self) -> Sequence[DimLike] | None:
        """The declared dims, or None for any rank. Assigning them is an edit."""
        return self._tensor.known_dims

    @shape.setter
    def shape(self, shape: Sequence[DimLike] | None) -> None:
        namer = DimNamer() if self.graph is None else self.graph.dim_namer
        dims: Sequence[Dim] | None = None if shape is None else namer.dims(self.name or "x", shape)
        self.type = self._tensor.resized(dims)

    @property
    def _tensor(self) -> TensorType:
        if not isinstance(self.type, TensorType):
            raise GraphError(f"{self} is {self.type}, not a tensor")
        return self.type


@op(BUILTIN)
class Push(Op):
    """An output of the graph. Inference requires the value to have `type`."""

    value: Value
    type: Type = UNKNOWN

    def compute(self, run: Evaluation) -> Array:
        return run[self.value]


@op(BUILTIN, family=True)
class Literal(Op):
    """The base of every dialect's constant. Inference needs no rule for it."""

    tensor: Tensor

    def compute(self, run: Evaluation) -> Array:
        return self.tensor.array
