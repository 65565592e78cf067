"""Where a dim came from. Nothing is stored during inference: this walks upstream on demand."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import attrs

from loco import ir
from loco.errors import ShapeError
from loco.inference.engine import Engine
from loco.inference.provenance import Part, Slot, Source, clash_sources, numbers_in, result_sources
from loco.ir import Node, Pull, Value
from loco.symbolic import Dim, Symbol, symbols_of
from loco.types import UNKNOWN

Kind = Literal["input", "constant", "computed", "unknown"]

_Path: TypeAlias = "tuple[Node, _Path] | None"  # linked, since many origins share one long chain

_MAX_SOURCES = 4
_MAX_ORIGINS = 10  # for one dim; past that, only its symbols are followed


class Place(NamedTuple):
    """A number in the type of a value: the size of an "axis", or an "element" of a small tensor."""

    value: Value
    part: Part
    position: int

    @property
    def slot(self) -> Slot:
        return self.part, self.position


@attrs.define(eq=False)
class Origin:
    """Where a dim was made.

    Attributes:
        dim: The size or value that was traced.
        kind: It is part of an "input" or of a "constant", is "computed" by a node from its
            attributes and `sources`, or is "unknown" to that node's rule, as a size that depends
            on data is.
        node: The input or node that made it.
        place: Where it is in that node's results; None for a dim that the faulty node made itself.
        sources: The origins of what it is computed from, or of what made it unknown.
        is_abridged: Whether `sources` skips to the origins of the symbols, to stay short.
    """

    dim: Dim
    kind: Kind
    node: Node
    place: Place | None = None
    _path: _Path = attrs.field(default=None, repr=False)
    sources: Sequence[Origin] = ()
    is_abridged: bool = False

    @property
    def location(self) -> ir.Location | None:
        """Where `node` was made."""
        return self.node.location

    @property
    def through(self) -> list[Node]:
        """The nodes that then passed it on unchanged, in order."""
        nodes, path = [], self._path
        while path is not None:
            node, path = path
            nodes.append(node)
        return nodes[::-1]

    def phrase(self) -> str:
        """This step alone, without its sources."""
        if self.kind == "unknown" and isinstance(self.node, Pull):
            return f"{self.dim} differs between the runs of a region, at {mention(self.node)}"
        if self.kind == "unknown":
            what = "is a new symbol from" if isinstance(self.dim, Symbol) else "becomes unknown at"
            return f"{self.dim} {what} {mention(self.node)}"
        if self.kind == "computed" or self.place is None:
            verb = "computed" if self.sources or self.is_abridged else "set"
            return f"{self.dim} is {verb} by {mention(self.node)}"
        return f"{self.dim} is {self.place.part} {self.place.position} of {mention(self.node)}"

    def __str__(self) -> str:
        clauses = [f"\n    {source.phrase()}" for source in self.sources]
        return "".join([self.phrase(), ", where" if clauses else "", *clauses])


def mention(node: Node) -> str:
    """A node and where it was made, for a message."""
    name = f"input {node.label!r}" if isinstance(node, Pull) and node.name else str(node)
    return f"{name} ({node.location})" if node.location else name


class Tracer:
    """Traces the dims of one run of inference. It is good until the next edit."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._by_key: dict[Hashable, list[Source] | None] = {}
        self._starts: dict[Place, tuple[Place, _Path]] = {}
        self._numbers_in = functools.cache(numbers_in)
        self._steps: dict[Place, list[Place] | None] = {}

    def trace(self, place: Place) -> Origin:
        """The origin of one number, with those of its sources as far as is worth reading."""
        root = self._origin(place)
        self._expand(root, _MAX_ORIGINS)
        return root

    def clash(self, error: ShapeError) -> list[Origin]:
        """The origin of each dim of an error's `clash`."""
        if error.clash is None or error.node is None:
            return []
        node, origins = error.node, []
        first, second = map(self._engine.context.simplify, error.clash)
        for side, dim in enumerate((first, second)):
            found = clash_sources(self._engine, node, (first, second), side)
            operands = node.operands[::-1] if side else node.operands
            places = self._places(node, found) if found else self._matches(dim, operands, found)
            if self._is_copy(dim, places):
                origin = self._origin(places[0])
                self._expand(origin, 1)
            else:
                sources = self._origins(places[:_MAX_SOURCES])
                origin = Origin(dim, "computed", node, sources=sources)
            origin.dim = error.clash[side]
            origins.append(origin)
        return origins

    def _expand(self, root: Origin, budget: int) -> None:
        pending, seen = deque([root]), set()
        while pending:
            origin = pending.popleft()
            if origin.place is None:
                continue
            places = self._step(origin.place)
            if places is None:
                places = self._unknowns_behind(origin.place)[:_MAX_SOURCES] if budget > 0 else []
            is_repeat = origin.place in seen
            seen.add(origin.place)
            if len(places) <= _MAX_SOURCES and budget > 0 and not is_repeat:
                origin.sources = self._origins(places)
                pending += origin.sources
                budget -= len(places)
            elif places and origin.kind == "computed":
                symbols = symbols_of(origin.dim)[:_MAX_SOURCES]
                origin.sources = [self._first_mention(s, origin.place) for s in symbols]
                origin.is_abridged = True

    def _unknowns_behind(self, place: Place) -> list[Place]:
        """Why a symbol was minted: the regions' own answers, or operand values that are unknown."""
        node = place.value.node
        inner = [value for value in upstream_of(place.value) if value.node.graph is not node.graph]
        if node.regions:
            return [other for other, _ in self._numbers(inner) if other.slot == place.slot]
        return [
            other
            for other, number in self._numbers(node.operands)
            if other.part == "element" and any(s.serial is not None for s in symbols_of(number))
        ]

    def _origins(self, places: Sequence[Place]) -> list[Origin]:
        return list({origin.place: origin for origin in map(self._origin, places)}.values())

    def _origin(self, place: Place) -> Origin:
        """Follow a number for as long as it is only passed on."""
        dim, passed = self._number(place), []
        while place not in self._starts and self._is_copy(dim, places := self._step(place) or []):
            passed.append(place)
            place = places[0]
        start, path = self._starts.get(place, (place, None))
        for later in reversed(passed):
            path = later.value.node, path
            self._starts[later] = start, path
        kind = _kind(start.value.node, is_known=self._step(start) is not None)
        return Origin(dim, kind, start.value.node, start, path)

    def _first_mention(self, symbol: Symbol, place: Place) -> Origin:
        while earlier := next(self._mentions(symbol, upstream_of(place.value)), None):
            place = earlier
        node = place.value.node
        return Origin(self._number(place), _kind(node, symbol.serial is None), node, place)

    def _step(self, place: Place) -> list[Place] | None:
        """The places one node upstream that a number is made of; None if it is minted here."""
        if place not in self._steps:
            self._steps[place] = self._find_step(place)
        return self._steps[place]

    def _find_step(self, place: Place) -> list[Place] | None:
        value, node, dim = place.value, place.value.node, self._number(place)
        found = self._tagged_sources(place, dim) if node.operands else None
        if found:
            return self._places(node, found)
        upstream = upstream_of(value)
        # Later facts may have replaced a minted symbol, so look at the type as it was inferred.
        inferred = numbers_in(self._engine.types[value]).get(place.slot)
        minted = [symbol for symbol in symbols_of(inferred) if symbol.serial is not None]
        if minted:
            stored = [self._engine.types.get(other, UNKNOWN) for other in upstream]
            types = [*stored, *map(self._engine.context.refine, stored)]
            older = {s for t in types for x in numbers_in(t).values() for s in symbols_of(x)}
            if not older.issuperset(minted):
                return None
        return self._matches(dim, upstream, found)

    def _tagged_sources(self, place: Place, dim: Dim) -> list[Source] | None:
        engine, node = self._engine, place.value.node
        key = engine.key(node), place.value.index, place.slot, dim, _sharing(node)
        try:
            return self._by_key[key]
        except KeyError:
            found = self._by_key[key] = result_sources(engine, place.value, place.slot, dim)
            return found
        except TypeError:  # an attribute cannot be hashed
            return result_sources(engine, place.value, place.slot, dim)

    def _matches(self, dim: Dim, values: Sequence[Value], tagged: object) -> list[Place]:
        """Where tags cannot tell: a place with the same number, or one for each of its symbols."""
        symbols = symbols_of(dim)
        if symbols or tagged is None:
            for place, number in self._numbers(values):
                if number == dim:
                    return [place]
        firsts = (next(self._mentions(symbol, values), None) for symbol in symbols)
        return list(dict.fromkeys(filter(None, firsts)))

    def _mentions(self, symbol: Symbol, values: Iterable[Value]) -> Iterator[Place]:
        return (place for place, number in self._numbers(values) if symbol in symbols_of(number))

    def _numbers(self, values: Iterable[Value]) -> Iterator[tuple[Place, Dim]]:
        for value in values:
            type_ = self._engine.context.refine(self._engine.types.get(value, UNKNOWN))
            for slot, number in numbers_in(type_).items():
                yield Place(value, *slot), number

    def _number(self, place: Place) -> Dim:
        return self._numbers_in(self._engine.context.type_with_items(place.value))[place.slot]

    def _is_copy(self, dim: Dim, places: Sequence[Place]) -> bool:
        return len(places) == 1 and self._number(places[0]) == dim

    def _places(self, node: Node, sources: Iterable[Source]) -> list[Place]:
        return [Place(node.operands[operand], *slot) for operand, slot in sources]


def _kind(node: Node, is_known: bool) -> Kind:
    if isinstance(node, Pull) and (node.graph is None or node.graph.owner is None):
        return "input"
    if isinstance(node, ir.Literal):
        return "constant"
    return "computed" if is_known else "unknown"


def _sharing(node: Node) -> tuple[int, ...]:
    """Which operands are one value, and so get one set of tags."""
    firsts: dict[Value, int] = {}
    return tuple([firsts.setdefault(value, len(firsts)) for value in node.operands])


def upstream_of(value: Value) -> list[Value]:
    """The values that one is made from, the likeliest first, across the borders of regions.

    Only an op's rule knows how its regions are wired, so they are matched by position.
    """
    node = value.node
    if isinstance(node, Pull) and node.graph and (owner := node.graph.owner):
        from_end = node.graph.inputs.index(node) - len(node.graph.inputs)
        return [*owner.operands[from_end:][:1], *owner.operands]
    likeliest: list[Value] = []
    for region in node.regions:
        likeliest += region.outputs[value.index - len(node.results) :][:1]
    return [*likeliest, *node.operands]
