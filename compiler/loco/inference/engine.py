"""Runs rules over nodes in order, reusing answers."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from loco.errors import Declined, LimitError, LocoError, RuleError, ShapeError
from loco.inference.context import Context
from loco.inference.results import (
    ProtocolError,
    one_per_result,
    settled,
    with_elements,
    within_budget,
)
from loco.inference.rule import ShapeInferenceRule, rule_for
from loco.ir import Graph, Literal, Node, Op, Pull, Push, Value, walk
from loco.symbolic import ExpressionTooLargeError, equal
from loco.symbolic.naming import spelt_formula
from loco.symbolic.reasoner import Assume, Statement
from loco.types import UNKNOWN, OpaqueType, TensorType, Type, meet

FAILED = OpaqueType("failed")
"""The type of every value at or after an error, so that one fault is reported once."""

MAX_REGION_RUNS = 200
# The prover's effort, in parts of formulas. Each run of a rule has its own, and may draw on a
# reserve, so the total is linear in the size of the graph.
RULE_EFFORT, MAX_RULE_EFFORT, RESERVE_EFFORT = 500, 10_000, 100_000


class Visit(NamedTuple):
    """One run of a rule on a node of the top graph, and what was known at the time."""

    node: Node
    operands: tuple[Type, ...]
    time: int


class Engine:
    """Gives each value a type, using the facts that the nodes before it have stated.

    Attributes:
        types: As inferred. Facts that came later may simplify them: see `Context.refine`.
        statements: What each node of the top graph has added to the facts.
        times: The facts' time after each node that added to them.
        visits: The rule runs that have not yet been checked against later facts.
        has_economised: Whether the prover has had to give up for want of effort.
    """

    def __init__(self, rules: Sequence[ShapeInferenceRule], *, assume: Assume) -> None:
        self.rules = rules
        self.types: dict[Value, Type] = {}
        self.context = Context(self.types, self._run_region, assume=assume)
        self.onlookers = self.context.onlookers
        self.errors: dict[Node, ShapeError] = {}
        self.statements: dict[Node, list[Statement]] = {}
        self.times: dict[Node, int] = {}
        self.visits: list[Visit] = []
        self._rule_by_class: dict[type, ShapeInferenceRule | None] = {}
        self._type_of = self.types.__getitem__
        self._depth = 0
        self._reserve: float = RESERVE_EFFORT
        self.has_economised = False
        self._region_runs: dict[Graph, int] = {}

    def key(self, node: Node) -> Hashable:
        """Nodes with equal keys have equal results, as long as the facts stay the same."""
        if isinstance(node, Literal):  # comparing the data would mean loading it
            return Literal, node.tensor.type
        return (node.schema.signature(node), *map(self._type_of, node.operands))

    def sweep(self, nodes: Iterable[Node]) -> None:
        """Infer nodes whose operands already have types."""
        types, facts, key_of = self.types, self.context.facts, self.key
        for node in nodes:
            key = key_of(node)
            try:
                results = facts.cache.get(key)
            except TypeError:  # an attribute cannot be hashed
                key = results = None
            if results is None:
                results = self._infer_and_remember(node, key)
            if isinstance(node, Op):
                types[node] = results[0]
            else:
                types.update(zip(node.results, results, strict=True))

    def _infer_and_remember(self, node: Node, key: Hashable) -> Sequence[Type]:
        context = self.context
        cache = context.facts.cache
        if isinstance(node, Literal):
            constant = node.tensor.type
            if constant.items is not None or not constant.is_small:
                cache[key] = results = (constant,)
                return results
        if not self._depth:
            context.mint_for(node)
        minted, outer = len(context.minted), context.is_reusable
        context.is_reusable = key is not None and not node.schema.region_names
        try:
            answer = self.infer(node) if self._depth else self.visit(node)
        finally:
            is_reusable, context.is_reusable = context.is_reusable, outer
        # The cache is replaced when facts change, so an answer that changed them is never reused.
        is_pure = cache is context.facts.cache and len(context.minted) == minted
        if is_pure and is_reusable and node not in self.errors:
            cache[key] = answer
        return answer

    def visit(self, node: Node) -> Sequence[Type]:
        """Infer a node of the top graph, recording its error or what it adds to the facts."""
        context, facts = self.context, self.context.facts
        start, self._region_runs = facts.time, {}
        if node.operands:
            operands = tuple(map(context.type_with_items, node.operands))
            self.visits.append(Visit(node, operands, start))
        try:
            results = self.infer(node)
        except ShapeError as error:
            facts.seek(start)
            self.errors[node] = error
            results = (FAILED,) * len(node.results)
        else:
            self.record_statements(node)
        context.statements = []
        return results

    def record_statements(self, node: Node) -> None:
        """Credit a node with whatever the context has stated since the last one."""
        if self.context.statements:
            self.statements.setdefault(node, []).extend(self.context.statements)
            self.times[node] = self.context.facts.time
            self.context.statements = []

    def infer(self, node: Node) -> Sequence[Type]:
        """The types of a node's results."""
        context = self.context
        for operand in node.operands:
            if self.types[operand] is FAILED:
                return (FAILED,) * len(node.results)
        if node.schema.region_names:
            self.forget_regions(node)
        rule = self._rule_for(type(node))
        facts, allowance = context.facts, min(RULE_EFFORT + self._reserve, MAX_RULE_EFFORT)
        outer, facts.effort = facts.effort, allowance
        try:
            results = self._builtin(node) if rule is None else self._by_rule(rule, node)
            return [settled(type_, context) for type_ in results]
        except ShapeError as error:
            self._locate(error, node)
            raise
        except ExpressionTooLargeError:
            return (UNKNOWN,) * len(node.results)
        except Exception as error:
            if isinstance(error, LocoError):
                raise
            raise _blame(rule, node, error) from error
        finally:
            self._reserve = max(self._reserve - max(allowance - facts.effort - RULE_EFFORT, 0), 0)
            self.has_economised |= facts.effort <= 0
            facts.effort = outer

    def forget_regions(self, node: Node) -> None:
        """Drop the types inside a node's regions."""
        for region in node.regions:
            for inner in walk(region):
                for value in inner.results:
                    self.types.pop(value, None)

    def _rule_for(self, cls: type[Node]) -> ShapeInferenceRule | None:
        if cls not in self._rule_by_class:
            self._rule_by_class[cls] = None if cls in (Pull, Push) else rule_for(cls, self.rules)
        return self._rule_by_class[cls]

    def _by_rule(self, rule: ShapeInferenceRule, node: Node) -> Sequence[Type]:
        try:
            answer = rule.visit(node, self.context)
        except (Declined, ExpressionTooLargeError):
            answer = rule.declined(node, self.context)
        context = self.context
        results = [
            context.refine(within_budget(node, t, context)) for t in one_per_result(node, answer)
        ]
        return with_elements(node, results, context)

    def _builtin(self, node: Node) -> Sequence[Type]:
        if isinstance(node, Pull):
            self._trust_names(node)
            return (node.type,)
        if isinstance(node, Literal):
            return (node.tensor.type,)
        if isinstance(node, Push):
            return (meet(self.context.type_with_items(node.value), node.type, self.context.unify),)
        return (UNKNOWN,) * len(node.results)

    def _trust_names(self, pull: Pull) -> None:
        """Assume that an input dim which is called `past + 1` is that sum."""
        context, dims = (
            self.context,
            pull.type.known_dims if isinstance(pull.type, TensorType) else None,
        )
        for axis, dim in enumerate(dims or ()):
            formula = spelt_formula(dim)
            is_open = formula is not None and context.decide(equal(dim, formula)) is None
            if (
                formula is not None
                and is_open
                and context.trust(f"{pull.label}_dim{axis}", formula)
            ):
                context.facts.learn(equal(dim, formula))

    def _run_region(self, region: Graph, arguments: Sequence[Type]) -> list[Type]:
        inputs = region.inputs
        if len(inputs) != len(arguments):
            raise ShapeError(f"a region has {len(inputs)} inputs for {len(arguments)} values")
        self._region_runs[region] = runs = self._region_runs.get(region, 0) + 1
        if runs > MAX_REGION_RUNS:
            raise LimitError(
                f"{region.owner} nests too deeply in loops and branches: inference would try its "
                f"region more than {MAX_REGION_RUNS} times"
            )
        for pull, type_ in zip(inputs, arguments, strict=True):
            self.types[pull] = settled(type_, self.context)
        for push in region.outputs:  # a trial that fails must not look complete
            self.types.pop(push, None)
        self._depth += 1
        try:
            self.sweep([node for node in region.nodes if not isinstance(node, Pull)])
        finally:
            self._depth -= 1
        return [self.context.type_with_items(push) for push in region.outputs]

    def _locate(self, error: ShapeError, node: Node) -> None:
        if error.node is None:
            error.node, error.location = node, node.location
            error.operands = [(value, self.context.type(value)) for value in node.operands]
        elif error.node is not node:
            error.notes.append(f"inside {node}")


def _blame(rule: ShapeInferenceRule | None, node: Node, error: Exception) -> RuleError:
    method = rule and rule.method_for(type(node))
    culprit = f"{type(rule).__name__}.{method.__name__}" if method else "inference"
    what = (
        str(error)
        if isinstance(error, ProtocolError)
        else f"raised {type(error).__name__}: {error}"
    )
    place = f"{node.location}: " if node.location else ""
    return RuleError(f"{place}{node}: {culprit} {what}")
