"""Convolution, pooling and resizing of plain tensors of any rank."""

from loco.dialects.canonical.base import FamilyRule


class ConvolutionRules(FamilyRule):
    pass
