"""Matrix products and Einstein sums."""

import re
from collections import Counter
from collections.abc import Sequence

from loco.errors import ShapeError
from loco.shapes.axes import Dims
from loco.shapes.broadcasting import broadcast
from loco.symbolic import Dim, Reasoner

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def matmul(reasoner: Reasoner, left: Sequence[Dim], right: Sequence[Dim]) -> Dims:
    """numpy's `matmul`: leading axes broadcast, and a vector has no row or column axis."""
    if not left or not right:
        raise ShapeError("a matrix product cannot take a scalar")
    reasoner.unify(left[-1], right[-2 if len(right) > 1 else 0], "the contracted dims")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(reasoner, left[:-2], right[:-2]), *left[-2:-1], *columns)


def swap_last_axes(dims: Sequence[Dim], swap: object = True) -> Dims:
    """Transpose the matrices of a batch, if `swap` is true."""
    return (*dims[:-2], *reversed(dims[-2:])) if swap else tuple(dims)


def einsum(reasoner: Reasoner, equation: str, shapes: Sequence[Sequence[Dim]]) -> Dims:
    """numpy's `einsum`."""
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes):
        raise ShapeError(f"{equation!r} has {len(terms)} terms for {len(shapes)} operands")
    sizes: dict[str, Dim] = {}
    batch: Dims = ()
    for term, dims in zip(terms, shapes, strict=True):
        head, dots, tail = _read_term(term, equation)
        spare = len(dims) - len(head) - len(tail)
        if spare < 0 or (spare and not dots):
            raise ShapeError(f"the term {term!r} does not fit rank {len(dims)}")
        end = len(head) + spare
        batch = broadcast(reasoner, batch, tuple(dims[len(head) : end]))
        own: dict[str, Dim] = {}
        for label, dim in zip(head + tail, (*dims[: len(head)], *dims[end:]), strict=True):
            own[label] = reasoner.unify(own.get(label, dim), dim, f"the dims labelled {label}")
        for label, dim in own.items():
            [sizes[label]] = broadcast(reasoner, (sizes.get(label, 1),), (dim,))
    if not arrow:
        uses = Counter(inputs)
        output = "..." + "".join(sorted(label for label in sizes if uses[label] == 1))
    head, dots, tail = _read_term(output, equation)
    if len(set(head + tail) & sizes.keys()) != len(head + tail):
        raise ShapeError(f"the output of {equation!r} repeats a label or has one of its own")
    return (*[sizes[x] for x in head], *(batch if dots else ()), *[sizes[x] for x in tail])


def _read_term(term: str, equation: str) -> tuple[str, str, str]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise ShapeError(f"{equation!r} is not an einsum equation")
    return match[1], match[2] or "", match[3]
