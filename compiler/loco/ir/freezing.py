"""Makes what users pass in fields immutable and hashable."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from loco.ir.node import Node, set_slot

_THAWED = (list, range, Iterator)
_PLAIN = frozenset({int, float, bool, str, type(None)})


def freeze(node: Node) -> None:
    """Turn lists into tuples and, in fields that are meant for numbers, numpy's into Python's."""
    schema = node.schema
    for name in schema.numeric_names:
        value = getattr(node, name)
        if type(value) not in _PLAIN:
            set_slot(node, name, _plain(value))
    for name in schema.sequence_names:
        value = getattr(node, name)
        if type(value) is not tuple and type(value) not in _PLAIN and isinstance(value, _THAWED):
            set_slot(node, name, _frozen(value))


def _frozen(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([_frozen(item) if isinstance(item, list) else item for item in items])


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if type(value) is tuple and _PLAIN.issuperset(map(type, value)):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    is_sequence = type(value) is tuple or isinstance(value, _THAWED)
    return tuple([_plain(item) for item in value]) if is_sequence else value
