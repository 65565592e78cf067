"""Layouts as data: their shape formulas, packing and unpacking."""

from loco.layout.formulas import check_stored, transfer_shape
from loco.layout.layouts import Layout
from loco.layout.limits import check_shape
from loco.layout.packing import transfer
from loco.layout.tiling import permutation

__all__ = ["Layout", "check_shape", "check_stored", "permutation", "transfer", "transfer_shape"]
