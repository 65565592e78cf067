"""Layouts as data: their shape formulas, packing and unpacking."""

from loco.layout.formulas import Plan, check_stored, plan_transfer, transfer_shape
from loco.layout.layouts import Layout
from loco.layout.limits import check_shape
from loco.layout.packing import transfer
from loco.layout.tiling import permutation

__all__ = [
    "Layout",
    "Plan",
    "check_shape",
    "check_stored",
    "permutation",
    "plan_transfer",
    "transfer",
    "transfer_shape",
]
