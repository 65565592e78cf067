"""After any edits, nothing stale can be read, and `apply` gives what a run from scratch does."""

import contextlib
import re

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import loco
from loco import UNKNOWN, Graph, GraphError, Pull, Push, Symbol, float32
from loco.dialects.canonical import CanonicalShapeInferenceRule, TensorConcat
from loco.inference import types_of
from loco.inference.state import Inference
from loco.ir import walk
from loco.symbolic import substitute
from loco.types import expressions_in, map_dims
from toy import Add, Concat, Const, Halves, If, Relu, Squeeze, ToyRule, Unique, dims, region

DIMS = st.sampled_from(["a", "b", "c", 1, 2, 4, "a + b", "unk0"])
PICKS = st.integers(0, 30)
SHAPES = st.one_of([st.lists(DIMS, min_size=2, max_size=2)] * 6) | st.sampled_from([None, ["a"]])


class Careful(ToyRule):
    def visit(self, node, context):
        if isinstance(node, Halves | Unique) and not context.dims(node.x):
            raise loco.ShapeError("a scalar has no rows")
        return super().visit(node, context)


RULES = loco.apply(Careful(), CanonicalShapeInferenceRule())


def pick(options, index):
    return options[-1 - index % len(options)]


def values_of(nodes):
    return [value for node in nodes for value in node.results]


def anonymous(types):
    """The types, with fresh symbols numbered in the order in which they turn up."""
    names = {}
    for type_ in types:
        for expr in expressions_in(type_):
            for symbol in expr.symbols:
                if symbol.serial is not None:
                    names.setdefault(symbol, Symbol(f"fresh{len(names)}"))
    return [map_dims(type_, lambda expr: substitute(expr, names)) for type_ in types]


def findings(graph):
    def plain(thing):
        return re.sub(r"unk\d+", "unk", str(thing))

    return {
        "types": anonymous([loco.type_of(value) for value in values_of(walk(graph))]),
        "errors": [plain(error) for error in loco.shape_errors(graph)],
        "conditions": [plain(constraint) for constraint in loco.conditions(graph)],
    }


