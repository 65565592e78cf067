"""What inference knows of a value, in a few words for a comment or an edge."""

from loco.inference import type_of
from loco.ir import Literal, Value
from loco.text.syntax import one_line
from loco.types import UNKNOWN, TensorType

_MAX_ITEMS = 8


def caption(value: Value) -> str:
    """The value's type, with its elements if they are few. Empty if nothing is known."""
    type_ = type_of(value)
    if type_ is UNKNOWN:
        return ""
    text = str(type_)
    items = type_.items if isinstance(type_, TensorType) else None
    if items and len(items) <= _MAX_ITEMS and not isinstance(value, Literal):
        text += f" = {', '.join('?' if item is None else str(item) for item in items)}"
    return one_line(text)
