"""A picture of a memory plan."""

from collections.abc import Mapping
from xml.etree import ElementTree

from loco.profiling.plans import MemoryPlan
from loco.symbolic import evaluate
from loco.text.syntax import one_line

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 1000, 480, 90, 40, 40
_COLOURS = ("#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#edc948", "#9c755f")


def in_units(count: int) -> str:
    """Bytes as people read them, such as `1.5 MiB`."""
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:.4g} {' KMGTP'[power]}iB" if power else f"{count} B"


def plot(plan: MemoryPlan, sizes: Mapping[str, int] | None = None) -> str:
    """An SVG of the buffers by step and offset, by default at the sizes that the plan is near."""
    sizes = {**plan.near, **(sizes or {})}
    offsets, top = plan.at(sizes)
    steps = len(plan.order) + 1
    across, up = (_WIDTH - _LEFT - 10) / steps, (_HEIGHT - _TOP - _BOTTOM) / max(top, 1)
    floor = _HEIGHT - _BOTTOM
    root = ElementTree.Element(
        "svg",
        {"font-family": "sans-serif", "font-size": "13"},
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
    )

    def add(tag: str, text: str | None = None, **values: object) -> ElementTree.Element:
        spelt = {
            k.replace("_", "-"): f"{v:.2f}" if isinstance(v, float) else str(v)
            for k, v in values.items()
        }
        element = ElementTree.SubElement(root, tag, spelt)
        element.text = text and one_line(text)
        return element

    add("rect", width=_WIDTH, height=_HEIGHT, fill="white")
    first_values = {buffer: value for value, buffer in reversed(plan.buffers.items())}
    for number, (buffer, value) in enumerate(reversed(first_values.items())):
        size = evaluate(buffer.size, sizes)
        box = add(
            "rect",
            x=_LEFT + buffer.first * across,
            y=floor - (offsets[value] + size) * up,
            width=(buffer.last - buffer.first + 1) * across,
            height=size * up,
            fill=_COLOURS[number % len(_COLOURS)],
        )
        ElementTree.SubElement(box, "title").text = one_line(f"{value.label}: {in_units(size)}")
    add("path", d=f"M{_LEFT} {_TOP}V{floor}H{_WIDTH - 10}", fill="none", stroke="black")
    for part in range(5):
        add(
            "text",
            in_units(top * part // 4),
            x=_LEFT - 6,
            y=floor - top * part / 4 * up + 4,
            text_anchor="end",
        )
        add("text", str(steps * part // 5), x=_LEFT + steps * part // 5 * across, y=floor + 16)
    add("text", "step", x=_WIDTH - 10, y=floor + 16, text_anchor="end")
    where = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    add("text", f"An arena of {in_units(top)}{where and ' at '}{where}", x=_LEFT, y=_TOP - 16)
    return ElementTree.tostring(root, "unicode")