class Edits(RuleBasedStateMachine):
    @initialize(shapes=st.lists(SHAPES, min_size=2, max_size=3))
    def start(self, shapes):
        self.graph = Graph()
        self.flag = self.graph.input("flag", loco.bool_, [])
        for index, shape in enumerate(shapes):
            self.graph.input(f"x{index}", float32, shape)

    def value(self, index, graph=None):
        return pick([v for v in values_of(graph or self.graph) if v is not self.flag], index)

    def place(self, index):
        """The top graph, or now and then a region."""
        return pick([*[r for node in self.graph for r in node.regions], *[self.graph] * 6], index)

    def finish(self, applies):
        scratch = self.graph.clone()
        errors = RULES.check(scratch)
        if applies:
            RULES.check(self.graph)
            assert findings(self.graph) == findings(scratch)
        elif not errors:
            self.check_nothing_is_stale(scratch)
        assert types_of(self.graph) == {v: loco.type_of(v) for v in values_of(self.graph)}

    def check_nothing_is_stale(self, scratch):
        """What can still be read may lack what the edit adds, but must hold in every valid run."""
        assert not loco.shape_errors(self.graph)
        points = [{"a": a, "b": b, "c": c} for a in (1, 2, 4) for b in (1, 2, 4) for c in (1, 2, 4)]
        needs = [*scratch.declared, *[c.condition for c in loco.conditions(scratch)]]
        valid = [p for p in points if all(need.substitute(p) is True for need in needs)]
        for point in valid[:3]:
            for constraint in loco.conditions(self.graph):
                assert (
                    constraint.kind == "assumes"
                    or constraint.condition.substitute(point) is not False
                )
            for old, new in zip(values_of(self.graph), values_of(scratch), strict=True):
                if loco.shape_known(old):
                    for pair in zip(*(loco.shape_get(v).dims for v in (old, new)), strict=True):
                        sizes = {substitute(dim, point) for dim in pair}
                        assert len(sizes) == 1 or not all(type(size) is int for size in sizes)

    @rule(
        nodes=st.lists(st.tuples(PICKS, PICKS, PICKS), max_size=4), at=PICKS, applies=st.booleans()
    )
    def add(self, nodes, at, applies):
        graph = self.place(at)
        for kind, first, second in nodes:
            x, y = self.value(first, graph), self.value(second, graph)
            options = [Relu(x), Add(x, y), Concat((x, y)), Concat((x, y), 1), Squeeze(x), Unique(x)]
            options += [Halves(x), Squeeze(x), TensorConcat((x, y), 1)]
            if graph is self.graph:
                joined = region(2, lambda g, x, y: [g.add(Concat((x, y)))])
                kept = region(2, lambda g, x, y: [g.add(Relu(x))])
                options += [If(self.flag, (x, y), joined, kept), Push(x)]
            graph.add(pick(options, kind))
        self.finish(applies)

    @rule(index=PICKS, applies=st.booleans())
    def flip_an_axis(self, index, applies):
        if concats := [node for node in walk(self.graph) if hasattr(node, "axis")]:
            node = pick(concats, index)
            node.axis = 1 - node.axis
        self.finish(applies)

    @rule(user=PICKS, new=PICKS, at=PICKS, applies=st.booleans())
    def assign_an_operand(self, user, new, at, applies):
        graph = self.place(at)
        if users := [node for node in graph if hasattr(node, "x")]:
            with contextlib.suppress(GraphError):
                pick(users, user).x = self.value(new, graph)
        self.finish(applies)

    @rule(old=PICKS, new=PICKS, at=PICKS, applies=st.booleans())
    def replace(self, old, new, at, applies):
        graph = self.place(at)
        with contextlib.suppress(GraphError):
            graph.replace(self.value(old, graph), self.value(new, graph))
        self.finish(applies)

    @rule(index=PICKS, adds_back=st.booleans(), applies=st.booleans())
    def remove(self, index, adds_back, applies):
        graph = self.graph
        if unused := [node for node in graph.nodes[2:] if not graph.users(node)]:
            node = pick(unused, index)
            if node is not self.flag and (len(graph.inputs) > 2 or not isinstance(node, Pull)):
                graph.remove(node)
                assert all(loco.type_of(value) is UNKNOWN for value in node.results)
                if adds_back:
                    graph.add(node)
        self.finish(applies)

    @rule(index=PICKS, shape=SHAPES, applies=st.booleans())
    def reshape_an_input(self, index, shape, applies):
        pick([pull for pull in self.graph.inputs if pull is not self.flag], index).shape = shape
        self.finish(applies)

    @rule(facts=st.sampled_from([[], [], ["a == 2"], ["b >= 2"]]), applies=st.booleans())
    def declare(self, facts, applies):
        if facts or self.graph.declared:
            self.graph.dim_namer.reserve(map(loco.Symbol, "abc"))  # as if inputs had had them
            self.graph.declared = map(loco.symbolic.parse_condition, facts)
        self.finish(applies)


TestEdits = Edits.TestCase
TestEdits.settings = settings(stateful_step_count=25, max_examples=3 * settings().max_examples)


def test_a_rank_found_late_does_not_make_every_edit_a_full_run():
    graph = Graph()
    x, y = graph.input("x", float32, ["n", 1, 2]), graph.input("y", float32, [5, 1, 2])
    joined = graph.add(TensorConcat((graph.add(Squeeze(x)), graph.input("z", float32, ["m", 2]))))
    graph.add(Concat((x, y), axis=1))
    last = graph.add(Concat((y, y)))
    RULES.to(graph)
    first_run = graph.annotation(Inference)
    last.axis = 1
    RULES.to(graph)
    assert (dims(joined), dims(last)) == (["m + 5", "2"], ["5", "2", "2"])
    assert graph.annotation(Inference) is first_run


def test_a_rule_that_read_a_large_constant_is_rerun_when_its_data_changes():
    class Summing(ToyRule):
        def visit_Relu(self, node, context):
            return loco.TensorType(float32, [int(context.constant(node.x).sum())])

    graph = Graph()
    data = graph.add(Const(loco.Tensor([1.0] * 20)))
    total = graph.add(Relu(data))
    for item in (2.0, 3.0):
        loco.apply(Summing()).to(graph)
        data.tensor = loco.Tensor([item] * 20)
    loco.apply(Summing()).to(graph)
    assert dims(total) == ["60"]


def test_a_region_keeps_no_types_once_its_operand_fails():
    graph = Graph()
    x, flag = graph.input("x", float32, ["n"]), graph.input("flag", loco.bool_, [])
    joined = graph.add(Concat((x, x)))
    branches = [region(1, lambda g, x: [x]) for _ in range(2)]
    graph.add(If(flag, (joined,), *branches))
    RULES.to(graph)
    joined.axis = 1
    assert len(RULES.check(graph)) == 1
    assert not loco.shape_known(branches[0].outputs[0])
