"""Which canonical ops ONNX has, and the function that writes each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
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


def writer_for(node: Node, opset: int) -> Writer | None:
    """The first function that serves a node, if one does."""
    return next((export.write for export in _serving(node) if export.since <= opset), None)


def oldest_opset(node: Node) -> int:
    """The oldest opset in which a node can be written whole, or 1 if it never can."""
    return min((export.since for export in _serving(node)), default=1)


def _serving(node: Node) -> Iterator[_Export]:
    for export in _exports.get(type(node), ()):
        with contextlib.suppress(Declined):
            if export.when is None or export.when(node):
                yield export
