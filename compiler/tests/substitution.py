"""Checks a symbolic answer against a real computation, at every small size of its symbols."""

import itertools

import numpy as np
from hypothesis import strategies as st

from loco import Declined, ShapeError
from loco.symbolic import Expr, Reasoner, Symbol, evaluate, minimum, symbols_of

A, B = Symbol("a"), Symbol("b")
RUNS = [
    dict(zip("ab", sizes, strict=True)) for sizes in itertools.product((0, 1, 2, 3, 6), repeat=2)
]

DIM = st.sampled_from(
    [A, B, A, B, 1, 1, 0, 2, 3, A + B, A + 1, 2 * A, A * B, A // 2, minimum(B, 2)]
)
INTEGER = DIM | st.sampled_from([-1, -2, -7, 7, -A, A - 1, A - B, 2 - B, -B - 1, 3 * A - 7])


def shapes_of(least=0, most=3):
    return st.lists(DIM, min_size=least, max_size=most).map(tuple)


def real(value, sizes):
    """The value with numbers in place of its symbols, at any depth."""
    if isinstance(value, list | tuple):
        return type(value)(real(item, sizes) for item in value)
    return evaluate(value, sizes) if isinstance(value, Expr) else value


def holds(reasoner, kind, sizes):
    claims = [claim for stated, claim in reasoner.statements if stated == kind]
    return all(claim.substitute(sizes) is not False for claim in claims)


def check(symbolic, oracle, *arguments, runs=RUNS, is_complete=True):
    """`symbolic(reasoner, *arguments)` must agree with `oracle(*numbers)` in every valid run.

    The oracle raises for an invalid run. With `is_complete`, such a run must break a requirement.
    """
    outcomes = []
    for sizes in runs:
        try:
            outcomes.append(oracle(*real(arguments, sizes)))
        except (ValueError, IndexError, ZeroDivisionError):
            outcomes.append(None)
    for assume in True, False:
        reasoner = Reasoner(assume=assume)
        try:
            answer = symbolic(reasoner, *arguments)
        except Declined:
            continue
        except ShapeError:
            valid = [sizes for sizes, o in zip(runs, outcomes, strict=True) if o is not None]
            assert not [sizes for sizes in valid if all(sizes.values())], "a valid run is refused"
            continue
        assert assume or all(kind not in ("assumes", "bounds") for kind, _ in reasoner.statements)
        for sizes, outcome in zip(runs, outcomes, strict=True):
            if not (holds(reasoner, "assumes", sizes) and holds(reasoner, "bounds", sizes)):
                is_ordinary = runs is RUNS and all(sizes.values()) and outcome is not None
                assert not is_ordinary, "more is assumed than that inputs are not empty"
            elif outcome is not None:
                assert holds(reasoner, "requires", sizes), (sizes, reasoner.statements)
                _assert_agrees(answer, outcome, sizes)
            elif is_complete and not reasoner.minted:
                assert not holds(reasoner, "requires", sizes), (sizes, "an invalid run passes")


def _assert_agrees(answer, outcome, sizes):
    if isinstance(answer, list | tuple | np.ndarray):
        for part, expected in zip(answer, outcome, strict=True):
            _assert_agrees(part, expected, sizes)
    elif isinstance(answer, Symbol) and answer.serial is not None:
        assert answer.low is None or answer.low <= outcome
        assert answer.high is None or outcome <= real(answer.high, sizes)
    elif answer is not None and all(s.serial is None for s in symbols_of(answer)):
        assert real(answer, sizes) == outcome, (answer, sizes)
