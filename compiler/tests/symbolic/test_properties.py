"""Simplification, bounds and proofs against Python's own integer arithmetic."""

import itertools

from hypothesis import assume, given
from hypothesis import strategies as st

from loco import LocoError
from loco.symbolic import (
    Condition,
    Facts,
    Symbol,
    evaluate,
    indicator,
    maximum,
    minimum,
    parse_condition,
    parse_dim,
    substitute,
)

SYMBOLS = {"a": Symbol("a"), "b": Symbol("b"), "v": Symbol("v", low=None)}
POINTS = [
    dict(zip("abv", point, strict=True))
    for point in itertools.product((0, 1, 2, 3, 4, 6, 7, 12), (0, 1, 2, 5, 8), (-5, -1, 0, 3))
]
numbers = st.integers(-4, 8).map("({})".format)


def _grow(inner):
    return st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "//", "%"]), inner),
        st.builds("({} {} {})".format, inner, st.sampled_from(["//", "%", "*"]), st.integers(2, 4)),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    )


formulas = st.recursive(st.sampled_from("aaabbv") | numbers, _grow, max_leaves=6)
comparisons = st.builds(
    "{} {} {}".format, formulas, st.sampled_from(["==", "==", "!=", "<=", ">"]), formulas | numbers
)
claims = comparisons | st.builds(
    "({} {} {})".format, comparisons, st.sampled_from(["and", "or"]), comparisons
)


def build(text, parse=parse_dim):
    try:
        parsed = parse(text)
        if isinstance(parsed, Condition):
            return parsed.substitute(SYMBOLS)
        return substitute(parsed, SYMBOLS)
    except LocoError:
        assume(False)


def defined_points(*texts):
    """Each point at which no part of any text divides by zero, with Python's values there."""
    parts = [text.replace(" and ", ", ").replace(" or ", ", ") for text in texts]
    every_part = compile(f"[{', '.join(parts)}]", "", "eval")
    values = compile(f"[{', '.join(texts)}]", "", "eval")
    for point in POINTS:
        try:
            eval(every_part, dict(point))
        except ZeroDivisionError:
            continue
        yield point, eval(values, dict(point))


def truth(claim, point):
    return claim.substitute(point) if isinstance(claim, Condition) else claim


@given(formulas)
def test_the_normal_form_and_its_text_keep_the_value(text):
    dim = build(text)
    for point, [value] in defined_points(text):
        assert evaluate(dim, point) == value
        assert eval(str(dim), dict(point)) == value


@given(formulas, formulas)
def test_commutative_operations_have_one_form(first, second):
    x, y = build(first), build(second)
    assert (x + y, x * y, minimum(x, y), maximum(x, y)) == (
        y + x,
        y * x,
        minimum(y, x),
        maximum(y, x),
    )


@given(claims)
def test_a_condition_its_text_and_its_indicator_keep_the_truth(text):
    claim = build(text, parse_condition)
    for point, [value] in defined_points(text):
        assert truth(claim, point) == value
        assert eval(str(claim), dict(point)) == value
        assert evaluate(indicator(claim), point) == value


@given(st.lists(claims, max_size=3), formulas, claims)
def test_what_follows_from_facts_holds_wherever_they_do(known, formula, question):
    facts = Facts()
    consistent = all(facts.learn(build(text, parse_condition)) for text in known)
    runs = [(p, v) for p, v in defined_points(formula, question, *known) if all(v[2:])]
    if not consistent:
        assert not runs
        return
    dim = build(formula)
    simple, (low, high) = facts.simplify(dim), facts.bounds(dim)
    reduced = facts.tidy(build(question, parse_condition))
    for point, (value, answer, *_) in runs:
        assert evaluate(simple, point) == value
        assert low is None or low <= value
        assert high is None or value <= high
        assert truth(reduced, point) == answer
