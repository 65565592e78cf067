"""Loads the modules in which users define their own ops and rules."""

import importlib
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path

from loco import LocoError

ENTRY_POINT_GROUP = "loco.plugins"


def load_plugins(modules: Iterable[str]) -> None:
    """Import every installed plugin, then each named one: a module, or the path of a .py file."""
    names = sorted(point.module for point in entry_points(group=ENTRY_POINT_GROUP))
    for module in modules:
        is_file = module.endswith(".py")
        sys.path.insert(0, str((Path(module).parent if is_file else Path()).resolve()))
        names.append(Path(module).stem if is_file else module)
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise LocoError(
                f"the plugin {name!r} failed to load: {type(error).__name__}: {error}"
            ) from error
