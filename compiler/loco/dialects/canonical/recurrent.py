"""Recurrent layers."""

from loco.dialects.canonical.base import FamilyRule


class RecurrentRules(FamilyRule):
    pass
