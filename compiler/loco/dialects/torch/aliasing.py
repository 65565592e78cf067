"""Follows which tensors share memory, so that in-place ops can be made functional."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from loco import FormatError, Node, Value
from loco.dialects.torch.base import call
from loco.dialects.torch.sizes import example_of
from loco.ir import copy_node

Sharing = Literal["same", "view", "copy", "either"]

VIEWS = frozenset(
    """alias as_strided chunk detach diagonal expand expand_as broadcast_to lift_fresh movedim
    moveaxis narrow numpy_T mT permute select slice split split_with_sizes squeeze swapaxes
    swapdims t tensor_split transpose unbind unflatten unfold unsqueeze view view_as _unsafe_view
    unsafe_split unsafe_chunk hsplit vsplit dsplit real imag view_as_real view_as_complex positive
    atleast_1d atleast_2d atleast_3d resolve_conj resolve_neg""".split()  # noqa: SIM905
)
_CONVERSIONS = frozenset(("to", "type_as", "contiguous"))
_RESHAPES = frozenset(("reshape", "reshape_as", "flatten", "ravel"))
_DROPOUTS = frozenset(("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"))
_SAME_ELEMENTS = frozenset(
    ("resize", "conj", "_conj", "mH", "broadcast_tensors", "meshgrid", "einsum", "sum_to_size")
)
MAY_SHARE = VIEWS | _CONVERSIONS | _RESHAPES | _DROPOUTS | _SAME_ELEMENTS


def sharing(stem: str, arguments: Mapping[str, Any], source: Any, result: Any) -> Sharing:
    """How the result of an op in `MAY_SHARE` relates to its operand, by their stored types."""
    if stem in _SAME_ELEMENTS:
        return "either"
    if stem in _DROPOUTS:
        return "copy" if arguments.get("train") and arguments.get("p") else "same"
    if stem in _CONVERSIONS:
        is_same = all(source[key] == result[key] for key in ("dtype", "strides", "device"))
        return "same" if is_same and not arguments.get("copy") else "copy"
    if source["dtype"] != result["dtype"]:
        return "either"
    return "view" if stem in VIEWS or is_contiguous(source) else "either"


def is_contiguous(meta: Any) -> bool:
    """Whether a stored tensor lay in row-major order in the traced run."""
    expected: int | None = 1
    for size, stride in zip(meta["sizes"][::-1], meta["strides"][::-1], strict=True):
        if size != {"as_int": 1}:
            if expected is None or example_of(stride) != expected:
                return False
            expected = None if (count := example_of(size)) is None else expected * count
    return True


class Held:
    """A tensor of the program, and the value that it holds by now.

    Attributes:
        root: The tensor that owns the memory.
        writes: For a root, how often its memory was written; for a view, how many it has seen.
    """

    __slots__ = ("_doubt", "_kin", "_parent", "_value", "_view", "root", "writes")

    def __init__(
        self, value: Value, parent: "Held | None" = None, *, is_same: bool = False
    ) -> None:
        self._value = value
        self._view = None if is_same else value
        self._parent = parent
        self.root: Held = self if parent is None else parent.root
        self.writes: int = 0 if parent is None else self.root.writes
        self._kin: list[Held] = []
        self._doubt = ""

    @property
    def is_whole(self) -> bool:
        """Whether it is surely all of its memory."""
        held = self
        while held._parent is not None and held._view is None:
            held = held._parent
        return held is self.root and not held._kin

    def may_share_with(self, other: "Held") -> None:
        """Note that only the strides at run time decide whether two tensors share memory."""
        self.root._kin.append(other.root)
        other.root._kin.append(self.root)

    def read(self, add: Callable[[Node], Node]) -> Value:
        """Its current value. A view is taken anew if its memory was written since."""
        if self.root._doubt:
            raise FormatError(
                f"{self._value.label} is read after {self.root._doubt} has written to memory that "
                "it may or may not share; call run_decompositions() before saving the program"
            )
        if self.writes != self.root.writes:
            self._value, self.writes = self._viewed(self.root._value, add), self.root.writes
        return self._value

    def write(self, value: Value, add: Callable[[Node], Node], writer: str) -> None:
        """Give it another value, and its root the same elements."""
        root = self.root
        if self is not root:
            places = self._viewed(
                add(call("loco.positions", {"input": root._value})).results[0], add
            )
            put = call("loco.put", {"input": root._value, "positions": places, "source": value})
            root._value = add(put).results[0]
        root.writes += 1
        self._value, self.writes = value, root.writes
        seen, pending = {root}, list(root._kin)
        while pending:
            if (other := pending.pop()) not in seen:
                seen.add(other)
                other._doubt = writer
                pending += other._kin

    def _viewed(self, whole: Value, add: Callable[[Node], Node]) -> Value:
        """What its chain of views makes of something in the place of the root."""
        chain, held = [], self
        while held._parent is not None:
            chain += [held._view] if held._view else []
            held = held._parent
        for view in reversed(chain):
            copy = copy_node(view.node, lambda operand: operand)
            setattr(copy, view.node.schema.operand_fields[1].name, whole)  # after `others`
            for result in copy.results:
                result.name = None
            whole = add(copy).results[view.index]
        return whole
