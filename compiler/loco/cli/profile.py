"""Give a model's cost and memory, as formulas in its dims."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loco import Dim, FormatError, Node, ShapeError
from loco.cli import models, report
from loco.cli.options import add_model_arguments, parse_bytes
from loco.cli.terminal import print_table, printable
from loco.files import replacing

if TYPE_CHECKING:
    from loco.profiling import MemoryPlan, Profile

_MAX_ROWS = 12
_MAX_FORMULA = 160  # characters in the report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--json", action="store_true", help="print the totals and the plan as JSON")
    add("--fit", metavar="BYTES", help="find the largest size of the free dim that fits, as 2GiB")
    add("--plot", type=Path, metavar="OUT", help="draw the buffers over time, as SVG")
    add("--align", type=int, default=16, metavar="N", help="what offsets are multiples of (16)")


def run(arguments: argparse.Namespace) -> int:
    from loco.profiling import Profile, largest_fit, plot

    limit = None if arguments.fit is None else parse_bytes(arguments.fit, "--fit")
    model = models.read(arguments)
    if arguments.plot:
        if arguments.plot.suffix.lower() != ".svg":
            raise FormatError(f"--plot writes .svg, not {arguments.plot.suffix or arguments.plot}")
        model.check_output(arguments.plot, None)
    try:
        profile = Profile(model.graph, assume=arguments.assume and "bounds")
    except ShapeError:
        model.infer()  # raises every error, with what the options have to do with it
        raise
    plan = profile.plan(alignment=arguments.align)
    fit = None if limit is None else largest_fit(profile, plan, limit)
    if arguments.plot:
        with replacing(arguments.plot) as temporary:
            temporary.write_text(plot(plan), encoding="utf-8")
    if arguments.json:
        print(json.dumps(_as_json(profile, plan) | ({"fit": dict([fit])} if fit else {})))
        return 0
    _print_report(profile, plan)
    if fit is not None:
        name, size = fit
        verdict = f"no {name} fits" if size is None else f"{name} = {size} is the largest that fits"
        print(printable(f"{verdict} into {arguments.fit.strip()}, with the weights"))
    return 0


def _as_json(profile: Profile, plan: MemoryPlan) -> dict[str, Any]:
    totals = {
        **profile.total._asdict(),
        "peak_bytes": plan.peak_bytes,
        "arena_bytes": plan.arena_bytes,
    }
    document = {
        "parameters": profile.parameters,
        "parameter_bytes": profile.parameter_bytes,
        **{name: dim if isinstance(dim, int) else str(dim) for name, dim in totals.items()},
        "peak_node": plan.peak_node and plan.peak_node.title,
        "uncounted": _tally(profile.uncounted),
        "unsized": [value.label for value in profile.unsized],
        "symbols": report.symbols_as_json(profile.graph, profile.analysis.type_of),
        "conditions": [condition.as_json() for condition in profile.conditions()],
    }
    if not plan.near:
        document["order"] = [node.results[0].label for node in plan.order if node.results]
        document["buffers"] = {
            value.label: {"offset": buffer.offset, "bytes": buffer.size}
            for value, buffer in plan.buffers.items()
        }
    return document


def _tally(nodes: Iterable[Node]) -> dict[str, int]:
    return dict(Counter(map(report.op_name, nodes)))


def _print_report(profile: Profile, plan: MemoryPlan) -> None:
    from loco.profiling.plot import in_units
    from loco.profiling.sizes import Point

    point = Point(profile.analysis, plan.near)

    def row(title: str, dim: Dim, unit: Callable[[int], str]) -> tuple[str, ...]:
        formula = "" if isinstance(dim, int) else str(dim)
        if len(formula) > _MAX_FORMULA:
            formula = f"a formula of {len(formula):,} characters, which --json has"
        return title, unit(point.of(dim)), formula

    totals = [
        ("parameters", _rounded(profile.parameters), in_units(profile.parameter_bytes)),
        row("multiply-accumulates", profile.total.macs, _rounded),
        row("FLOPs", profile.total.flops, _rounded),
        row("peak of activations", plan.peak_bytes, in_units),
        row("arena", plan.arena_bytes, in_units),
    ]
    where = ", ".join(f"{symbol} = {size}" for symbol, size in point.items() if not symbol.args)
    print_table(printable(f"totals{where and ', with numbers for '}{where}"), totals)
    costs = {node: tuple(map(point.of, cost)) for node, cost in profile.costs.items()}
    _print_groups("op", {node: report.op_name(node) for node in costs}, costs)
    _print_groups("module", _modules([node for node in costs if any(costs[node])]), costs)
    print_table(
        "sizes that depend on data", report.symbol_rows(profile.graph, profile.analysis.type_of)
    )
    notes = [f"the peak is at {plan.peak_node}"] if plan.peak_node else []
    if uncounted := _tally(profile.uncounted):
        names = ", ".join(f"{name} ({count})" for name, count in sorted(uncounted.items()))
        notes.append(f"ops whose cost is not all counted: {names}")
    if profile.unsized:
        first, *others = (value.label for value in profile.unsized)
        more = f" and {len(others)} more" * bool(others)
        notes.append(f"values of unknown size, which no plan has: {first}{more}")
    for note in notes:
        print(printable(note))


def _print_groups(title: str, groups: dict[Node, str], costs: dict[Node, tuple[int, ...]]) -> None:
    sums: dict[str, list[int]] = {}
    for node, name in groups.items():
        before = sums.get(name, (0, 0, 0))
        sums[name] = [a + b for a, b in zip(before, (1, *costs[node]), strict=True)]
    ranked = sorted(sums.items(), key=lambda item: -item[1][2])
    if len(ranked) > _MAX_ROWS:
        rest = [numbers for _, numbers in ranked[_MAX_ROWS - 1 :]]
        ranked[_MAX_ROWS - 1 :] = [(f"{len(rest)} more", list(map(sum, zip(*rest, strict=True))))]
    whole = max(sum(flops for _, flops in costs.values()), 1)
    rows = [
        (name, str(count), _rounded(macs), _rounded(flops), f"{flops / whole:.1%}")
        for name, (count, macs, flops) in ranked
    ]
    print_table(f"by {title}", rows and [("", "nodes", "MACs", "FLOPs", "share"), *rows])


def _modules(nodes: list[Node]) -> dict[Node, str]:
    """Each node's module, at the greatest depth at which there are few. Empty if none has one."""
    paths = {node: _module_path(node) for node in nodes}
    groups: dict[Node, str] = {}
    for depth in range(1, 1 + max(map(len, paths.values()), default=0)):
        deeper = {node: "/".join(path[:depth]) or "(top)" for node, path in paths.items()}
        if len(set(deeper.values())) > 2 * _MAX_ROWS and len(set(groups.values())) > 3:
            break
        groups = deeper
    return groups


def _module_path(node: Node) -> list[str]:
    """torch records it, and exporters put it into a node's name, before the last slash."""
    recorded = getattr(node, "module_path", None)
    parts = (
        recorded.split(".") if recorded is not None else node.title.split(";")[0].split("/")[:-1]
    )
    return [part for part in parts if part]


def _rounded(count: int) -> str:
    power = min((len(str(abs(count))) - 1) // 3, 6)
    return f"{count / 1000**power:.3g} {' kMGTPE'[power]}" if power else str(count)
