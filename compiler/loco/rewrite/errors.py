"""The error of a faulty pattern or pass."""

from loco.errors import LocoError


class RewriteError(LocoError):
    """A pattern or pass that crashed, changed a result's type or never settled."""
