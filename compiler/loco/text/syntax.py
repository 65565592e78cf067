"""What the writer and the reader of the text form agree on."""

import dataclasses
import enum
import re
import typing
from typing import Any

import attrs

from loco.ir import Field, Node
from loco.types import Domain, Encoding, FloatSize, OpaqueType, OptionalType, SequenceType

VERSION = 1
MAX_ITEMS_SHOWN = 100
UNKNOWN_DTYPE = "unknown"
UNNAMED = re.compile(r"_[0-9]*")
"""The variables that give their value no name."""

_CORE = (Domain, Encoding, FloatSize, OpaqueType, OptionalType, SequenceType)


def implied_names(variables: list[str]) -> list[str | None]:
    """The name that each variable gives its value."""
    return [None if UNNAMED.fullmatch(name) else name for name in variables]


def saved_fields(cls: type[Node]) -> list[Field]:
    """The fields of an op that a text holds: all but the notes that can be left out."""
    return [f for f in cls.schema.fields if f.role != "note" or f.default is attrs.NOTHING]


def record_fields(cls: type) -> dict[str, Any] | None:
    """The default of each argument of an attrs class, dataclass or named tuple; else None."""
    if attrs.has(cls):
        return {field.name: field.default for field in attrs.fields(cls) if field.init}
    if dataclasses.is_dataclass(cls):
        return {field.name: field.default for field in dataclasses.fields(cls) if field.init}
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        defaults = getattr(cls, "_field_defaults", {})
        return {name: defaults.get(name, attrs.NOTHING) for name in cls._fields}
    return None


def annotations_of(cls: type) -> dict[str, Any]:
    """The types of a record's fields, if its module defines them all at run time."""
    try:
        return typing.get_type_hints(cls)
    except NameError:
        return {}


def vocabulary(op: type[Node]) -> dict[str, type]:
    """The enums and records that an op's annotations lead to, by name.

    A text can name no other class, so the dialect alone decides what reading one may construct.
    """
    found: dict[str, type] = {}
    pending: list[Any] = [*_CORE, *[field.annotation for field in reversed(op.schema.fields)]]
    while pending:
        annotation = pending.pop()
        pending += typing.get_args(annotation)
        cls = typing.get_origin(annotation) or annotation
        if not isinstance(cls, type) or issubclass(cls, Node) or cls.__name__ in found:
            continue
        if issubclass(cls, enum.Enum):
            found[cls.__name__] = cls
        elif record_fields(cls) is not None:
            found[cls.__name__] = cls
            pending += [*annotations_of(cls).values(), *cls.__subclasses__()]
        elif issubclass(cls, Encoding):
            pending += cls.__subclasses__()
    return found


def one_line(text: str) -> str:
    """The text with each character that cannot be shown, such as a newline, escaped."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
