"""Passes by name, for `loco opt`."""

import difflib
from collections.abc import Callable
from typing import TypeVar

from loco.errors import LocoError
from loco.rewrite import Pass

P = TypeVar("P", bound=Pass | Callable[[], Pass])

_passes: dict[str, Pass | Callable[[], Pass]] = {}


def register(step: P, name: str | None = None) -> P:
    """Make a pass known by its name. It may be a class or a function that takes no arguments."""
    _passes[name or (step.name if isinstance(step, Pass) else step.__name__)] = step
    return step


def names() -> list[str]:
    """The names of all registered passes."""
    return sorted(_passes)


def named(name: str) -> Pass:
    """The registered pass. Case, hyphens and underscores do not matter."""
    spellings = {_bare(known): known for known in _passes}
    step = _passes.get(name) or _passes.get(spellings.get(_bare(name), ""))
    if step is None:
        guesses = [spellings[x] for x in difflib.get_close_matches(_bare(name), spellings, 1)]
        hint = f"did you mean {guesses[0]}?" if guesses else f"there are {', '.join(names())}"
        raise LocoError(f"there is no pass called {name!r}; {hint}")
    return step if isinstance(step, Pass) else step()


def _bare(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")
