"""What each primitive costs."""

from typing import NamedTuple

from loco import shapes
from loco.dialects import canonical as c
from loco.dialects.canonical.convolution import Filtering, Pooling
from loco.dialects.canonical.linear import BiasAdd, Product
from loco.errors import Declined
from loco.inference import Analysis
from loco.ir import Node, Value, Visitor
from loco.ir.interfaces import CastOp, ElementwiseOp
from loco.symbolic import Dim, Reasoner, product


class Cost(NamedTuple):
    """Arithmetic, as numbers or formulas.

    Attributes:
        macs: The multiply-accumulates of products, convolutions and attention.
        flops: Two for each of those, and one for each other operation on an element.
    """

    macs: Dim = 0
    flops: Dim = 0

    @staticmethod
    def of_products(macs: Dim, others: Dim = 0) -> "Cost":
        """The cost of some multiply-accumulates and some other operations."""
        return Cost(macs, 2 * macs + others)


class CostRule(Visitor[Cost]):
    """The costs of ops that have no expansion, or a better count than it gives.

    Write `visit_NAME(self, node, analysis)` for each, and have the dialect provide it:
    `MY_DIALECT.provide(CostRule, MyCosts())`. A method may decline.
    """


def _count(value: Value, analysis: Analysis) -> Dim:
    return product(analysis.dims(value))


class _CanonicalCosts(CostRule, dialect=c.CANONICAL):
    def visit_Product(self, node: Product, analysis: Analysis) -> Cost:
        return Cost.of_products(_count(node, analysis) * analysis.dims(node.lhs)[-1])

    def visit_Einsum(self, node: c.Einsum, analysis: Analysis) -> Cost:
        """From the left, each product keeps the labels that are still needed."""
        inputs, arrow, output = "".join(node.equation.split()).partition("->")
        terms, dims = inputs.split(","), [analysis.dims(value) for value in node.inputs]
        if len(terms) == 1:
            return Cost(0, 0 if len(dims[0]) == len(analysis.dims(node)) else product(dims[0]))
        needed = output if arrow else "".join(x for x in inputs if inputs.count(x) == 1)
        macs: Dim = 0
        while len(terms) > 1:
            labels = "".join(dict.fromkeys(x for x in terms[0] + terms[1] if x != "."))
            kept = "".join(x for x in labels if x in needed + "".join(terms[2:]))
            every, rest = (
                shapes.einsum(Reasoner(), f"{terms[0]},{terms[1]}->...{x}", dims[:2])
                for x in (labels, kept)
            )
            macs, terms[:2], dims[:2] = macs + product(every), [f"...{kept}"], [rest]
        return Cost.of_products(macs)

    def visit_Filtering(self, node: Filtering, analysis: Analysis) -> Cost:
        places = node.input if isinstance(node, c.ConvTranspose) else node
        macs = _count(places, analysis) * product(analysis.dims(node.filters)[1:])
        return Cost.of_products(macs, 0 if node.bias is None else _count(node, analysis))

    def visit_Pooling(self, node: Pooling, analysis: Analysis) -> Cost:
        return Cost(0, _count(node, analysis) * product(node.window))

    def visit_BiasAdd(self, node: BiasAdd, analysis: Analysis) -> Cost:
        return Cost(0, _count(node, analysis))

    def visit_TensorReduce(self, node: c.TensorReduce, analysis: Analysis) -> Cost:
        return Cost(0, _count(node.input, analysis))

    visit_Accumulate = visit_ArgReduce = visit_TensorReduce

    def visit_TensorSoftmax(self, node: c.TensorSoftmax, analysis: Analysis) -> Cost:
        """A maximum, a difference, an exponential, a sum and a quotient."""
        return Cost(0, 5 * _count(node, analysis))

    def visit_FFT(self, node: c.FFT, analysis: Analysis) -> Cost:
        """The customary `5 n log2 n` for each row, whose `n` elements are two floats each."""
        length = analysis.dims(node.input)[node.axis]
        if not isinstance(length, int):
            raise Declined("no formula has the logarithm of a dim")
        return Cost(0, 5 * (length - 1).bit_length() * (_count(node.input, analysis) // 2))

    def visit_Argsort(self, node: Node, analysis: Analysis) -> Cost:
        raise Declined("its work depends on the data")

    visit_NonMaxSuppression = visit_Argsort

    def visit_Node(self, node: Node, analysis: Analysis) -> Cost:
        """The other primitives map each element, or only move or make elements."""
        is_arithmetic = isinstance(node, ElementwiseOp) and not isinstance(node, CastOp)
        is_scattering = getattr(node, "reduction", "replace") != "replace"
        counted = node.operands[-1] if is_scattering else node.results[0]
        return Cost(0, _count(counted, analysis) if is_arithmetic or is_scattering else 0)


def written_cost(node: Node, analysis: Analysis) -> Cost | None:
    """The cost that a rule gives a node, or None if none is written for it. It may decline."""
    rule = _CANONICAL if node.dialect is c.CANONICAL else node.dialect.service(CostRule)
    if rule is None or rule.method_for(type(node)) is None:
        return None
    return None if rule is _CANONICAL and node.schema.has_expansion else rule.visit(node, analysis)


_CANONICAL = _CanonicalCosts()
