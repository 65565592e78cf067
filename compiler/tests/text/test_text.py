import ast
import dataclasses
import enum
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loco
from loco import DType, FormatError, Graph, Symbol, Tensor, TensorType, Value, float32, testing
from loco.dialects.canonical import CanonicalShapeInferenceRule, ConstGen
from loco.layout import Layout
from loco.text import dialects_in, from_text, load, save, to_text
from loco.types import OpaqueType, OptionalType, SequenceType
from toy import Concat, Halves, If, Relu, ToyRule, infer, region

ODD = loco.Dialect("an odd-name")


class Mode(enum.Enum):
    FAST = 1


class Flags(enum.Flag):
    A = 1
    B = 2


class Pair(NamedTuple):
    low: int
    mode: Mode


@dataclasses.dataclass(frozen=True)
class Box:
    pairs: tuple[Pair, ...]


@attrs.frozen
class Scale:
    _factor: float


@loco.op(ODD)
class Holder(loco.Op):
    anything: Any = 0.0
    record: Box | Scale | Flags | None = None
    gaps: Sequence[Value | None] = ()
    remark: str = attrs.field(default="", eq=False)


def holding(*nodes):
    graph = Graph()
    for node in nodes:
        graph.add(node)
    return graph


def round_trip(graph):
    text = to_text(graph, whole=True)
    copy = from_text(text)
    testing.assert_same_graph(graph, copy)
    assert text.isprintable() or all(line.isprintable() for line in text.split("\n"))
    return copy


GOLDEN = """\
loco(version=1, name="demo")
# requires (n + past) % 2 == 0 (Halves 'halve')
assert n <= 512
past = Pull(float32[past, 64])
_0 = Pull(float32[n, 64], name="new:0")
flag = Pull(bool[()])
cache = toy.Concat((past, _0))  # float32[n + past, 64]
low, _1 = toy.Halves(cache, name="halve")  # float32[(n + past)//2, 64]; float32[(n + past)//2, 64]
def then_branch_0():
    _2 = Pull()  # float32[(n + past)//2, 64]
    _3 = toy.Relu(_2)  # float32[(n + past)//2, 64]
    Push(_3)  # float32[(n + past)//2, 64]
def else_branch_1():
    _4 = Pull()  # float32[(n + past)//2, 64]
    Push(_4)  # float32[(n + past)//2, 64]
_5 = toy.If(flag, (low,), then_branch=then_branch_0, else_branch=else_branch_1)  # float32[(n + past)//2, 64]
Push(_5, name="y")  # float32[(n + past)//2, 64]
"""  # noqa: E501


def demo():
    graph = Graph("demo")
    graph.declare("n <= 512")
    parts = graph.input("past", float32, ["past", 64]), graph.input("new:0", float32, ["n", 64])
    flag = graph.input("flag", loco.bool_, [])
    low, _ = graph.add(Halves(graph.add(Concat(parts, name="cache")), name="halve")).results
    low.name = "low"
    branches = region(1, lambda g, x: [g.add(Relu(x))]), region(1, lambda g, x: [x])
    graph.output("y", graph.add(If(flag, (low,), *branches)))
    return graph


def test_the_text_shows_types_conditions_and_regions():
    graph = demo()
    infer(graph)
    assert to_text(graph) == GOLDEN
    testing.assert_same_graph(from_text(GOLDEN), graph)


@given(testing.graphs())
def test_random_graphs_read_back_and_print_the_same(sample):
    copy = round_trip(sample.graph)
    for graph in (sample.graph, copy):
        loco.apply(CanonicalShapeInferenceRule()).check(graph)
    assert to_text(copy) == to_text(sample.graph)


@given(
    st.lists(
        st.none() | st.sampled_from(["x", "_0", "_", "if", "ﬁ"]) | st.text(), min_size=6, max_size=6
    )
)
def test_any_name_stays_text(names):
    graph = Graph(names[0])
    x = graph.add(loco.Pull(name=names[1]))
    halves = graph.add(Halves(x, name=names[2]))
    halves.results[0].name, halves.results[1].name = names[3:5]
    graph.add(loco.Push(halves.results[1], name=names[5]))
    loco.apply(ToyRule()).check(graph)
    round_trip(graph)


