"""Reads a model of any format, by the suffix of its file."""

from loco.files import InputFile
from loco.formats.registry import Format, Shapes, format_for, load, register

__all__ = ["Format", "InputFile", "Shapes", "format_for", "load", "register"]
