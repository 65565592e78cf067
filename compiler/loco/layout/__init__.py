"""Layouts as data: their shape formulas, packing and unpacking."""

from loco.layout.layouts import Layout
from loco.layout.tiling import permutation

__all__ = ["Layout", "permutation"]
