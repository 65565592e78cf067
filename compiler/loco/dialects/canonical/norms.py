"""Normalisation."""

from loco.dialects.canonical.base import FamilyRule


class NormsRules(FamilyRule):
    pass
