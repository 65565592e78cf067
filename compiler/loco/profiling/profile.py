"""The costs and the memory of one graph."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping

from loco.errors import LocoError
from loco.garbage import collector_paused
from loco.inference import Constraint, ShapeInferenceRule
from loco.inference.analysis import EditableAnalysis
from loco.ir import Function, Graph, Literal, Node, Pull, Push, Value, callees, has_effects, walk
from loco.profiling.costs import Cost
from loco.profiling.liveness import Activations, Reuse
from loco.profiling.plans import MemoryPlan
from loco.profiling.sizes import capacity_of
from loco.profiling.summaries import Access, Summaries, sum_of
from loco.symbolic import Dim
from loco.symbolic.reasoner import Assume
from loco.types import Tensor, TensorType


class Profile:
    """The costs and the memory of a graph of any dialect, as formulas. It needs no weights.

    Each part is worked out when it is first asked for, so do not edit the graph meanwhile.

    Args:
        rules: Shape rules, which take precedence over those that the dialects provide.
        assume: As for `apply`. By default the formulas also hold for empty inputs.

    Raises:
        ShapeError: If the graph is inconsistent.
    """

    def __init__(self, graph: Graph, *rules: ShapeInferenceRule, assume: Assume = "bounds") -> None:
        self.graph, self._rules = graph, rules
        self.analysis = EditableAnalysis(graph, *rules, assume=assume)
        self._summaries = Summaries(self.analysis)

    @functools.cached_property
    @collector_paused
    def costs(self) -> dict[Node, Cost]:
        """The cost of each node, with its regions. A branch counts its dearer side."""
        nodes = [node for node in self.graph.nodes if not isinstance(node, (Literal, Pull, Push))]
        return {node: self._summaries.of(node).cost for node in nodes}

    @functools.cached_property
    def total(self) -> Cost:
        """The cost of all nodes."""
        return sum_of(self.costs.values())

    @functools.cached_property
    def uncounted(self) -> list[Node]:
        """The nodes of which some or all of the cost is not known, and so is in no total."""
        return [node for node in self.costs if not self._summaries.of(node).is_counted]

    @functools.cached_property
    def weights(self) -> list[Tensor]:
        """The constants that are read, other than single numbers, shapes and axes."""
        return list({id(tensor): tensor for tensor in _weights(self.graph, set())}.values())

    @property
    def parameters(self) -> int:
        """The number of elements in the weights."""
        return sum(math.prod(tensor.shape) for tensor in self.weights)

    @functools.cached_property
    def parameter_bytes(self) -> int:
        """The room that the weights take. Strings do not count."""
        return sum(tensor.nbytes for tensor in self.weights if tensor.dtype.bits)

    @property
    def unsized(self) -> list[Value]:
        """The activations whose bytes no formula gives, such as strings. No plan has them."""
        return [value for value, size in self._sizes.items() if size is None]

    def conditions(self) -> list[Constraint]:
        """What the graph requires of its inputs, and what the formulas assume."""
        return self.analysis.conditions()

    @collector_paused
    def plan(
        self,
        *,
        alignment: int = 16,
        aliases: Callable[[Node], bool] | None = None,
        overwrites: Callable[[Node], bool] | None = None,
        near: Mapping[str, int] | None = None,
    ) -> MemoryPlan:
        """An order of running and an arena that hold at every size.

        Args:
            alignment: What every offset is a multiple of.
            aliases: Whether a node's first result is the very bytes of its first operand. By
                default, that of a view or an identity is.
            overwrites: Whether a node may write its result over an operand of the same size that
                nothing reads later. By default elementwise ops, norms and softmax may.
            near: The sizes of dims at which the plan is to be best; by default 32.
        """
        if not isinstance(alignment, int) or alignment < 1:
            raise LocoError(f"the alignment must be a positive integer, not {alignment!r}")
        known = self.graph.dim_namer.names
        if strays := [name for name in near or () if name not in known and name[:3] != "unk"]:
            raise LocoError(f"there is no dim {strays[0]!r}; there are {', '.join(sorted(known))}")
        sizes = {value: size for value, size in self._sizes.items() if size is not None}
        reuses = {
            node: self._reuse(node, sizes, aliases, overwrites)
            for node in self.costs
            if node.results and node.results[0] in sizes
        }
        activations = Activations(self.graph, sizes, reuses)
        return MemoryPlan(activations, self.analysis, self._rules, alignment, near or {})

    @functools.cached_property
    def _sizes(self) -> dict[Value, Dim | None]:
        """The room for each input, and for each value that depends on one or on chance."""
        capacity = functools.cache(lambda type_: capacity_of(type_, self.analysis))
        sizes: dict[Value, Dim | None] = {}
        for node in self.graph.nodes:
            varies = (
                isinstance(node, Pull) or node.is_random or (node.operands and has_effects(node))
            )
            if not isinstance(node, Push) and (
                varies or not sizes.keys().isdisjoint(node.operands)
            ):
                for value in node.results:
                    sizes[value] = capacity(self.analysis.type_of(value))
        return sizes

    def _reuse(
        self,
        node: Node,
        sizes: Mapping[Value, Dim],
        aliases: Callable[[Node], bool] | None,
        overwrites: Callable[[Node], bool] | None,
    ) -> Reuse:
        result, accesses = node.results[0], self._summaries.of(node).accesses
        pairs = [(x, a) for x, a in zip(node.operands, accesses, strict=True) if x in sizes]
        alike = {x: access for x, access in pairs if sizes[x] == sizes[result]}
        for operand, access in alike.items():
            is_first = operand is node.operands[0]
            if aliases(node) and is_first if aliases else access is Access.SAME:
                return Reuse(viewed=operand)
        if overwrites is not None:
            return Reuse(overwritten=tuple(alike) if overwrites(node) else ())
        if len(node.results) > 1:
            return Reuse()
        # A view of the same memory may be another operand, which the node reads out of step.
        is_safe = all(access in (Access.NONE, Access.IN_STEP) for x, access in pairs if x in alike)
        return Reuse(overwritten=tuple(x for x in alike if is_safe and alike[x] is Access.IN_STEP))


def _weights(graph: Graph, seen: set[Function]) -> Iterator[Tensor]:
    nodes = list(walk(graph))
    for node in dict.fromkeys(value.node for user in nodes for value in user.operands):
        if isinstance(node, Literal) and math.prod(node.tensor.shape) > 1:
            type_ = TensorType(node.tensor.dtype, node.tensor.shape)
            if not (
                type_.is_small and node.tensor.dtype.name in ("int64", "int32") and type_.rank == 1
            ):
                yield node.tensor
    for function in [f for node in nodes for f in callees(node) if f not in seen]:
        seen.add(function)
        yield from _weights(function.body, seen)
