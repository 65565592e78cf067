"""Structural checks that need no inference."""

import functools
import numbers
import typing
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import attrs

from loco.ir.builtin import BUILTIN
from loco.ir.dialect import Dialect
from loco.ir.graph import Graph
from loco.ir.node import Node
from loco.ir.schema import options_of


@attrs.frozen
class Fault:
    """One thing that is wrong with a node."""

    node: Node
    reason: str

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.node.location, self.node, self.reason) if part)


def verify(graph: Graph, dialects: Collection[Dialect] | None = None) -> list[Fault]:
    """Every structural fault in a graph and its regions; shapes are inference's business.

    It checks fields against their annotations, each op's own `faults`, that inputs and outputs
    have distinct names and, if `dialects` is given, that every node belongs to one of them.
    """
    faults = []
    for what, nodes in (("input", graph.inputs), ("output", graph.outputs)):
        uses = Counter(node.name for node in nodes)
        repeats = [node for node in nodes if node.name is not None and uses[node.name] > 1]
        faults += [Fault(node, f"another {what} has the same name") for node in repeats]
    for node in graph.nodes:
        reasons = list(_field_faults(node)) or list(node.faults())
        if dialects is not None and node.dialect not in (BUILTIN, *dialects):
            reasons.append(f"the dialect {node.dialect.name!r} is not allowed here")
        faults += [Fault(node, reason) for reason in reasons]
        for region in node.regions:
            faults += verify(region, dialects)
    return faults


def _field_faults(node: Node) -> Iterator[str]:
    for field in node.schema.fields:
        value = getattr(node, field.name)
        if not conforms(value, field.annotation):
            wanted = (
                field.annotation.__name__ if type(field.annotation) is type else field.annotation
            )
            yield f"{field.name} must be {wanted}, not {value!r}"


def conforms(value: object, annotation: Any) -> bool:
    """Whether a value has an annotated type. An annotation that cannot be checked passes."""
    if type(value) is annotation:
        return True
    return _check_for(annotation)(value)


@functools.cache
def _check_for(annotation: Any) -> Callable[[object], bool]:
    options = options_of(annotation)
    if len(options) > 1:
        checks = list(map(_check_for, options))
        checks.reverse()  # a plain class comes first, and `in` has dealt with it
        return lambda value: type(value) in options or any(check(value) for check in checks)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return arguments.__contains__
    if origin is tuple and arguments and ... not in arguments:
        return lambda value: (
            isinstance(value, tuple)
            and len(value) == len(arguments)
            and all(map(conforms, value, arguments))
        )
    if origin in (tuple, list, Sequence) and arguments:
        check_item, usual = _check_for(arguments[0]), {arguments[0]}
        return lambda value: (
            isinstance(value, tuple)
            and (usual.issuperset(map(type, value)) or all(map(check_item, value)))
        )
    kind = {int: numbers.Integral, float: numbers.Real}.get(annotation, origin or annotation)
    if kind is Any or not isinstance(kind, type):
        return lambda _: True
    return lambda value: type(value) is annotation or isinstance(value, kind)
