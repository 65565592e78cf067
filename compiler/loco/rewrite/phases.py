"""Passes, and phases that repeat them until nothing changes."""

import abc
import enum
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import ClassVar

from loco.errors import ShapeError
from loco.garbage import collector_paused
from loco.inference import Analysis, ShapeInferenceRule
from loco.inference.queries import answered_by
from loco.ir import Graph, Push, Value, verify
from loco.rewrite.errors import RewriteError
from loco.rewrite.rewriter import Rewriter
from loco.symbolic import Dim, equal
from loco.types import UNKNOWN, Type, meet


class Pass(abc.ABC):
    """One transformation of a graph. Subclass it and write `rewrite`."""

    keeps_values: ClassVar[bool] = False
    """Whether every node that it keeps computes what it did before, so that types stay valid."""

    @property
    def name(self) -> str:
        """What listeners and errors call it."""
        return type(self).__name__

    @abc.abstractmethod
    def rewrite(self, rewriter: Rewriter) -> bool:
        """Transform `rewriter.root`, and say whether anything changed."""

    @collector_paused
    def run(self, graph: Graph, *rules: ShapeInferenceRule) -> bool:
        """Transform a graph, and say whether anything changed.

        Args:
            rules: Shape rules, which take precedence over those that the dialects provide.
        """
        rewriter = Rewriter(graph, rules)
        changed = self.rewrite(rewriter)
        if changed and self.keeps_values:
            rewriter.keep_conditions()
        return changed


class Strategy(enum.Enum):
    """What a phase does after a pass has changed the graph."""

    ONCE = "once"
    """Go on with the next pass, and stop after the last."""
    SATURATE = "saturate"
    """Go on with the next pass, and repeat the list at its end."""
    RESTART = "restart"
    """Start again from the first pass."""


class Listener:
    """Hears what a phase does. Override the methods that you need.

    Inside them, `loco.type_of` and the text form give the graph's current types.
    """

    def phase_began(self, phase: "Phase", graph: Graph) -> None:
        """Called before the first pass."""

    def pass_began(self, step: Pass, graph: Graph) -> None:
        """Called before each run of a pass."""

    def pass_ended(self, step: Pass, graph: Graph, changed: bool) -> None:
        """Called after each run of a pass."""

    def phase_ended(self, phase: "Phase", graph: Graph) -> None:
        """Called once no pass changes anything."""


class Phase(Pass):
    """Passes that are repeated until none of them changes the graph. It is a pass itself.

    Args:
        max_changes: How many times one pass may change the graph before the phase gives up.
        verify: After each pass, check the graph and infer it anew. A fault raises a
            `RewriteError` that names the pass.
    """

    keeps_values = True  # it drops the types itself, after each pass that does not

    def __init__(
        self,
        passes: Iterable[Pass],
        strategy: Strategy = Strategy.SATURATE,
        *,
        listener: Listener | None = None,
        max_changes: int = 100,
        verify: bool = False,
    ) -> None:
        self.passes = tuple(passes)
        for step in self.passes:
            if not isinstance(step, Pass):
                raise RewriteError(f"a phase takes instances of Pass, not {step!r}")
        self.strategy = Strategy(strategy)
        self.listener = listener or Listener()
        self.max_changes = max_changes
        self.verify = verify

    def rewrite(self, rewriter: Rewriter) -> bool:
        with _current_types(rewriter):
            self.listener.phase_began(self, rewriter.root)
        if self.verify and (fault := _fault(rewriter)):
            raise RewriteError(f"the graph is faulty before any pass has run: {fault}")
        changes = [0] * len(self.passes)
        index = quiet = 0
        if self.strategy is Strategy.ONCE:
            changes, quiet = [self._run(step, rewriter) for step in self.passes], len(self.passes)
        while quiet < len(self.passes):
            if self._run(self.passes[index], rewriter):
                changes[index] += 1
                self._check_progress(changes)
                quiet = 0
                index = 0 if self.strategy is Strategy.RESTART else index + 1
            else:
                quiet, index = quiet + 1, index + 1
            index %= len(self.passes)
            if quiet == len(self.passes) and rewriter.refresh():
                index = quiet = 0
        with _current_types(rewriter):
            self.listener.phase_ended(self, rewriter.root)
        return any(changes)

    def _run(self, step: Pass, rewriter: Rewriter) -> bool:
        with _current_types(rewriter):
            self.listener.pass_began(step, rewriter.root)
        is_held = self.verify and step.keeps_values
        promised = {push: rewriter.type_of(push) for push in rewriter.root.outputs if is_held}
        changed = step.rewrite(rewriter)
        if not isinstance(changed, bool):
            raise RewriteError(f"{step.name} returned {changed!r}, not whether it changed anything")
        if changed and not step.keeps_values:
            rewriter.forget()
        if self.verify and (fault := _fault(rewriter, promised)):
            raise RewriteError(f"{step.name} left the graph faulty: {fault}")
        with _current_types(rewriter):
            self.listener.pass_ended(step, rewriter.root, changed)
        return changed

    def _check_progress(self, changes: list[int]) -> None:
        if max(changes) > self.max_changes:
            counts = zip(self.passes, changes, strict=True)
            busy = [step.name for step, count in counts if 2 * count > self.max_changes]
            raise RewriteError(
                f"the phase never settles: after {self.max_changes} rounds, "
                f"the graph is still being changed by {' and '.join(busy)}"
            )


def _current_types(rewriter: Rewriter) -> AbstractContextManager[None]:
    def type_of(value: Value) -> Type:
        try:
            return rewriter.type_of(value)
        except ShapeError:  # a later pass may mend it
            return UNKNOWN

    return answered_by(rewriter.root, type_of)


def _fault(rewriter: Rewriter, promised: Mapping[Push, Type] | None = None) -> object:
    """What is wrong with the graph, or with the types that its outputs had and are to keep."""
    for fault in verify(rewriter.root):
        return fault
    try:
        analysis = Analysis(rewriter.root, *rewriter.rules)
    except ShapeError as error:
        return error

    def unify(before: Dim, after: Dim) -> Dim:
        if analysis.decide(equal(before, after)) is False:
            raise ShapeError("dims differ")
        return before

    for push, before in (promised or {}).items():
        try:
            meet(before, analysis.type_of(push), unify)
        except ShapeError:
            return f"{push} was {before}, and is now {analysis.type_of(push)}"
    return None