N, BOUNDED = Symbol("n"), Symbol("n", 1, Symbol("a b"))


@pytest.mark.parametrize(
    "value",
    [
        *(-0.0, math.inf, -math.inf, math.nan, 1e300, -(2**70), True, None, ..., 1 - 2j),
        *("'\"\\\n\0\ud800é", b"\xff'", ((), (1,), ("a", 2.5)), slice(None, -1), np.int32(7)),
        *({"a": (1,)}, frozenset({1, "a"}), loco.bool_, loco.Domain.BIAS, Layout.of("NCHW8c")),
        (N // 2 + 1, BOUNDED + N, Symbol("float32"), Symbol("unk0", None, None, 0)),
        *(loco.UNKNOWN, TensorType(None, [N]), TensorType(float32, None), OpaqueType("map", (1,))),
        TensorType(float32, [1, N, 2, 2], domain=loco.Domain.FEATURE, layout=Layout.of("NCHW")),
        TensorType(loco.int64, [2], items=(N, None), span=(0, N)),
        OptionalType(SequenceType(float32, (None, N), 1, (TensorType(float32, [1, N]),))),
        Tensor(np.ones((1, 2, 3, 4), np.int8), layout="NHWC"),
    ],
    ids=ascii,
)
def test_attribute_values_read_back(value):
    round_trip(holding(Holder(value)))


@pytest.mark.parametrize("record", [Box((Pair(1, Mode.FAST),)), Scale(0.5), Flags.A | Flags.B])
def test_the_classes_that_annotations_name_read_back(record):
    [node] = round_trip(holding(Holder(record=record, remark="dropped"))).nodes
    assert (type(node.record), node.remark) == (type(record), "")


def test_gaps_and_the_order_of_the_interface_read_back():
    graph = Graph()
    x, y = graph.input("x", None, None), graph.input("y", None, None)
    first, second = graph.output("x", x), graph.output("z", y)
    graph.add(Holder(gaps=(None, first)))
    graph.reorder([y, x, second, first])
    round_trip(graph)


def test_an_attribute_without_a_text_form_is_shown_but_not_saved(tmp_path):
    graph = holding(Holder(object(), name="h"))
    assert 'unwritable("object")' in to_text(graph)
    with pytest.raises(FormatError, match="Holder 'h' cannot be written"):
        save(graph, tmp_path / "g.loco")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [d for d in DType.by_name.values() if d.bits], ids=str)
def test_constants_keep_every_bit(dtype):
    random = np.random.default_rng(0)
    for shape in [(), (0, 3), (2, 4), (101,)]:
        raw = random.bytes(dtype.byte_size(math.prod(shape)))
        raw = bytes(byte & 1 for byte in raw) if dtype is loco.bool_ else raw
        tensor = Tensor.from_bytes(raw, dtype, shape)
        [node] = round_trip(holding(ConstGen(tensor))).nodes
        assert node.tensor.tobytes() == tensor.tobytes()


def test_short_constants_are_legible():
    graph = holding(ConstGen(Tensor([0.1, -math.inf], float32)), ConstGen(Tensor(["a", "b\n"])))
    assert "float32[2], [0.1, -inf]" in to_text(round_trip(graph))


def test_large_constants_are_elided_on_screen_and_whole_in_a_file(tmp_path):
    graph = holding(ConstGen(Tensor(np.arange(100))), ConstGen(Tensor(np.arange(101))))
    shown, elided = from_text(to_text(graph)).nodes
    assert (shown.tensor, elided.tensor.shape) == (graph.nodes[0].tensor, (101,))
    with pytest.raises(loco.Declined):
        elided.tensor.array  # noqa: B018
    round_trip(elided.graph)
    save(graph, tmp_path / "g.loco")
    testing.assert_same_graph(load(tmp_path / "g.loco"), graph)


