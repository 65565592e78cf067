"""Nodes of which only the archive can tell: weights, and ops that have no meaning here."""

from collections.abc import Sequence

import attrs

import loco
from loco import DType, Node, Value, op
from loco.dialects.torch.base import TORCH


@op(TORCH)
class Weight(loco.Literal):
    """A parameter, a buffer or a constant. `path` is its name in the module."""

    path: str = attrs.field(default="", eq=False)


@attrs.frozen
class StoredType:
    """What the archive says of a result. A dim is a formula in the inputs' dims, or None."""

    dtype: DType | None
    dims: tuple[str | None, ...] | None = None


@op(TORCH)
class Opaque(Node):
    """An op that has no class. Its results keep their stored types.

    Attributes:
        arguments: Those that are not values, as JSON.
    """

    is_opaque = True
    has_effects = True  # nothing says that it has none
    inputs: Sequence[Value]
    op_type: str
    stored: tuple[StoredType, ...] = ()
    arguments: str = ""

    @property
    def result_count(self) -> int:
        return len(self.stored)
