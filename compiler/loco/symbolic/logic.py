"""Truth values as the integers 0 and 1, so that comparisons and choices stay formulas."""

from loco.symbolic.conditions import Claim, Junction, Relation
from loco.symbolic.expr import Dim, maximum, minimum


def indicator(claim: Claim) -> Dim:
    """1 where the claim holds and 0 where it does not."""
    if isinstance(claim, Junction):
        return (minimum if claim.word == "and" else maximum)(*map(indicator, claim.parts))
    if not isinstance(claim, Relation):
        return int(claim is True)
    if claim.operator == ">=":
        return minimum(maximum(claim.expr + 1, 0), 1)
    differs = minimum(maximum(claim.expr, -claim.expr), 1)
    return differs if claim.operator == "!=" else 1 - differs


def select(flag: Dim, if_one: Dim, if_zero: Dim) -> Dim:
    """One of two dims, chosen by a flag that is 0 or 1."""
    return if_zero + flag * (if_one - if_zero)
