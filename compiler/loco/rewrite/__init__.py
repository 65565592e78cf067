"""Patterns, passes and phases that rewrite graphs. It knows no concrete dialect."""

from loco.rewrite.errors import RewriteError
from loco.rewrite.patterns import Pattern, PatternPass, Replacement, why_not
from loco.rewrite.phases import Listener, Pass, Phase, Strategy
from loco.rewrite.rewriter import Rewriter

__all__ = [
    "Listener",
    "Pass",
    "Pattern",
    "PatternPass",
    "Phase",
    "Replacement",
    "RewriteError",
    "Rewriter",
    "Strategy",
    "why_not",
]
