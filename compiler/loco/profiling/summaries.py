"""What a node of any dialect costs, and how its result relates to its operands' memory."""

import enum
import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from loco.dialects.canonical import Shape
from loco.errors import Declined, ShapeError
from loco.inference.analysis import EditableAnalysis
from loco.ir import Graph, Literal, Node, Pull, Push, Value
from loco.ir import interfaces as kinds
from loco.profiling.costs import Cost, written_cost
from loco.symbolic import Dim, Expr, Facts, Symbol, maximum, product, substitute, total
from loco.types import TensorType

_VIEWS = (kinds.ViewOp, kinds.IdentityOp)
_MOVING = (
    *_VIEWS,
    kinds.TransposeOp,
    kinds.SliceOp,
    kinds.ConcatOp,
    kinds.PadOp,
    kinds.BroadcastOp,
)


class Access(enum.IntEnum):
    """How a node's first result depends on the elements of an operand."""

    NONE = 0
    SAME = 1
    """It is the same bytes."""
    IN_STEP = 2
    """A kernel can write each element where it has just read the operand's."""
    ANY = 3


class Summary(NamedTuple):
    """One node, with whatever it stands for.

    Attributes:
        is_counted: Whether `cost` has all of it.
        accesses: One for each operand.
    """

    cost: Cost
    is_counted: bool
    accesses: tuple[Access, ...]


class Summaries:
    """Summarises nodes by their rules, their interfaces or their expansions."""

    def __init__(self, analysis: EditableAnalysis) -> None:
        self._analysis = analysis
        self._known: dict[Hashable, Summary] = {}

    def of(self, node: Node) -> Summary:
        """The summary of a node, which is worked out once for all that are like it."""
        if isinstance(node, (Literal, Pull, Push)):
            return Summary(Cost(), True, (Access.SAME,) * len(node.operands))
        analysis = self._analysis
        key = analysis.key(node), *map(analysis.type_of, node.results)
        try:
            known = self._known.get(key)
        except TypeError:  # an attribute cannot be hashed
            return self._summary(node)
        if known is None:
            known = self._known[key] = self._summary(node)
        return known

    def _summary(self, node: Node) -> Summary:
        analysis, accesses = self._analysis, self._own_accesses(node)
        unknown = accesses or (Access.ANY,) * len(node.operands)
        try:
            if isinstance(node, kinds.BranchOp) or (node.regions and analysis.trips(node)):
                return Summary(*self._regions(node), unknown)
            if (cost := written_cost(node, analysis)) is not None:
                return Summary(cost, True, unknown)
            if self._is_free(node):
                return Summary(Cost(), True, unknown)
            expansion, _ = analysis.expansion(node)
        except (Declined, ShapeError):
            return Summary(Cost(), False, unknown)
        cost, is_counted = self._sum(expansion.graph)
        first = expansion.results[0] if expansion.results else None
        if accesses is None and first is not None:
            unknown = tuple(self._traced(expansion.graph, x, first) for x in node.operands)
        return Summary(cost, is_counted, unknown)

    def _is_free(self, node: Node) -> bool:
        """Whether it only moves elements, or works out sizes."""
        types = [self._analysis.type_of(value) for value in node.results]
        if types and all(
            isinstance(t, TensorType) and t.items and t.dtype and not t.dtype.is_float
            for t in types
        ):
            return True
        return isinstance(node, _MOVING) and node.is_plain(self._analysis)

    def _sum(self, graph: Graph) -> tuple[Cost, bool]:
        summaries = list(map(self.of, graph.nodes))
        return sum_of(s.cost for s in summaries), all(s.is_counted for s in summaries)

    def _regions(self, node: Node) -> tuple[Cost, bool]:
        """The dearest branch, or all the trips of a loop."""
        sums = [self._sum(r) for r in node.regions if self._analysis.is_reached(r)]
        costs, loop = [cost for cost, _ in sums], self._analysis.trips(node)
        if loop is None or isinstance(node, kinds.BranchOp):
            columns = zip(*costs or [Cost()], strict=True)
            cost = Cost(*[Facts().simplify(maximum(*column)) for column in columns])
        else:
            cost = Cost(*[_over_trips(each, *loop) for each in sum_of(costs)])
        return cost, all(is_counted for _, is_counted in sums)

    def _own_accesses(self, node: Node) -> tuple[Access, ...] | None:
        """What the node's interfaces say, if they say anything."""
        others = (Access.ANY,) * (len(node.operands) - 1)
        if isinstance(node, Shape):
            return (Access.NONE,)
        if not isinstance(node, kinds.Interface) or not node.operands:
            return None
        if isinstance(node, _VIEWS) and node.is_plain(self._analysis):
            return Access.SAME, *others
        if isinstance(node, kinds.NormalizingOp):
            return Access.IN_STEP, *others
        if not isinstance(node, kinds.ElementwiseOp):
            return None
        count = self._count(node.results[0])
        is_whole = (count is not None and self._count(x) == count for x in node.operands)
        return tuple(Access.IN_STEP if whole else Access.ANY for whole in is_whole)

    def _count(self, value: Value) -> Dim | None:
        dims = getattr(self._analysis.type_of(value), "known_dims", None)
        return None if dims is None else product(dims)

    def _traced(self, graph: Graph, operand: Value, result: Value) -> Access:
        """How a result of an expansion depends on one operand, over all the paths between them."""
        found, computed = {operand: Access.SAME}, set[Value]()
        for node in graph.nodes:
            pairs = zip(node.operands, self.of(node).accesses, strict=True)
            paths = [max(found[x], own) for x, own in pairs if own and found.get(x)]
            if paths and isinstance(node, kinds.NormalizingOp) and node.operands[0] in computed:
                paths.append(Access.ANY)  # the kernel would have to keep a row somewhere
            if paths:
                found.update(dict.fromkeys(node.results, Access.ANY))
                found[node.results[0]] = max(paths)
            is_read = not isinstance(node, (*_VIEWS, kinds.CastOp))
            if is_read or not computed.isdisjoint(node.operands[:1]):
                computed.update(node.results)
        return found.get(result, Access.NONE)


def sum_of(costs: Iterable[Cost]) -> Cost:
    """The cost of doing all of them."""
    columns: Sequence[Sequence[Dim]] = list(zip(*costs, strict=True))
    return Cost(*map(total, columns))


def _over_trips(each: Dim, index: Symbol, trips: Dim) -> Dim:
    """The sum over the trips. Where `each` is no polynomial in the index, an end's times all."""
    if not isinstance(each, Expr) or index not in each.atoms:
        return each * trips
    if any(index in atom.atoms for monomial in each.terms for atom in monomial if atom.args):
        return maximum(*[substitute(each, {index: end}) for end in (0, trips - 1)]) * trips
    degree = max(monomial.count(index) for monomial in each.terms)
    differences, parts = [substitute(each, {index: i}) for i in range(degree + 1)], []
    for order in range(1, degree + 2):  # Newton's series, summed term by term
        choices = product(trips - i for i in range(order)) // math.factorial(order)
        parts.append(differences[0] * choices)
        differences = [b - a for a, b in itertools.pairwise(differences)]
    return total(parts)
