"""dtypes, shapes, the types of values, and constant data."""

from loco.types.dtypes import DType
from loco.types.floats import FloatSize
from loco.types.lattice import join, meet, sequence_of, shared_dims
from loco.types.shape import Domain, Shape
from loco.types.tensor import Array, Tensor
from loco.types.values import (
    UNKNOWN,
    Item,
    OpaqueType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    expressions_in,
    map_dims,
)

__all__ = [
    "UNKNOWN",
    "Array",
    "DType",
    "Domain",
    "FloatSize",
    "Item",
    "OpaqueType",
    "OptionalType",
    "SequenceType",
    "Shape",
    "Tensor",
    "TensorType",
    "Type",
    "expressions_in",
    "join",
    "map_dims",
    "meet",
    "sequence_of",
    "shared_dims",
]
