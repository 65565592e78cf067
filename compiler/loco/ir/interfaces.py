"""Interfaces say what kind of thing an op is, so that a pass is written once for every dialect.

An op lists them among its bases: `class Flatten(OnnxOp, ViewOp)`. The data that it works on is its
first operand. A method that takes an `Analysis` may decline.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from loco.ir.node import Node, Value

if TYPE_CHECKING:
    from loco.inference import Analysis
    from loco.ir.graph import Graph


class Interface(Node):
    """The base of the interfaces."""

    __slots__ = ()

    def is_plain(self, analysis: Analysis) -> bool:
        """Whether this node does only what its interfaces say: no fused activation, for one."""
        return True


class ElementwiseOp(Interface):
    """Each element of the result depends only on the operands' elements that broadcast to it."""

    __slots__ = ()
    neutral: ClassVar[int | None] = None
    """The second operand with which the result is the first."""


class NormalizingOp(Interface):
    """The result is the first operand, rescaled by statistics of it. A kernel may work in place."""

    __slots__ = ()


class CommutativeOp(Interface):
    """The order of the operands does not matter."""

    __slots__ = ()


class IdentityOp(Interface):
    """The first result is the first operand."""

    __slots__ = ()


class ViewOp(Interface):
    """The same elements in the same row-major order, under other dims."""

    __slots__ = ()

    def ignores_source_shape(self, analysis: Analysis) -> bool:
        """Whether the result's dims would be the same for any operand of as many elements."""
        return False


class BroadcastOp(Interface):
    """The same elements, repeated."""

    __slots__ = ()


class CastOp(Interface):
    """The same elements in another dtype."""

    __slots__ = ()


class SliceOp(Interface):
    """Some of the elements, at even steps along each axis."""

    __slots__ = ()

    def keeps_order(self, analysis: Analysis) -> bool:
        """Whether no axis is reversed."""
        return True


class PadOp(Interface):
    """The same elements with a border around them."""

    __slots__ = ()

    def amounts(self, analysis: Analysis) -> Sequence[int]:
        """The width of the border at each end of each axis, in any order. A negative one crops."""
        raise NotImplementedError


class TransposeOp(Interface):
    """The same axes in another order."""

    __slots__ = ()

    def permutation(self, analysis: Analysis) -> Sequence[int]:
        """For each axis of the result, the axis of the operand."""
        raise NotImplementedError

    def permuting(self, permutation: tuple[int, ...], add: Callable[[Any], Any]) -> dict[str, Any]:
        """The fields that apply another permutation. `add` adds a constant, if one is needed."""
        raise NotImplementedError


class ConcatOp(Interface):
    """The operands, which are one field, joined along the attribute `axis`."""

    __slots__ = ()

    if TYPE_CHECKING:
        axis: int


class BranchOp(Interface):
    """Runs its first region if the first operand is true, and otherwise its second."""

    __slots__ = ()

    def arguments_for(self, region: Graph) -> Sequence[Value]:
        """What a region's inputs are."""
        return self.operands[1:]

    def adopt(self, copies: Sequence[Node]) -> None:
        """Called with the nodes of a region once they are copied out, to rename them if need be."""
