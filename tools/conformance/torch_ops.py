"""Hold the torch dialect to torch's OpInfo samples and error inputs. It needs torch and expecttest.

Usage: python -m tools.conformance.torch_ops [REGEX] [--dtypes float32,int64] [--limit N] [--onnx]

REGEX picks OpInfo entries by name. Each sample runs in torch, which reports the ATen calls that it
makes, both whole and decomposed. Each call of an op that loco covers is then inferred with numbers
and with symbols as dims, lowered, run, and compared in shapes, dtypes and values.
"""

import argparse
import contextlib
import itertools
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from loco.dialects.torch import class_for

sys.path.insert(0, str(Path(__file__).parents[2] / "compiler/tests/dialects/torch"))
from aten_calls import Unsupported, check_call, check_refusal


class Recorder(TorchDispatchMode):
    """Notes each call, and then those into which torch decomposes it."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list = []

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if class_for(str(overload)):
            self.calls.append((overload, *tree_map_only(torch.Tensor, torch.clone, (args, kwargs))))
        with self:
            result = overload.decompose(*args, **kwargs)
        return overload(*args, **kwargs) if result is NotImplemented else result


def calls_of(info, sample) -> list:
    with torch.inference_mode(), Recorder() as recorder, contextlib.suppress(Exception):
        info.op(sample.input, *sample.args, **sample.kwargs)
    return recorder.calls


def described(call) -> str:
    shown = tree_map_only(torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", call[1:])
    return f"{call[0]} {shown}"


def verdict(call, onnx: bool) -> tuple[str, str]:
    overload, args, kwargs = call
    try:
        expected = overload(*tree_map_only(torch.Tensor, torch.clone, args), **kwargs)
    except Exception:
        return ("refused" if check_refusal(*call) else "accepted though invalid"), ""
    try:
        check_call(*call, expected=expected, onnx=onnx)
    except Unsupported as error:
        return "declined", str(error)
    except Exception as error:
        return "wrong", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return "right", ""


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*")
    parser.add_argument("--dtypes", default="float32,int64,bool")
    parser.add_argument("--limit", type=int, help="samples for each entry and dtype")
    parser.add_argument("--onnx", action="store_true", help="also run the model that is written")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts, shown, seen, reached = Counter(), Counter(), set(), set()
    for info in (info for info in op_db if re.fullmatch(options.pattern, info.name)):
        dtypes = [getattr(torch, name) for name in options.dtypes.split(",")]
        groups = [info.sample_inputs("cpu", t) for t in dtypes if info.supports_dtype(t, "cpu")]
        if info.error_inputs_func:
            groups.append(error.sample_input for error in info.error_inputs("cpu"))
        for sample in (x for group in groups for x in itertools.islice(group, options.limit)):
            for call in calls_of(info, sample):
                if (text := described(call)) not in seen:
                    seen.add(text)
                    reached.add(call[0])
                    result, why = verdict(call, options.onnx)
                    counts[result] += 1
                    shown[result, call[0]] += 1
                    if result not in ("right", "refused") and shown[result, call[0]] <= 2:
                        print(f"{result}: {text[:300]} {why}", flush=True)
    print(dict(counts), f"in {len(reached)} overloads")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
