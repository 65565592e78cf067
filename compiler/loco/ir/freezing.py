"""Makes what users pass as attributes immutable and hashable."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from loco.ir.node import Node, set_slot

THAWED = (list, range, Iterator)


def frozen(items: Iterable[Any]) -> tuple[Any, ...]:
    """The items as a tuple, with tuples for the lists among them."""
    return tuple([frozen(item) if isinstance(item, list) else item for item in items])


def freeze_numbers(node: Node) -> None:
    """Turn numpy's scalars and arrays into Python's, in the fields that are meant for numbers."""
    for name in node.schema.numeric_names:
        value = getattr(node, name)
        if type(value) is not int:
            set_slot(node, name, _plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    is_sequence = type(value) is tuple or isinstance(value, THAWED)
    return tuple([_plain(item) for item in value]) if is_sequence else value
