"""Any dialect's graph as text that reads back, and as a picture."""

from loco.text.pictures import Picture, draw
from loco.text.reader import dialects_in, from_text, load
from loco.text.writer import save, to_text

__all__ = ["Picture", "dialects_in", "draw", "from_text", "load", "save", "to_text"]
