"""The one place that picks a node's rule, written or derived, and reuses its answers."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from loco.errors import Declined, LimitError, LocoError, RuleError, ShapeError
from loco.inference.contract import input_symbols
from loco.inference.expansion import Expansion, builder_class
from loco.inference.lookahead import settled_by_users
from loco.inference.results import (
    ProtocolError,
    lacks_elements,
    one_per_result,
    settled,
    with_elements,
    within_budget,
)
from loco.inference.rule import PROVIDED, ShapeInferenceRule, rule_for, rules_about
from loco.inference.workspace import Workspace
from loco.ir import MAX_NESTING, Graph, Literal, Node, Op, Pull, Push, Value
from loco.ir.interfaces import BranchOp
from loco.ir.location import culprit
from loco.symbolic import Dim, ExpressionTooLargeError, Symbol, equal
from loco.symbolic.naming import spelt_formula
from loco.symbolic.reasoner import ASSUMPTIONS, Assume, Statement
from loco.types import UNKNOWN, OpaqueType, TensorType, Type, expressions_in, meet

T = TypeVar("T")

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
        types: As inferred. Facts that came later may simplify them: see `Workspace.refine`.
        statements: What each node of the top graph has added to the facts.
        times: The facts' time after each node that added to them.
        visits: The rule runs that have not yet been checked against later facts.
        loops: For each loop that may run, the symbol that counts its trips, and their number.
        has_economised: Whether the prover has had to give up for want of effort.
    """

    def __init__(
        self,
        rules: Sequence[ShapeInferenceRule],
        *,
        assume: Assume,
        workspace: Callable[..., Workspace] = Workspace,
    ) -> None:
        self.rules = rules
        self.context = workspace(self._run_region, assume=assume)
        self.types = self.context.types
        self.errors: dict[Node, ShapeError] = {}
        self.statements: dict[Node, list[Statement]] = {}
        self.times: dict[Node, int] = {}
        self.visits: list[Visit] = []
        self.loops: dict[Node, tuple[Symbol, Dim]] = {}
        self._rule_by_class: dict[tuple[type, bool], ShapeInferenceRule | None] = {}
        self._type_of = self.types.__getitem__
        self._depth = self._expansions = 0
        self._reserve: float = RESERVE_EFFORT
        self.has_economised = False
        self._region_runs: dict[Graph, int] = {}

    @classmethod
    def for_graph(
        cls, graph: Graph, rules: Sequence[ShapeInferenceRule], *, assume: Assume
    ) -> "Engine":
        """An engine that knows a graph's input symbols and what is declared of them."""
        engine = cls(rules, assume=assume)
        graph.check_declared()
        engine.context.facts.order = input_symbols(graph)
        engine.context.declare(graph.declared)
        return engine

    def key(self, node: Node, operands: Sequence[Value] = ()) -> Hashable:
        """Nodes with equal keys have equal results, as long as the facts stay the same."""
        if isinstance(node, Literal):  # comparing the data would mean loading it
            return Literal, node.tensor.type
        return (node.schema.signature(node), *map(self._type_of, operands or node.operands))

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
        if isinstance(node, Literal) and _is_final(node.tensor.type):
            cache[key] = results = (node.tensor.type,)
            return results
        if not self._depth:
            context.mint_for(node)
        minted, outer = len(context.minted), context.is_reusable
        context.is_reusable = key is not None and not node.schema.region_names
        try:
            answer = self.infer(node) if self._depth else self.visit(node)
        finally:
            is_reusable = context.is_reusable
            context.is_reusable = outer and (is_reusable or not self._expansions)
        # The cache is replaced when facts change, so an answer that changed them is never reused.
        is_pure = cache is context.facts.cache and len(context.minted) == minted
        if is_pure and is_reusable and node not in self.errors:
            cache[key] = answer
        return answer

    def visit(
        self, node: Node, merge: Callable[[Sequence[Type]], Sequence[Type]] = tuple
    ) -> Sequence[Type]:
        """Infer a node of the top graph, recording its error or what it adds to the facts.

        Args:
            merge: Combines the answer with an earlier one, which may also fail.
        """
        context, facts = self.context, self.context.facts
        start, self._region_runs = facts.time, {}
        if node.operands:
            operands = tuple(map(context.type_with_items, node.operands))
            self.visits.append(Visit(node, operands, start))
        try:
            results = merge(self.infer(node))
        except ShapeError as error:
            facts.seek(start)
            if error.node is None:
                self._locate(error, node)
            self.errors[node] = error
            results = (FAILED,) * len(node.results)
        else:
            if context.statements:
                self.statements.setdefault(node, []).extend(context.statements)
                self.times[node] = facts.time
        context.statements = []
        return results

    def infer(self, node: Node) -> Sequence[Type]:
        """The types of a node's results."""
        context = self.context
        for operand in node.operands:
            if self.types[operand] is FAILED:
                return (FAILED,) * len(node.results)
        if node.schema.region_names:
            self.forget_regions(node)
        rule = self.rule_for(node)
        facts, allowance = context.facts, min(RULE_EFFORT + self._reserve, MAX_RULE_EFFORT)
        outer, facts.effort = facts.effort, allowance
        try:
            if rule is not None:
                results = self._by_rule(node, rule)
                if node.schema.region_names and isinstance(node, BranchOp):
                    results = settled_by_users(self, node, results)
            elif node.schema.has_expansion and not isinstance(node, Literal):
                results = self._by_expansion(node)
            else:
                results = self._builtin(node)
            if context.last_loop is not None:
                self.loops[node], context.last_loop = context.last_loop, None
            return [settled(type_, context) for type_ in results]
        except ShapeError as error:
            self._locate(error, node)
            raise
        except ExpressionTooLargeError:
            return (UNKNOWN,) * len(node.results)
        except Exception as error:
            if isinstance(error, LocoError):
                raise
            method = rule and rule.method_for(type(node))
            where = f"{type(rule).__name__}.{method.__name__}" if method else "inference"
            raise _blame(where, node, error) from error
        finally:
            self._reserve = max(self._reserve - max(allowance - facts.effort - RULE_EFFORT, 0), 0)
            self.has_economised |= facts.effort <= 0
            facts.effort = outer

    def forget_regions(self, node: Node) -> None:
        """Drop the types inside a node's regions."""
        for region in node.regions:
            self.forget_region(region)

    def forget_region(self, region: Graph) -> None:
        """Drop the types inside a graph."""
        types, aliases = self.types, self.context.aliases
        for inner in region.nodes:
            for value in inner.results:
                types.pop(value, None)
                aliases.pop(value, None)
            if inner.schema.region_names:
                self.loops.pop(inner, None)
                self.forget_regions(inner)

    def rule_for(self, node: Node) -> ShapeInferenceRule | None:
        """The rule that is written for a node. What an expansion builds gets its dialect's."""
        key = cls, is_inner = type(node), self._expansions > 0
        if key not in self._rule_by_class:
            rules = [*self.rules, PROVIDED] if is_inner else self.rules
            self._rule_by_class[key] = None if cls in (Pull, Push) else rule_for(cls, rules)
        return self._rule_by_class[key]

    def by_written_rule(self, node: Node) -> Sequence[Type]:
        """The types that the written rule gives a node, without their elements."""
        rule = self.rule_for(node)
        if rule is None:
            raise Declined(f"{type(node).__name__} has no written rule")
        return self._answer(node, rule)

    def _answer(self, node: Node, rule: ShapeInferenceRule) -> Sequence[Type]:
        context = self.context
        try:
            answer = rule.visit(node, context)
        except (Declined, ExpressionTooLargeError):
            answer = rule.declined(node, context)
        if isinstance(answer, TensorType) and isinstance(node, Op):
            return (context.refine(within_budget(node, answer, context)),)
        results = one_per_result(node, answer)
        return [context.refine(within_budget(node, type_, context)) for type_ in results]

    def _by_rule(self, node: Node, rule: ShapeInferenceRule) -> Sequence[Type]:
        results, schema = self._answer(node, rule), node.schema
        if not lacks_elements(node, results):
            return results
        if schema.has_kernel:
            return with_elements(node, results, self.context)
        known = (getattr(self.types[operand], "items", None) for operand in node.operands)
        if schema.has_expansion and not schema.region_names and any(known):
            return self._with_derived_elements(node, results)
        return results

    def _with_derived_elements(self, node: Node, results: Sequence[Type]) -> Sequence[Type]:
        """Add the elements that the expansion gives. The written rule alone states conditions.

        What the expansion assumes is kept only if it bought elements. One that assumes anything of
        its own symbols gives none, since nobody outside could check that.
        """
        context, start = self.context, len(self.context.minted)
        with context.supposing():
            try:
                pairs = zip(results, self._by_expansion(node), strict=True)
            except ShapeError:
                pairs = zip(results, results, strict=True)
            filled = [new if getattr(new, "plain", None) is old else old for old, new in pairs]
            own = set(context.minted[start:])
            assumed = [claim for kind, claim in context.statements if kind in ASSUMPTIONS]
            if filled != list(results) and all(own.isdisjoint(x.symbols) for x in assumed):
                return filled
            context.statements.clear()
        return results

    def _by_expansion(self, node: Node) -> Sequence[Type]:
        try:
            expansion = self.expand(node)
        except Declined:
            fallback = next(iter(rules_about(type(node), [*self.rules, PROVIDED])), PROVIDED)
            is_its_own = fallback.recognize(node.dialect)
            return one_per_result(
                node, (fallback if is_its_own else PROVIDED).declined(node, self.context)
            )
        return expansion.types

    def expand(self, node: Node, stand_ins: Mapping[Value, Value] | None = None) -> Expansion:
        """Build a node's expansion on the side. What that states counts as the node's own."""
        return self.expanding(node, builder_class().expansion_of, self, node, stand_ins)

    def expanding(self, node: Node, build: Callable[..., T], *arguments: object) -> T:
        """Call a function that runs a node's `expand`, and blame the node for what goes wrong."""
        if self._expansions >= MAX_NESTING:
            raise RuleError(f"{node} expands into itself, or more than {MAX_NESTING} deep")
        self._expansions += 1
        try:
            return build(*arguments)
        except ShapeError as error:
            # The fault is the node's, whose operands the user knows.
            inner, error.node, place = error.node, None, culprit(error)
            if inner is not None or place is not None:
                what = (
                    "its expansion"
                    if inner is None
                    else f"{type(inner).__name__}, in its expansion"
                )
                error.notes.append(f"found by {what}{f' at {place}' if place else ''}")
            self._locate(error, node)
            raise
        except LocoError:
            raise
        except Exception as error:
            raise _blame(f"{type(node).__name__}.expand", node, error) from error
        finally:
            self._expansions -= 1

    def attempt(self, node: Node, build: Callable[..., T], *arguments: object) -> tuple[T, bool]:
        """Like `expanding`, and whether it serves all nodes of its key. Failing states nothing."""
        context = self.context
        start, minted = context.facts.time, len(context.minted)
        outer, context.is_reusable = context.is_reusable, True
        try:
            built = self.expanding(node, build, *arguments)
            return built, context.is_reusable and len(context.minted) == minted
        except LocoError:
            context.facts.seek(start)
            raise
        finally:
            context.is_reusable = outer and (context.is_reusable or not self._expansions)

    def extend(self, node: Node) -> None:
        """Infer a node that a builder has added, and raise its error."""
        if isinstance(node, Literal) and _is_final(node.tensor.type):
            self.types[node] = node.tensor.type
            return
        facts, self._depth = self.context.facts, self._depth + 1
        start, count = facts.time, len(self.context.statements)
        if self._depth == 1 and node.schema.region_names:
            self._region_runs = {}
        try:
            self.sweep([node])
        except ShapeError:
            facts.seek(start)
            del self.context.statements[count:]
            raise
        finally:
            self._depth -= 1

    def admit_input(self, pull: Pull) -> None:
        """Infer an input that a builder has added. Its symbols are the youngest."""
        order = self.context.facts.order
        for expr in expressions_in(pull.type):
            for symbol in expr.symbols:
                order.setdefault(symbol, len(order))
        self.extend(pull)

    def bind(self, value: Value, type_: Type) -> None:
        """Give a type to an input of a region."""
        self.types[value] = settled(type_, self.context)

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
            if formula is not None and is_open and context.trust(pull, axis, formula):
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
            self.bind(pull, type_)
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


def _is_final(constant: TensorType) -> bool:
    """A small constant whose data is missing still needs symbols for its elements."""
    return constant.items is not None or not constant.is_small


def _blame(where: str, node: Node, error: Exception) -> RuleError:
    what = (
        str(error)
        if isinstance(error, ProtocolError)
        else f"raised {type(error).__name__}: {error}"
    )
    place = f"{node.location}: " if node.location else ""
    return RuleError(f"{place}{node}: {where} {what}")
