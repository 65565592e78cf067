"""Makes typed canonical nodes from array code."""

from loco.dialects.canonical.builder.builder import Builder, Expanded
from loco.dialects.canonical.builder.var import Operand, Size, Var

__all__ = ["Builder", "Expanded", "Operand", "Size", "Var"]
