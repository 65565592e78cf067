"""Random numbers."""

from loco.dialects.canonical.base import FamilyRule


class SamplingRules(FamilyRule):
    pass
