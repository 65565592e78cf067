"""Finds which of a node's operand dims a dim is made of, by rerunning its rule on tagged ones."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from loco.errors import LocoError, ShapeError
from loco.inference.engine import Engine
from loco.inference.workspace import Workspace
from loco.ir import Node, Value
from loco.symbolic import Claim, Condition, Dim, Expr, Symbol, substitute, symbols_of
from loco.types import FloatSize, TensorType, Type, expressions_in

Part = Literal["axis", "element", "entry"]
Slot = tuple[Part, int]
"""A number in a type: a dim, an element of a small tensor, or a formula in any other type."""

_LARGEST_TAGGED = 2**31 - 2  # anything larger means "to the end"
_MAX_SINGLE_RUNS = 12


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

    def attempt(parts: dict[int, Part], *, is_bold: bool = True) -> list[Source] | None:
        def is_tagged(part: Part, number: Dim) -> bool:
            # Numbers under 2 are often steps, codes as in a reshape's target, or broadcast axes.
            is_ordinary = isinstance(number, Expr) or 2 <= number <= _LARGEST_TAGGED
            return is_ordinary or (is_bold and (part == "axis" or number == dim))

        probe = _Probe(engine, node, parts, is_tagged)
        try:
            formula = read(probe)
            if formula is None or probe.untagged(formula) != dim:
                return None
        except LocoError:
            return None
        return probe.sources_of(formula)

    tensors = {i: type_ for i, type_ in enumerate(types) if isinstance(type_, TensorType)}
    axes: dict[int, Part] = dict.fromkeys(tensors, "axis")
    elements: dict[int, Part] = {i: "element" for i, type_ in tensors.items() if type_.items}
    # A rule or kernel may need some numbers as they are, so tag fewer until one run agrees.
    answers = []
    for parts in [axes | elements, axes] if elements else [axes]:
        for is_bold in (True, False):
            answers.append(attempt(parts, is_bold=is_bold))
            if answers[-1]:
                return answers[-1]
    singles = [*elements.items(), *axes.items()][:_MAX_SINGLE_RUNS]
    answers += [attempt({index: part}) for index, part in singles]
    if all(answer is None for answer in answers):
        return None
    return [source for answer in answers for source in answer or ()]


class _Probe(Workspace):
    """One run of a rule with a new symbol, a tag, in place of each number in some operands.

    Every question is answered for the real numbers, so that the rule takes the path that it took
    before, and nothing is required, so that no tag is replaced by another.
    """

    def __init__(
        self,
        engine: Engine,
        node: Node,
        parts: dict[int, Part],
        is_tagged: Callable[[Part, Dim], bool],
    ) -> None:
        super().__init__(lambda region, arguments: [])
        self._engine = Engine(engine.rules, assume=True, workspace=lambda *_, **__: self)
        self._node = node
        self._real, self._is_tagged = engine.context, is_tagged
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
        """The places of the tags in a formula, less those that cancel out or are factors of 1."""
        symbols = set(symbols_of(formula))
        tags = [tag for tag in self._numbers if tag in symbols]
        by_number = {self._numbers[tag]: tag for tag in tags}
        if len(by_number) < len(tags):
            merged = {tag: by_number[self._numbers[tag]] for tag in tags}
            left = set(symbols_of(self.simplify(substitute(formula, merged))))
            tags = [tag for tag in tags if merged[tag] in left]
        if len(plural := [tag for tag in tags if self._numbers[tag] != 1]) == 1:
            tags = plural if self._numbers[plural[0]] == self.untagged(formula) else tags
        return [self._places[tag] for tag in tags]

    def _tagged(self, type_: Type, operand: int, part: Part) -> Type:
        assert isinstance(type_, TensorType)

        def tag(index: int, number: Dim) -> Dim:
            if not self._is_tagged(part, number):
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
        return type_.resized(dims)

    def decide(self, claim: Claim) -> bool | None:
        if not isinstance(claim, Condition):
            return claim
        return self._real.decide(claim.substitute(self._numbers))

    def proves(self, claim: Claim) -> bool:
        return self.decide(claim) is True

    def assume(self, claim: Claim) -> bool:
        return self.proves(claim)

    def assume_at_most(self, size: Dim, limit: int) -> bool:
        return True

    def require(self, claim: Claim, reason: str = "") -> None:
        pass

    def require_of(self, claim: Claim, first: Dim, second: Dim, reason: str) -> None:
        self.compared.append((first, second))

    def ints(self, operand: Value) -> tuple[int, ...]:
        source = self.original(operand)
        return self._real.ints(source) if source in self._real.types else super().ints(operand)
