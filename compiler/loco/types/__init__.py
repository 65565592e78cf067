"""dtypes, shapes, the types of values, and constant data."""

from loco.types.dtypes import DType
from loco.types.floats import FloatSize
from loco.types.lattice import join, meet, sequence_of, shared_dims
from loco.types.ranges import ShapeRange, dim_range
from loco.types.raw import from_raw
from loco.types.shape import Domain, Shape
from loco.types.sizes import byte_size, fit_shape, is_valid_shape, item_count
from loco.types.tensor import Array, Tensor
from loco.types.values import (
    UNKNOWN,
    Encoding,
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
    "Encoding",
    "FloatSize",
    "Item",
    "OpaqueType",
    "OptionalType",
    "SequenceType",
    "Shape",
    "ShapeRange",
    "Tensor",
    "TensorType",
    "Type",
    "byte_size",
    "dim_range",
    "expressions_in",
    "fit_shape",
    "from_raw",
    "is_valid_shape",
    "item_count",
    "join",
    "map_dims",
    "meet",
    "sequence_of",
    "shared_dims",
]
