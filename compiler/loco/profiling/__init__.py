"""What a graph costs, and one plan of its memory for every size of its inputs."""

from loco.profiling.costs import Cost, CostRule
from loco.profiling.fitting import largest_fit
from loco.profiling.plans import Buffer, MemoryPlan
from loco.profiling.plot import plot
from loco.profiling.profile import Profile

__all__ = ["Buffer", "Cost", "CostRule", "MemoryPlan", "Profile", "largest_fit", "plot"]
