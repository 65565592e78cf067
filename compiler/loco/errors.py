"""The errors that bad input causes."""

from collections.abc import Sequence
from typing import Any


class LocoError(Exception):
    """The base of every error that bad input causes."""


class GraphError(LocoError):
    """A node or an edit that the graph refuses. The graph is left as it was."""


class FormatError(LocoError):
    """A file, formula or option that cannot be read."""


class LimitError(LocoError):
    """Input past one of the limits that the manual states."""


class RuleError(LocoError):
    """A shape rule or kernel that crashed, broke its protocol or never settled."""


class Declined(LocoError):  # noqa: N818 - inside a rule or kernel this is an answer, not a fault
    """Something that was asked for is not known. Rules and kernels may let it propagate."""


class ShapeError(LocoError):
    """An inconsistent graph.

    A rule raises it with a reason, and inference fills in the other fields.

    Attributes:
        reason: What is wrong, without context.
        clash: The two dims that should have agreed, if that is the fault.
        node: The node at fault.
        location: Where that node was made.
        operands: Each operand of the node, with its type.
        origins: Where each dim of `clash` came from.
        notes: Further lines, such as the earlier conditions that this one contradicts.
    """

    def __init__(self, reason: str, *, clash: tuple[Any, Any] | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.clash = clash
        # These are typed loosely because this module sits above the IR.
        self.node: Any = None
        self.location: Any = None
        self.operands: Sequence[tuple[Any, Any]] = ()
        self.origins: Sequence[Any] = ()
        self.notes: list[str] = []

    def __str__(self) -> str:
        head = [str(part) for part in (self.location, self.node) if part is not None]
        lines = [f"operand {value.label}: {type_}" for value, type_ in self.operands[:8]]
        if len(self.operands) > 8:
            lines.append(f"and {len(self.operands) - 8} more operands")
        lines += [*map(str, self.origins), *self.notes]
        return "\n  ".join([": ".join([*head, self.reason]), *lines])
