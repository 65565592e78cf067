"""What patterns and passes ask about a graph, and edit it through."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from loco.errors import GraphError, ShapeError
from loco.inference import ShapeInferenceRule, provided_rules
from loco.inference.analysis import EditableAnalysis
from loco.ir import Graph, Handle, Location, Node, Value, copy_node
from loco.rewrite.errors import RewriteError
from loco.rewrite.meanings import Meanings
from loco.rewrite.replacing import combined, detail
from loco.rewrite.rewiring import Rewiring
from loco.symbolic import Claim, Dim
from loco.types import Array, TensorType, Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder

N = TypeVar("N", bound=Node)
T = TypeVar("T")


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
        self._matched: Node | None = None
        self._analysis: EditableAnalysis | None = None
        self._meanings: Meanings | None = None
        self._has_gained = False  # whether a replacement has revealed something to build on
        self._builder: Builder | None = None
        self._attempt: ExitStack | None = None
        self._rewirings: dict[Graph, Rewiring] = {}

    @property
    def rules(self) -> list[ShapeInferenceRule]:
        """The rules that were given, then those that the dialects provide."""
        return [*self._given_rules, *provided_rules()]

    @property
    def analysis(self) -> EditableAnalysis:
        """The results of inference. Raises `ShapeError` if the graph is inconsistent."""
        if self._analysis is None:
            self._analysis, self._has_gained = (
                EditableAnalysis(self.root, *self._given_rules),
                False,
            )
        return self._analysis

    @property
    def meanings(self) -> Meanings:
        """The expansions of the graph's nodes, for patterns that look through them."""
        if self._meanings is None:
            self._meanings = Meanings(self.analysis)
        return self._meanings

    @property
    def builder(self) -> "Builder":
        """Adds canonical nodes beside the one being matched, from array code."""
        if self._builder is None:
            if self._attempt is not None:
                self._attempt.enter_context(self.analysis.tentatively())
                self._attempt.enter_context(self.graph.located(self._location))
            operands = () if self._matched is None else self._matched.operands
            self._builder = self.analysis.builder(self.graph, [*self.graph.inputs, *operands])
        return self._builder

    @property
    def _location(self) -> Location | None:
        return None if self._matched is None else self._matched.location

    def type_of(self, value: Value) -> Type:
        """All that is known of a value, old or new, in every valid run."""
        return self.analysis.type_of(value)

    def tensor(self, value: Value) -> TensorType:
        """The type of a tensor. Declines for anything else."""
        return self.analysis.tensor(value)

    def dims(self, value: Value) -> tuple[Dim, ...]:
        """The dims of a tensor. Declines if its rank is unknown."""
        return self.analysis.dims(value)

    def constant(self, value: Value) -> Array:
        """The elements of a literal, or of a small tensor. Declines unless all are numbers."""
        return self.analysis.constant(value)

    def proves(self, claim: Claim) -> bool:
        """Whether a claim about dims is known to hold in every valid run."""
        return self.analysis.proves(claim)

    def same_dims(self, first: Value, second: Value) -> bool:
        """Whether two tensors provably have one shape."""
        return self.analysis.same_dims(first, second)

    def attempt(self, rewrite: Callable[[], T]) -> T:
        """One try at a rewrite, for drivers. What its `builder` finds out is then forgotten."""
        self._builder, self._attempt = None, ExitStack()
        try:
            return rewrite()
        finally:
            if self._builder is not None:
                self._attempt.close()
            self._builder = self._attempt = None

    def add(self, node: N) -> N:
        """Add a node beside the one being matched, with that node's source location."""
        _ = self.analysis  # facts must come from the original nodes alone
        with self.graph.located(self._location):
            return self.graph.add(node)

    def add_edited(self, node: N, /, **fields: Any) -> N:
        """Like `add`, for a copy of a node in which some fields differ."""
        copy = copy_node(node, lambda value: value)
        for name, value in fields.items():
            setattr(copy, name, value)
        return self.add(copy)

    def sweep(
        self, graph: Graph, wants: Callable[[type[Node]], bool] | None = None
    ) -> Iterator[Node]:
        """The nodes of a graph or region that may be replaced, operands first.

        That leaves out inputs, outputs and any node that is removed before its turn. Each
        becomes the node being matched. `wants` picks the ops to start with.
        """
        outer = self.graph, self._matched
        try:
            for node in self.rewiring(graph).sweep(wants):
                if node not in self.frozen:
                    self.graph, self._matched, self._builder = graph, node, None
                    yield node
        finally:
            self.graph, self._matched, self._builder = *outer, None

    def rewiring(self, graph: Graph) -> Rewiring:
        """The unchecked edits on a graph or region, for drivers."""
        if graph not in self._rewirings:
            self._rewirings[graph] = Rewiring(graph)
        return self._rewirings[graph]

    def is_private(self, node: Node) -> bool:
        """Whether a node may go with its one user: nothing else reads it, and it is not frozen."""
        return node not in self.frozen and self.rewiring(self.graph).has_one_user(node)

    def can_replace(self, old: Value, new: Value) -> bool:
        """Whether `new` is consistent and provably has the type of `old`, as `replace` demands."""
        try:
            combined(self.analysis, old, new)
        except ShapeError:
            return False
        return not self.analysis.is_faulty(new.node)

    def if_it_fits(self, old: Value, new: Value) -> Value | None:
        """What a pattern returns to offer `new` only where it can replace `old`."""
        return new if self.can_replace(old, new) else None

    def replace(self, node: Node, values: Sequence[Value | Handle | None]) -> None:
        """Put one value in the place of each result, and remove whatever that leaves unused.

        None serves for a result that nothing reads. Each value must equal the result that it
        replaces in every valid run. A new value without a name takes that result's.

        Raises:
            RewriteError: If a type would change. The graph is left as it was.
        """
        graph = _graph_of(node)
        self.replace_values(_paired(node, values))
        self.rewiring(graph).discard([node])

    def replace_values(self, replacements: Mapping[Value, Value | Handle]) -> None:
        """Like `replace`, for some values of one graph, whatever nodes make them."""
        pairs = [(old, _value_for(old, new)) for old, new in replacements.items()]
        if not pairs:
            return
        try:
            types = [combined(self.analysis, old, new) for old, new in pairs]
        except ShapeError as error:
            raise RewriteError(f"the type of a result would change: {error.reason}") from None
        rewiring = self.rewiring(graph := _graph_of(pairs[0][0].node))
        are_new = [not rewiring.is_used(new.node) for _, new in pairs]
        for old, new in pairs:
            rewiring.redirect(old, new)
        rewiring.discard([old.node for old, _ in pairs])
        for (old, new), type_, is_new in zip(pairs, types, are_new, strict=True):
            self._has_gained |= detail(type_) > detail(self.type_of(old))
            self.analysis.record(new, type_)
            if is_new and new.name is None:
                new.name = old.name
                if old in graph.numbers:
                    graph.numbers.setdefault(new, graph.numbers[old])

    def refresh(self) -> bool:
        """Infer anew if replacements have revealed more than was known, and say if they have."""
        if self._analysis is None or not self._has_gained:
            return False
        self._infer_again()
        return True

    def keep_conditions(self) -> None:
        """Declare on the graph what only the removed nodes required of its inputs.

        Rewrites may have relied on those conditions, and later inference needs them to reach the
        same shapes.
        """
        if self._analysis is not None and self._analysis.orphaned_conditions():
            self._infer_again()

    def forget(self) -> None:
        """Drop all that is known, after an edit that changed what some value is."""
        self._analysis = self._meanings = None

    def _infer_again(self) -> None:
        orphans = self.analysis.orphaned_conditions()
        self.forget()
        for condition in orphans:
            if not self.proves(condition):
                self.root.declare(condition)
                self.analysis.declare(condition)


def _graph_of(node: Node) -> Graph:
    if node.graph is None:
        raise GraphError(f"{node} is not in a graph")
    return node.graph


def _paired(node: Node, values: Sequence[Value | Handle | None]) -> dict[Value, Value | Handle]:
    if len(values) != len(node.results):
        raise RewriteError(f"{len(values)} values cannot replace {len(node.results)} results")
    for old, new in zip(node.results, values, strict=True):
        if new is None and _graph_of(node).users(old):
            raise RewriteError(f"result {old.index} is in use, and has no replacement")
    return {old: new for old, new in zip(node.results, values, strict=True) if new is not None}


def _value_for(old: Value, new: Value | Handle) -> Value:
    value = new.value if isinstance(new, Handle) else new
    if not isinstance(value, Value) or value.node.graph is not old.node.graph:
        raise RewriteError(f"the replacement {value!r} is not a value of the node's graph")
    return value