def test_a_file_reads_the_same_as_editors_save_it(tmp_path):
    path = tmp_path / "demo.loco"
    for text in ["\ufeff" + GOLDEN, GOLDEN.replace("\n", "\r\n"), GOLDEN.replace("    ", "\t")]:
        path.write_bytes(text.encode())
        testing.assert_same_graph(load(path), demo())
    testing.assert_same_graph(from_text("\n  " + GOLDEN.replace("\n", "\n  ")), demo())
    assert load(path).inputs[0].location == (str(path), 4)
    path.write_bytes(GOLDEN.encode("utf-16"))
    with pytest.raises(FormatError, match="not UTF-8"):
        load(path)


def test_dialects_are_found_without_reading_strings_or_comments():
    text = to_text(holding(Holder("evil.Op(", Flags.A))) + "com.x.Y(a)  # no.Op(\n" + GOLDEN
    assert dialects_in(text) == ["an odd-name", "com.x", "toy"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = toy.Relu(", "never closed"),
        ("y = toy.Rellu(x)", "did you mean Relu"),
        ("y = nowhere.Relu(x)", "dialect 'nowhere' is not loaded"),
        ("y = toy.Relu(z)", "no value called z"),
        ("y = toy.Relu()", "Relu needs x"),
        ("y = toy.Relu(x, x)", "has 1 fields"),
        ("y = toy.Relu(x, x=x)", "given twice"),
        ("y = toy.Relu(None)", "x must be Value"),
        ("y = toy.Concat((x,), axs=1)", "did you mean axis"),
        ("y = toy.Concat((x,), axis='1')", "axis must be int"),
        ("y = toy.Halves(x)", "2 results, not 1"),
        ("y = canonical.Split(x, 10000000000000)", "results, not 1"),
        ("y = toy.Const(Tensor(int8[2], [1]))", "list of 2 items"),
        ("y = toy.Const(Tensor(int8[1], [1.5]))", "cannot hold 1.5"),
        ("y = toy.Const(Tensor(float16[1], [1e9]))", "overflow"),
        ("y = toy.Const(Tensor(int8[9], 'AAAA'))", "bytes"),
        ("y = Pull(__import__('os').getcwd())", "not a value"),
        ("import os", "not a node"),
        ("def unused(): pass", "no node takes"),
        ("assert 1 > 2", "can never hold"),
    ],
)
def test_an_error_gives_the_line_and_the_cause(line, message):
    with pytest.raises(FormatError, match=f"^<text>:3: .*{message}"):
        from_text(f"loco(version=1)\nx = Pull()\n{line}\n")


@pytest.mark.parametrize(("text", "message"), [("", "starts with"), ("loco(version=2)", "not 2")])
def test_the_version_is_checked(text, message):
    with pytest.raises(FormatError, match=message):
        from_text(text)


SEED = GOLDEN + "c = canonical.ConstGen(Tensor(int64[2], [1, -1]))\ncanonical.Reshape(cache, c)\n"
TOKENS = re.findall(r'"[^"]*"|\w+|\s+|.', re.sub("#.*", "", SEED))
EXTRAS = ["...", "None", "-", "*", "**", "1e999", "b''", "{}", "()", "\0", "[" * 300, "-" * 9000]
EXTRAS += ["lambda: 0", "dim(n)", "symbol", "reorder", "results", "TensorType", "9" * 30, "\ud800"]


@settings(max_examples=settings().max_examples * 5)
@given(
    st.lists(
        st.tuples(st.integers(0, len(TOKENS) - 1), st.sampled_from(["", *TOKENS, *EXTRAS])),
        max_size=2,
    )
)
def test_damaged_text_only_ever_raises_our_errors(changes):
    text = "".join((dict(enumerate(TOKENS)) | dict(changes)).values())
    dialects_in(text)
    try:
        graph = from_text(text)
    except FormatError:
        return
    ast.parse(to_text(round_trip(graph)))
