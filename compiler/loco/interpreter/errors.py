"""The error of a run that cannot start or go on."""

from loco.errors import LocoError


class RunError(LocoError):
    """Inputs that a graph does not accept, or a node that cannot be computed."""
