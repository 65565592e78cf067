"""The largest input that fits into some memory."""

import bisect

from loco.errors import LocoError
from loco.profiling.plans import MemoryPlan
from loco.profiling.profile import Profile
from loco.symbolic import Symbol, substitute

_LARGEST = 2**40
_MAX_TRIED = 4096  # sizes below the limit, for one that the graph accepts


def largest_fit(profile: Profile, plan: MemoryPlan, limit: int) -> tuple[str, int | None]:
    """The one free dim, and the largest valid size for which weights and arena fit `limit` bytes.

    The size is None if none fits.

    Raises:
        LocoError: Unless the plan depends on exactly one dim.
    """
    if len(plan.near) != 1:
        free = ", ".join(plan.near) or "none"
        raise LocoError(f"fitting needs exactly one free dim, and the model has {free}")
    [name] = plan.near
    conditions = [*profile.graph.declared, *[c.condition for c in profile.conditions()]]

    def exceeds(size: int) -> bool:
        return profile.parameter_bytes + plan.at({name: size})[1] > limit

    def is_valid(size: int) -> bool:
        sizes = {name: size}
        divides = (d for c in conditions for d in c.divisors)
        if any(substitute(divisor, sizes) == 0 for divisor in divides):
            return False
        return not any(condition.substitute(sizes) is False for condition in conditions)

    low, high = profile.analysis.bounds(Symbol(name))
    sizes = range(max(low or 0, 1), (_LARGEST if high is None else high) + 1)
    fitting = sizes[: bisect.bisect_left(sizes, True, key=exceeds)][::-1]
    return name, next((n for n in fitting[:_MAX_TRIED] if is_valid(n) and not exceeds(n)), None)
