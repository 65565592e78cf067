"""Quantising and dequantising."""

from loco.dialects.canonical.base import FamilyRule


class QuantizationRules(FamilyRule):
    pass
