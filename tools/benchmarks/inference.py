"""`infer_shapes` against the faster symbolic peer, each call in a new fork."""

import onnx
from tools.benchmarks.harness import row, summary
from tools.benchmarks.models import exported
from tools.conformance import scoreboard


def run(folders):
    tools = {name: scoreboard.TOOLS[name]() for name in ("loco", "ort", "osi")}
    for infer in tools.values():
        infer(onnx.parser.parse_model(scoreboard.WARM_UP))
    ratios = []
    for path in exported(folders):
        model = onnx.load(path, load_external_data=False)
        case = path.stem, model, {"runs": [], "source": path.name}
        results = {name: scoreboard.measure(name, f, case, 3, 10) for name, f in tools.items()}
        times = {name: 1e3 * r["seconds"] for name, r in results.items() if "seconds" in r}
        label = f"{path.stem} ({len(model.graph.node)} nodes)"
        ratios.append(row(label, "ms", times.pop("loco"), **times))
    summary(ratios)
