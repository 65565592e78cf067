"""Runs graphs on numpy arrays, with the kernels of their ops. It knows no concrete dialect."""

from loco.interpreter.errors import RunError
from loco.interpreter.running import evaluate, run

__all__ = ["RunError", "evaluate", "run"]
