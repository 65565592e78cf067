"""The `loco` command."""

from loco.cli.main import main

__all__ = ["main"]
