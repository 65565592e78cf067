"""Fourier transforms."""

from loco.dialects.canonical.base import FamilyRule


class SpectralRules(FamilyRule):
    pass
