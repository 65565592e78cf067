"""Tools for testing dialects, rules and passes. It needs the `testing` extra."""

try:
    import hypothesis as _hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "loco.testing needs the testing extra: pip install 'loco-ir[testing]'", name=error.name
    ) from error

from loco.testing.comparing import assert_same_graph
from loco.testing.rules import check_expansion, check_rule
from loco.testing.samples import Sample, graphs
from loco.testing.soundness import assert_sound
from loco.testing.strategies import dims, shapes, sizes

__all__ = [
    "Sample",
    "assert_same_graph",
    "assert_sound",
    "check_expansion",
    "check_rule",
    "dims",
    "graphs",
    "shapes",
    "sizes",
]
