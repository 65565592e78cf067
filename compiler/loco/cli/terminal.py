"""Text for a terminal."""

from collections.abc import Sequence

_MAX_COLUMN = 48


def printable(text: str) -> str:
    """The text with control characters spelt out, so that names cannot drive a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Print rows under a title, in columns. Nothing is printed for no rows."""
    if not rows:
        return
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_COLUMN) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    print(title, *lines, sep="\n  ")
