"""Finds which of a node's operand dims a dim is made of, by rerunning its rule on tagged ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from loco.errors import LocoError, ShapeError
from loco.inference.context import Context
from loco.inference.engine import Engine
from loco.ir import Node, Value
from loco.symbolic import Claim, Condition, Dim, Expr, Symbol, substitute, symbols_of
from loco.types import FloatSize, TensorType, Type, expressions_in

Part = Literal["axis", "element", "entry"]
Slot = tuple[Part, int]
"""A number in a type: a dim, an element of a small tensor, or a formula in any other type."""

_LARGEST_TAGGED = 2**31 - 2  # anything larger means "to the end"
_MAX_OPERANDS_ONE_BY_ONE = 8


class Source(NamedTuple):
    """A number in the type of a node's operand."""

    operand: int
    slot: Slot


def numbers_in(type_: Type) -> dict[Slot, Dim]:
    """Each size or integer that a type holds."""
    if not isinstance(type_, TensorType):
        return {("entry", index): expr for index, expr in enumerate(expressions_in(type_))}
    found: dict[Slot, Dim] = {("axis", i): dim for i, dim in enumerate(type_.known_dims or ())}
    for index, item in enumerate(type_.items or ()):
        number = item.numerator if isinstance(item, FloatSize) else item
        if isinstance(number, int | Expr):
            found["element", index] = number
    return found


def result_sources(engine: Engine, value: Value, slot: Slot, dim: Dim) -> list[Source] | None:
    """What `dim`, at `slot` of a result, is made of. None if no tagged run gives that dim."""

    def read(probe: _Probe) -> Dim | None:
        return numbers_in(probe.run()[value.index]).get(slot)

    return _sources(engine, value.node, dim, read)


def clash_sources(
    engine: Engine, node: Node, clash: tuple[Dim, Dim], side: int
) -> list[Source] | None:
    """Like `result_sources`, for one of the two dims on which the node's rule failed."""

    def read(probe: _Probe) -> Dim | None:
        try:
            probe.run()
        except ShapeError as error:
            probe.compared += filter(None, [error.clash])
        pairs = (pair for pair in probe.compared if tuple(map(probe.untagged, pair)) == clash)
        return next((pair[side] for pair in pairs), None)

    return _sources(engine, node, clash[side], read)


def _sources(
    engine: Engine, node: Node, dim: Dim, read: Callable[["_Probe"], Dim | None]
) -> list[Source] | None:
    if node.schema.region_names:
        return None
    types = [engine.context.type_with_items(value) for value in node.operands]

    def attempt(parts: dict[int, Part], *, ones: bool = True) -> list[Source] | None:
        probe = _Probe(engine, node, parts, ones)
        try:
            formula = read(probe)
            if formula is None or probe.untagged(formula) != dim:
                return None
        except LocoError:
            return None
        return probe.sources_of(formula)

    # A rule or kernel may need some numbers as they are, so tag fewer until one run agrees.
    everything: dict[int, Part] = {
        index: "element" if type_.items else "axis"
        for index, type_ in enumerate(types)
        if isinstance(type_, TensorType)
    }
    found = attempt(everything)
    if found is None:
        found = attempt(everything, ones=False)
    if found:
        return found
    answers = [found, *map(attempt, _one_by_one(everything))]
    if all(answer is None for answer in answers):
        return None
    return list(dict.fromkeys(source for answer in answers for source in answer or ()))


def _one_by_one(parts: dict[int, Part]) -> Iterator[dict[int, Part]]:
    for index, part in list(parts.items())[:_MAX_OPERANDS_ONE_BY_ONE]:
        yield {index: part}
        if part == "element":
            yield {index: "axis"}


class _Probe(Context):
    """One run of a rule with a new symbol, a tag, in place of each number in some operands.

    Every question is answered for the real numbers, so that the rule takes the path that it took
    before, and nothing is required, so that no tag is replaced by another.
    """

    def __init__(self, engine: Engine, node: Node, parts: dict[int, Part], ones: bool) -> None:
        self._engine, self._node = Engine(engine.rules, assume=True), node
        super().__init__(self._engine.types, lambda region, arguments: [])
        self._engine.context = self
        self._real, self._tags_ones = engine.context, ones
        self._numbers: dict[Symbol, Dim] = {}
        self._places: dict[Symbol, Source] = {}
        self.compared: list[tuple[Dim, Dim]] = []
        types = self._engine.types
        types.update({value: self._real.type_with_items(value) for value in node.operands})
        for index, part in parts.items():
            value = node.operands[index]
            types[value] = self._tagged(self._real.type_with_items(value), index, part)

    def run(self) -> Sequence[Type]:
        return self._engine.infer(self._node)

    def untagged(self, formula: Dim) -> Dim:
        return self._real.simplify(substitute(formula, self._numbers))

    def sources_of(self, formula: Dim) -> list[Source]:
        """The places of the tags in a formula, less those that cancel one of an equal number."""
        tags = [tag for tag in self._numbers if tag in symbols_of(formula)]
        by_number = {self._numbers[tag]: tag for tag in tags}
        if len(by_number) < len(tags):
            merged = {tag: by_number[self._numbers[tag]] for tag in tags}
            left = symbols_of(self.simplify(substitute(formula, merged)))
            tags = [tag for tag in tags if merged[tag] in left]
        return [self._places[tag] for tag in tags]

    def _tagged(self, type_: Type, operand: int, part: Part) -> Type:
        assert isinstance(type_, TensorType)

        def tag(index: int, number: Dim) -> Dim:
            # Elements of 0 and less are often codes, as in the target of a reshape.
            least = 2 if not self._tags_ones else 1 if part == "element" else 0
            if isinstance(number, int) and not least <= number <= _LARGEST_TAGGED:
                return number
            symbol = Symbol(f"<{operand} {index}>", 2)
            self._numbers[symbol], self._places[symbol] = number, Source(operand, (part, index))
            return symbol

        if part == "element":
            items = enumerate(type_.items or ())
            return type_.with_items(
                tuple([tag(i, x) if isinstance(x, int | Expr) else x for i, x in items])
            )
        dims = type_.known_dims and [tag(i, dim) for i, dim in enumerate(type_.known_dims)]
        return TensorType(type_.dtype, dims, domain=type_.domain, layout=type_.layout)

    def decide(self, claim: Claim) -> bool | None:
        if not isinstance(claim, Condition):
            return claim
        return self._real.decide(claim.substitute(self._numbers))

    def proves(self, claim: Claim) -> bool:
        return self.decide(claim) is True

    def assume(self, claim: Claim) -> bool:
        return self.proves(claim)

    def require(self, claim: Claim, reason: str = "") -> None:
        pass

    def require_of(self, claim: Claim, first: Dim, second: Dim, reason: str) -> None:
        self.compared.append((first, second))

    def ints(self, operand: Value) -> tuple[int, ...]:
        return self._real.ints(operand)
