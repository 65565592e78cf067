"""Attention, and rotary position embedding."""

from loco.dialects.canonical.base import FamilyRule


class AttentionRules(FamilyRule):
    pass
