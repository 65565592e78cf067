import gc
import pickle
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loco import LocoError, ShapeError
from loco.symbolic import (
    DimNamer,
    Facts,
    Reasoner,
    Symbol,
    equal,
    parse_condition,
    parse_dim,
    total,
)


def knowing(*conditions):
    facts = Facts(map(Symbol, "abhw"))
    assert all(facts.learn(parse_condition(text)) for text in conditions)
    return facts


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("h//2//2", "h//4"),
        ("(h + 2)//2", "h//2 + 1"),
        ("2*(h//2) + h%2", "h"),
        ("max(w, h)", "max(h, w)"),
        ("(h - 3)//2 + 1", "(h - 1)//2"),
        ("h%12//4 - h//4%3", "0"),
        ("(h%12 + w)%4", "(h + w) % 4"),
        ("h + (7 - h%7)%7", "7*((h + 6)//7)"),
        ("(6*h + 4)//4", "h + h//2 + 1"),
        ("(12*b*h + 12*b*w)//(4*b)", "3*h + 3*w"),
        ("(a + b)*(h + 1)//(a + b)", "h + 1"),
        ("3 - h", "3 - h"),
        ("-(h//2)", "-(h//2)"),
    ],
)
def test_normal_forms(text, printed):
    assert str(parse_dim(text)) == printed


def test_stacked_windows_give_one_division():
    size = Symbol("h")
    for _ in range(5):
        size = (size + 2 - 3) // 2 + 1
    assert str(size) == "(h + 31)//32"
    for _ in range(195):
        size = (size - 1) // 2 + 1
    assert str(size) == f"(h + {2**200 - 1})//{2**200}"


@pytest.mark.parametrize(
    ("known", "claim", "answer"),
    [
        (["w >= 1"], "h*w >= h", True),
        ([], "h*w >= h", None),
        ([], "h % 7 <= 6", True),
        ([], "h//2 <= h", True),
        ([], "max(a - b, b - a) >= 0", True),
        ([], "min(a, b) <= max(a, h)", True),
        ([], "h + 1 == 0", False),
        (["a + b >= 1", "h >= 1"], "h*a + h*b >= 1", True),
        (["a <= b", "b <= h"], "a <= h", True),
        (["h % 8 == 0"], "h % 4 == 0", True),
        (["h % 2 == 0"], "h == 3", False),
        (["a == b", "b <= 4"], "a < 5", True),
        (["a != b"], "a == b", False),
    ],
)
def test_proofs(known, claim, answer):
    assert knowing(*known).decide(parse_condition(claim)) is answer


@pytest.mark.parametrize(
    ("known", "claim", "plain"),
    [
        ([], "h == min(h, 512) or h == 1 or min(h, 512) == 1", "h <= 512"),
        ([], "2*(h//2) == h", "h % 2 == 0"),
        (["h % 2 == 0"], "2*(h//4) == h//2", "h % 4 == 0"),
        ([], "(h - 1)//4 >= 2", "h >= 9"),
        ([], "a*b >= 1", "a >= 1 and b >= 1"),
    ],
)
def test_conditions_are_reduced(known, claim, plain):
    assert str(knowing(*known).tidy(parse_condition(claim))) == plain


@pytest.mark.parametrize(
    ("known", "text", "plain"),
    [
        (["h <= 512"], "min(h, 512)", "h"),
        (["h % 4 == 0"], "4*((h + 3)//4)", "h"),
        (["w == a + b"], "w - b", "a"),
        (["a == b"], "a + b", "2*a"),
        (["8 <= h <= 15"], "h//8", "1"),
    ],
)
def test_facts_simplify(known, text, plain):
    assert str(knowing(*known).simplify(parse_dim(text))) == plain


def test_a_square_is_bounded_across_zero():
    value = Symbol("v", -2, 3)
    assert Facts().bounds(value * value) == (0, 9)


def test_undecided_is_never_read_as_a_truth_value():
    with pytest.raises(TypeError, match="depends on the run"):
        bool(Symbol("n") > 3)


def test_a_requirement_that_needs_empty_inputs_is_an_error():
    with pytest.raises(ShapeError, match="only for empty inputs"):
        Reasoner().unify(Symbol("n"), 2 * Symbol("n"))


def test_only_what_follows_from_non_empty_inputs_is_assumed():
    reasoner, past, seq = Reasoner(), Symbol("past"), Symbol("seq")
    assert not reasoner.assume(seq >= 2)
    assert not reasoner.assume(reasoner.fresh() >= 1)
    assert reasoner.assume(past + seq >= 1)
    assert [(kind, str(c)) for kind, c in reasoner.statements] == [("assumes", "past + seq >= 1")]
    assert not Reasoner(assume=False).assume(seq >= 1)


def test_a_declared_range_overrides_assumptions():
    reasoner, seq = Reasoner(), Symbol("seq")
    reasoner.declare([seq <= 512])
    assert not reasoner.assume(seq >= 1)


def test_facts_do_not_escape_a_supposition():
    reasoner, n = Reasoner(), Symbol("n")
    with reasoner.supposing(n >= 5):
        reasoner.require(equal(n, 7))
        assert reasoner.simplify(n) == 7
    assert reasoner.simplify(n) is n
    assert not reasoner.statements


def test_input_dims_as_people_write_them():
    dims = [
        "past",
        "seq",
        "past + seq",
        "batch size",
        "batch_size",
        "a-b",
        "?",
        -1,
        None,
        "in",
        "3",
    ]
    assert list(map(str, DimNamer(dims).dims("x:0", dims))) == [
        *["past", "seq", "past + seq", "batch_size_2", "batch_size", "a_b"],
        *["x_0_dim6", "x_0_dim7", "x_0_dim8", "in_", "3"],
    ]


@given(st.text("ab01 +-*/%(),<=>.minax#\\'\0é", max_size=14) | st.text(max_size=8))
def test_any_text_parses_or_raises_our_error(text):
    for parse in (parse_dim, parse_condition):
        try:
            parsed = parse(text)
        except LocoError:
            continue
        assert isinstance(parsed, bool) or parse(str(parsed)) == parsed


def test_expressions_survive_pickling_and_are_not_kept_alive():
    expr = parse_dim("min(rare, 4) + rare//3")
    assert pickle.loads(pickle.dumps(expr)) is expr
    reference = weakref.ref(expr)
    del expr
    gc.collect()
    assert reference() is None


def test_a_wide_sum_prints():
    assert str(total(Symbol(f"s{i}") for i in range(10_000))).count("+") == 9_999
