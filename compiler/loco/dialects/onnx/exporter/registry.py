"""Which canonical ops ONNX has, and the function that writes each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from loco import Declined, Node

if TYPE_CHECKING:
    from loco.dialects.onnx.exporter.emitter import Emitter

Writer = Callable[[Any, "Emitter"], "str | Sequence[str]"]
W = TypeVar("W", bound=Writer)


class _Export(NamedTuple):
    write: Writer
    since: int
    when: Callable[[Any], bool] | None


_exports: dict[type, list[_Export]] = {}


def exports(
    *classes: type[Node], since: int = 1, when: Callable[[Any], bool] | None = None
) -> Callable[[W], W]:
    """Make a function the way to write some ops. It returns the name of each result.

    A node that no function takes is expanded first.

    Args:
        since: The oldest opset for which it serves.
        when: Whether it serves a node. It may ask `loco.type_of`, and may decline.
    """

    def register(write: W) -> W:
        for cls in classes:
            _exports.setdefault(cls, []).append(_Export(write, since, when))
        return write

    return register


def oldest_opset(cls: type[Node]) -> int:
    """The oldest opset in which an op can be written whole, or 1 if it never is."""
    return min((export.since for export in _exports.get(cls, ())), default=1)


def writer_for(node: Node, opset: int) -> Writer | None:
    """The first function that serves a node, if one does."""
    for write, since, when in _exports.get(type(node), ()):
        try:
            if since <= opset and (when is None or when(node)):
                return write
        except Declined:
            pass
    return None
