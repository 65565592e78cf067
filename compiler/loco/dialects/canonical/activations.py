"""Activation functions."""

from loco.dialects.canonical.base import FamilyRule


class ActivationsRules(FamilyRule):
    pass
