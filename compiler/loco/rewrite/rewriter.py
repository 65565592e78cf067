"""What patterns and passes ask about a graph, and edit it through."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from loco.errors import Declined, GraphError, ShapeError
from loco.inference import ShapeInferenceRule, provided_rules
from loco.ir import Graph, Literal, Location, Node, Value, copy_node
from loco.rewrite.errors import RewriteError
from loco.rewrite.knowledge import Knowledge
from loco.rewrite.rewiring import Rewiring
from loco.symbolic import Claim, Dim, equal
from loco.types import Array, TensorType, Type
from loco.types.tensor import array_of

N = TypeVar("N", bound=Node)


class Rewriter:
    """One series of rewrites on a graph and its regions.

    The graph is inferred once, when a type is first needed, and each new node when it appears.
    Ask this object for types: only inside a pattern does `loco.type_of` keep up with the edits.

    Args:
        rules: Shape rules, which take precedence over those that the dialects provide.

    Attributes:
        root: The graph being rewritten.
        graph: The graph or region that holds the node being matched, which `add` adds to.
        frozen: Nodes that `sweep` passes over.
    """

    def __init__(self, root: Graph, rules: Sequence[ShapeInferenceRule] = ()) -> None:
        if root.owner is not None:
            raise GraphError("a region is rewritten with the graph that holds it")
        self.root = self.graph = root
        self.frozen: set[Node] = set()
        self._given_rules = rules
        self._location: Location | None = None
        self._knowledge: Knowledge | None = None
        self._rewirings: dict[Graph, Rewiring] = {}

    @property
    def rules(self) -> list[ShapeInferenceRule]:
        """The rules that were given, then those that the dialects provide."""
        return [*self._given_rules, *provided_rules()]

    @property
    def knowledge(self) -> Knowledge:
        """The results of inference. Raises `ShapeError` if the graph is inconsistent."""
        if self._knowledge is None:
            self._knowledge = Knowledge(self.root, self.rules)
        return self._knowledge

    def type_of(self, value: Value) -> Type:
        """All that is known of a value, old or new, in every valid run."""
        return self.knowledge.type_of(value)

    def tensor(self, value: Value) -> TensorType:
        """The type of a tensor. Declines for anything else."""
        type_ = self.type_of(value)
        if not isinstance(type_, TensorType):
            raise Declined(f"the value is {type_}, not a tensor")
        return type_

    def dims(self, value: Value) -> tuple[Dim, ...]:
        """The dims of a tensor. Declines if its rank is unknown."""
        return self.tensor(value).dims

    def constant(self, value: Value) -> Array:
        """The elements of a literal, or of a small tensor. Declines unless all are numbers."""
        if isinstance(value, Literal):
            return value.tensor.array
        array = array_of(self.tensor(value))
        if array.dtype.kind == "O":
            raise Declined("the value is not a constant")
        return array

    def proves(self, claim: Claim) -> bool:
        """Whether a claim about dims is known to hold in every valid run."""
        return self.knowledge.context.proves(claim)

    def same_dims(self, first: Value, second: Value) -> bool:
        """Whether two tensors provably have one shape."""
        a, b = self.tensor(first).known_dims, self.tensor(second).known_dims
        if a is None or b is None:
            return False
        return a == b or (len(a) == len(b) and all(map(self.proves, map(equal, a, b))))

    def add(self, node: N) -> N:
        """Add a node beside the one being matched, with that node's source location."""
        _ = self.knowledge  # facts must come from the original nodes alone
        with self.graph.located(self._location):
            return self.graph.add(node)

    def add_edited(self, node: N, /, **fields: Any) -> N:
        """Like `add`, for a copy of a node in which some fields differ."""
        copy = copy_node(node, lambda value: value)
        for name, value in fields.items():
            setattr(copy, name, value)
        return self.add(copy)

    def sweep(self, graph: Graph) -> Iterator[Node]:
        """The nodes of a graph or region that may be replaced, operands first.

        That leaves out inputs, outputs and any node that is removed before its turn. Each
        becomes the node being matched.
        """
        outer = self.graph, self._location
        try:
            for node in self.rewiring(graph).sweep():
                if node not in self.frozen:
                    self.graph, self._location = graph, node.location
                    yield node
        finally:
            self.graph, self._location = outer

    def rewiring(self, graph: Graph) -> Rewiring:
        """The unchecked edits on a graph or region, for drivers."""
        if graph not in self._rewirings:
            self._rewirings[graph] = Rewiring(graph)
        return self._rewirings[graph]

    def can_replace(self, old: Value, new: Value) -> bool:
        """Whether `new` is consistent and provably has the type of `old`, as `replace` demands."""
        try:
            self.knowledge.combined(old, new)
        except ShapeError:
            return False
        return not self.knowledge.is_faulty(new.node)

    def if_it_fits(self, old: Value, new: Value) -> Value | None:
        """What a pattern returns to offer `new` only where it can replace `old`."""
        return new if self.can_replace(old, new) else None

    def replace(self, node: Node, values: Sequence[Value | None]) -> None:
        """Put one value in the place of each result, and remove whatever that leaves unused.

        None serves for a result that nothing reads. Each value must equal the result that it
        replaces in every valid run. A new value without a name takes that result's.

        Raises:
            RewriteError: If a type would change. The graph is left as it was.
        """
        pairs = _paired(node, values)
        try:
            types = [self.knowledge.combined(old, new) for old, new in pairs]
        except ShapeError as error:
            raise RewriteError(f"the type of a result would change: {error.reason}") from None
        rewiring = self.rewiring(_graph_of(node))
        are_new = [not rewiring.is_used(new.node) for _, new in pairs]
        for old, new in pairs:
            rewiring.redirect(old, new)
        rewiring.discard([node])
        for (old, new), type_, is_new in zip(pairs, types, are_new, strict=True):
            self.knowledge.record(old, new, type_)
            if is_new and new.name is None:
                new.name = old.name

    def refresh(self) -> bool:
        """Infer anew if replacements have revealed more than was known, and say if they have."""
        if self._knowledge is None or not self._knowledge.has_gained:
            return False
        self._infer_again()
        return True

    def keep_conditions(self) -> None:
        """Declare on the graph what only the removed nodes required of its inputs.

        Rewrites may have relied on those conditions, and later inference needs them to reach the
        same shapes.
        """
        if self._knowledge is not None and self._knowledge.orphaned_conditions():
            self._infer_again()

    def forget(self) -> None:
        """Drop all that is known, after an edit that changed what some value is."""
        self._knowledge = None

    def _infer_again(self) -> None:
        orphans = self.knowledge.orphaned_conditions()
        self.forget()
        context = self.knowledge.context
        for condition in orphans:
            if not context.proves(condition):
                self.root.declare(condition)
                context.declare([condition])


def _graph_of(node: Node) -> Graph:
    if node.graph is None:
        raise GraphError(f"{node} is not in a graph")
    return node.graph


def _paired(node: Node, values: Sequence[Value | None]) -> list[tuple[Value, Value]]:
    graph = _graph_of(node)
    if len(values) != len(node.results):
        raise RewriteError(f"{len(values)} values cannot replace {len(node.results)} results")
    pairs = []
    for old, new in zip(node.results, values, strict=True):
        if new is None:
            if graph.users(old):
                raise RewriteError(f"result {old.index} is in use, and has no replacement")
        elif not isinstance(new, Value) or new.node.graph is not graph:
            raise RewriteError(f"the replacement {new!r} is not a value of the node's graph")
        else:
            pairs.append((old, new))
    return pairs
