"""Types and facts that outlive the nodes that they were inferred from."""

from collections.abc import Iterable, Sequence

from loco.errors import ShapeError
from loco.inference import ShapeInferenceRule, apply
from loco.inference.engine import FAILED
from loco.inference.state import Inference
from loco.ir import Graph, Literal, Node, Pull, Value, by_position
from loco.symbolic import Condition, Dim, equal, symbols_of
from loco.types import UNKNOWN, TensorType, Type, meet

_MAX_USERS_CHECKED = 64  # keeps a long chain from being walked once for each link


class Knowledge:
    """One run of inference, extended to new nodes as they appear.

    A rewrite keeps every value the same in every valid run of the original graph. So what was
    inferred stays true, even after the node that required it has gone, and no edit calls for a
    rerun. Nothing is assumed, since a rewrite must also be right for empty inputs.

    Attributes:
        has_gained: Whether a replacement has revealed something that a new run could build on.
    """

    def __init__(self, graph: Graph, rules: Sequence[ShapeInferenceRule]) -> None:
        self._engine = Inference(graph, rules, assume=False).engine
        if self._engine.errors:
            apply(*rules, assume=False).to(graph)  # raises the first, with the origins of its dims
        self.context = self._engine.context
        self.has_gained = False
        self._statements = dict(self._engine.statements)

    def type_of(self, value: Value) -> Type:
        """The value's type, which is inferred now if its node is new."""
        type_ = self._raw_type(value)
        return UNKNOWN if type_ is FAILED else self.context.refine(type_)

    def is_faulty(self, node: Node) -> bool:
        """Whether the node cannot run, as may be so in a branch that is never taken."""
        return any(self._raw_type(result) is FAILED for result in node.results)

    def error_in(self, nodes: Iterable[Node]) -> ShapeError | None:
        """The first inconsistency among some new nodes."""
        return next((self._engine.errors[node] for node in nodes if self._fails(node)), None)

    def _fails(self, node: Node) -> bool:
        return self.is_faulty(node) and node in self._engine.errors

    def _raw_type(self, value: Value) -> Type:
        types = self._engine.types
        pending = [value]
        while value not in types:
            node = pending[-1].node
            if untyped := [operand for operand in node.operands if operand not in types]:
                pending += untyped
            elif pending.pop() not in types:
                self._infer(node)
        return types[value]

    def _infer(self, node: Node) -> None:
        if isinstance(node, Pull) and node.graph and node.graph.owner:
            self._engine.types[node] = UNKNOWN  # only its owner can say what it is passed
            return
        with self.context.facts.scope():  # it may lie in a branch, whose needs must not escape
            self._engine.sweep([node])

    def combined(self, old: Value, new: Value) -> Type:
        """What is known of two values that are the same. Raises `ShapeError` if they differ."""
        before, after = self.type_of(old), self.type_of(new)
        if before is after:
            return before
        graph = old.node.graph
        is_nested = graph is not None and graph.owner is not None

        def unify(first: Dim, second: Dim) -> Dim:
            # A region's own facts are not kept, and data-dependent sizes have no formula to check.
            verdict = self.context.decide(equal(first, second))
            is_checkable = not (is_nested or _is_minted(first) or _is_minted(second))
            if verdict is False or (verdict is None and is_checkable):
                raise ShapeError(f"dims differ: {first} and {second}")
            return second if _is_minted(first) and not _is_minted(second) else first

        if isinstance(before, TensorType) and isinstance(after, TensorType):
            _check_known(before, after, new)
            if before.layout is None and after.layout and not after.layout.is_blocked:
                self._check_users(old, after)
            else:
                before = _with_layout_of(before, after)
        type_ = meet(before, after, unify)
        return after if isinstance(new, Literal) else type_

    def _check_users(self, old: Value, labelled: TensorType) -> None:
        """Refuse a plain layout that the value did not have, if that clashes further on."""
        graph, engine = old.node.graph, self._engine
        assert graph is not None
        changed, pending = {old: self._raw_type(old)}, graph.users(old)
        engine.types[old] = labelled
        try:
            while pending and len(changed) < _MAX_USERS_CHECKED:
                user = min(pending, key=by_position)
                pending.remove(user)
                known = list(map(self._raw_type, user.results))
                with self.context.facts.scope():
                    types = engine.infer(user)
                for result, was, now in zip(user.results, known, types, strict=True):
                    if getattr(was, "layout", None) != getattr(now, "layout", None):
                        changed.setdefault(result, was)
                        engine.types[result] = now
                        pending += [x for x in graph.users(result) if x not in pending]
        finally:
            engine.types.update(changed)
            self.context.statements = []

    def record(self, old: Value, new: Value, type_: Type) -> None:
        """Give the result of `combined` to a value that takes the place of another."""
        self.has_gained |= _detail(type_) > _detail(self.type_of(old))
        self._engine.types[new] = type_

    def orphaned_conditions(self) -> list[Condition]:
        """What nodes that have since been removed or rewired required of the input dims."""
        return [
            condition
            for node, statements in self._statements.items()
            if node.graph is None or node.regions
            for kind, condition in statements
            if kind == "requires" and all(symbol.serial is None for symbol in condition.symbols)
        ]


def _check_known(before: TensorType, after: TensorType, new: Value) -> None:
    lacks_dtype = before.dtype is not None and after.dtype is None
    if lacks_dtype or (before.known_dims is not None and after.known_dims is None):
        raise ShapeError(
            f"{before} would become {after}; is there a rule for {type(new.node).__name__}?"
        )


def _with_layout_of(before: TensorType, after: TensorType) -> TensorType:
    """A plain layout is only a label: no user needs it, and the new value must not be given it."""
    if before.layout == after.layout or UNKNOWN in (before, after):
        return before
    if after.layout is not None or (before.layout and before.layout.is_blocked):
        raise ShapeError(f"layouts differ: {before.layout} and {after.layout}")
    return before.with_dims(before.known_dims)


def _is_minted(dim: Dim) -> bool:
    return any(symbol.serial is not None for symbol in symbols_of(dim))


def _detail(type_: Type) -> int:
    """Grows as a tensor's rank, dims and integer elements become known."""
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        return 0
    items = [item for item in type_.items or () if isinstance(item, int)]
    return 1 + len(items) + sum(not _is_minted(dim) for dim in type_.known_dims)
