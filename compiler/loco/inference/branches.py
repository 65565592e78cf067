"""Inference through a two-way branch, for any dialect's If."""

from collections.abc import Sequence

from loco.errors import ShapeError
from loco.inference.context import Context
from loco.ir import Graph
from loco.symbolic import Claim, Dim, Expr, Symbol, all_of, equal, select
from loco.types import TensorType, Type, join


def flag_of(type_: Type) -> Dim | None:
    """The truth of a one-element tensor as 0, 1 or a formula for those, if it is known."""
    if not isinstance(type_, TensorType):
        raise ShapeError(f"a condition must be a tensor, not {type_}")
    if type_.dtype is not None and type_.dtype.kind != "bool":
        raise ShapeError(f"a condition must be bool, not {type_.dtype}")
    if any(isinstance(dim, int) and dim != 1 for dim in type_.known_dims or ()):
        raise ShapeError(f"a condition must have one element, but it is {type_}")
    flag = type_.items[0] if type_.items else None
    return flag if isinstance(flag, int | Expr) else None


def infer_if(
    context: Context,
    condition: Type,
    then_branch: Graph,
    else_branch: Graph,
    arguments: Sequence[Type],
) -> list[Type]:
    """The results of running one branch or the other on `arguments`.

    A known condition picks its branch. A branch that no valid run can take is no error.
    """
    if len(then_branch.outputs) != len(else_branch.outputs):
        counts = len(then_branch.outputs), len(else_branch.outputs)
        raise ShapeError(f"the branches have {counts[0]} and {counts[1]} outputs")
    flag = flag_of(condition)
    branches = {1: then_branch, 0: else_branch}
    outcomes: dict[int, list[Type]] = {}
    needs: dict[int, Claim] = {}
    first_local = len(context.minted)
    failure: ShapeError | None = None
    if not isinstance(flag, int):
        for truth, branch in branches.items():
            try:
                with context.supposing(flag is None or equal(flag, truth)) as possible:
                    if possible:
                        outcomes[truth] = context.call(branch, arguments)
                        needs[truth] = _needs(context, first_local)
            except ShapeError as error:
                failure = failure or error
        if len(outcomes) == 2:
            if flag is None:
                context.require(needs[1] | needs[0], "neither branch can run")
            else:
                context.require(equal(flag, 0) | needs[1], "the first branch cannot run")
                context.require(equal(flag, 1) | needs[0], "the second branch cannot run")
            return [_join(context, flag, *pair) for pair in zip(*outcomes.values(), strict=True)]
        try:
            context.require(bool(outcomes) and (flag is None or equal(flag, *outcomes)))
        except ShapeError as error:
            raise failure or error from None
        [flag] = outcomes
    return context.call(branches[flag], arguments)


def _needs(context: Context, first_local: int) -> Claim:
    """What a branch has required of the sizes outside it."""
    local = set(context.minted[first_local:])
    required = [claim for kind, claim in context.statements if kind == "requires"]
    return all_of(c for c in required if local.isdisjoint(c.symbols) and not c.divisors)


def _join(context: Context, flag: Dim | None, if_true: Type, if_false: Type) -> Type:
    local = set(context.minted)

    def formula(first: Dim, second: Dim) -> Dim | None:
        if context.proves(equal(first, second)):
            return first
        # The branch that does not run must not make the formula undefined.
        if flag is None or not all(_is_always_defined(dim, local) for dim in (first, second)):
            return None
        for truth, dim in ((1, second), (0, first)):
            with context.supposing(equal(flag, truth)):
                serves_both = context.proves(equal(first, second))
            if serves_both:
                return dim
        return select(flag, first, second)

    def dim(first: Dim, second: Dim) -> Dim:
        known = formula(first, second)
        return context.fresh() if known is None else known

    return join(if_true, if_false, dim, formula)


def _is_always_defined(dim: Dim, local: set[Symbol]) -> bool:
    return not isinstance(dim, Expr) or (not dim.divisors and local.isdisjoint(dim.symbols))
