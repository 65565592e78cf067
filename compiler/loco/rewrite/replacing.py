"""Whether one value may take the place of another."""

from loco.errors import ShapeError
from loco.inference.analysis import EditableAnalysis
from loco.ir import Literal, Value
from loco.symbolic import Dim, equal, symbols_of
from loco.types import UNKNOWN, TensorType, Type, meet


def combined(analysis: EditableAnalysis, old: Value, new: Value) -> Type:
    """What is known of two values that are the same. Raises `ShapeError` if they differ."""
    before, after = analysis.type_of(old), analysis.type_of(new)
    if before is after:
        return before
    graph = old.node.graph
    is_nested = graph is not None and graph.owner is not None

    def unify(first: Dim, second: Dim) -> Dim:
        # A region's own facts are not kept, and data-dependent sizes have no formula to check.
        verdict = analysis.decide(equal(first, second))
        is_checkable = not (is_nested or _is_minted(first) or _is_minted(second))
        if verdict is False or (verdict is None and is_checkable):
            raise ShapeError(f"dims differ: {first} and {second}")
        return second if _is_minted(first) and not _is_minted(second) else first

    if isinstance(before, TensorType) and isinstance(after, TensorType):
        _check_known(before, after, new)
        if before.encoding != after.encoding:
            raise ShapeError(f"encodings differ: {before.encoding} and {after.encoding}")
        if before.layout is None and after.layout and not after.layout.is_blocked:
            analysis.check_users(old, after)
        else:
            before = _with_layout_of(before, after)
    type_ = meet(before, after, unify)
    return after if isinstance(new, Literal) else type_


def _check_known(before: TensorType, after: TensorType, new: Value) -> None:
    lacks_dtype = before.dtype is not None and after.dtype is None
    if lacks_dtype or (before.known_dims is not None and after.known_dims is None):
        raise ShapeError(
            f"{before} would become {after}; is there a rule for {type(new.node).__name__}?"
        )


def _with_layout_of(before: TensorType, after: TensorType) -> TensorType:
    """A plain layout is only a label: no user needs it, and the new value must not be given it."""
    if before.layout == after.layout or UNKNOWN in (before, after):
        return before
    if after.layout is not None or (before.layout and before.layout.is_blocked):
        raise ShapeError(f"layouts differ: {before.layout} and {after.layout}")
    return before.with_dims(before.known_dims).with_encoding(before.encoding)


def _is_minted(dim: Dim) -> bool:
    return any(symbol.serial is not None for symbol in symbols_of(dim))


def detail(type_: Type) -> int:
    """Grows as a tensor's rank, dims and integer elements become known."""
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        return 0
    items = [item for item in type_.items or () if isinstance(item, int)]
    return 1 + len(items) + sum(not _is_minted(dim) for dim in type_.known_dims)
