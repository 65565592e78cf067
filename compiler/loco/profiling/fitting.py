"""The largest input that fits into some memory."""

import bisect

from loco.errors import LocoError
from loco.profiling.plans import MemoryPlan
from loco.profiling.profile import Profile
from loco.symbolic import Symbol, all_of
from loco.symbolic.solving import accepted_around

_LARGEST = 2**40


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
    symbol, required = Symbol(name), [each.condition for each in profile.conditions()]
    valid = all_of(c for c in (*profile.graph.declared, *required) if c.symbols == [symbol])

    def exceeds(size: int) -> bool:
        return profile.parameter_bytes + plan.at({name: size})[1] > limit

    sizes = range(max(profile.analysis.bounds(symbol)[0] or 0, 1), _LARGEST)
    size: int | None = sizes.start + bisect.bisect_left(sizes, True, key=exceeds) - 1
    while size and (size := accepted_around(valid, size)[0]) and exceeds(size):
        size -= 1
    return name, size or None
