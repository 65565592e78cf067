"""Holds one call of an ATen op to torch. Import it only where torch is installed."""

import numpy as np
import torch

import loco
from loco import testing
from loco.dialects.canonical import CANONICAL
from loco.dialects.torch import class_for
from loco.interpreter import run
from loco.passes import lower

TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float64": 1e-6}


class Unsupported(Exception):  # noqa: N818
    """The op declines the call, which is no wrong answer."""


def dtype_of(dtype):
    if str(dtype)[6:] not in loco.DType.by_name:
        raise Unsupported(f"loco has no {dtype}")
    return loco.DType.by_name[str(dtype)[6:]]


def array_of(x):
    if not isinstance(x, torch.Tensor):
        return np.asarray(x)
    if x.layout is not torch.strided:
        raise Unsupported("the tensor is sparse")
    if x.ndim > 64:
        raise Unsupported("numpy has at most 64 axes")
    dtype, x = dtype_of(x.dtype).numpy, x.detach().resolve_conj().resolve_neg()
    return (x.float() if x.dtype is torch.bfloat16 else x).numpy().astype(dtype)


def graph_of(overload, args, kwargs, count, symbolic):
    """A graph of the call, its feeds, and its dims' sizes. Equal sizes share a symbol."""
    graph, feeds, sizes = loco.Graph(), [], {}

    def converted(x):
        if isinstance(x, torch.Tensor):
            feeds.append(array_of(x))
            dims = [f"d{size}" if symbolic and size > 1 else size for size in x.shape]
            sizes.update(
                (dim, size) for dim, size in zip(dims, x.shape, strict=True) if dim != size
            )
            return graph.input(f"x{len(feeds)}", dtype_of(x.dtype), dims)
        if isinstance(x, list | tuple):
            return tuple(map(converted, x))
        if isinstance(x, torch.device | torch.layout | torch.memory_format):
            return None
        return dtype_of(x) if isinstance(x, torch.dtype) else x

    arguments = {}
    parameters = overload._schema.arguments
    given = dict(zip([each.name for each in parameters], args, strict=False)) | kwargs
    for each in (each for each in parameters if each.name in given):
        x = given[each.name]
        arguments[each.name] = converted(x)
    node = graph.add(class_for(str(overload)).called_with(arguments, count))
    for index, result in enumerate(node.results):
        graph.output(f"y{index}", result)
    return graph, feeds, sizes


def check_call(overload, args, kwargs=None, *, expected=None, onnx=False):
    """Assert that types and values are torch's, with numbers and then with symbols as dims."""
    kwargs = kwargs or {}
    expected = overload(*args, **kwargs) if expected is None else expected
    results = expected if isinstance(expected, list | tuple) else [expected]
    arrays = [array_of(x) for x in results if x is not None]
    if "empty" in str(overload):  # torch's memory holds anything, and loco promises zeros
        arrays = list(map(np.zeros_like, arrays))
    is_arbitrary = torch.Tag.nondeterministic_seeded in overload.tags
    for symbolic in (False, True):
        graph, feeds, sizes = graph_of(overload, args, kwargs, len(arrays), symbolic)
        loco.apply(*loco.provided_rules(), assume=False).to(graph)
        testing.assert_sound(graph, sizes, dict(zip(graph.outputs, arrays, strict=True)))
        lower(graph)
        if loco.verify(graph, [CANONICAL]):
            raise Unsupported(f"it does not lower with {'symbols' if symbolic else 'numbers'}")
        is_drawn = is_arbitrary and any(n.is_random for n in graph)
        runs = [run(graph, feeds), *([_written(graph, feeds, arrays)] if onnx else [])]
        for found, wanted in (pair for each in runs for pair in zip(each, arrays, strict=True)):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (
                f"{found.dtype}{found.shape} for {wanted.dtype}{wanted.shape}"
            )
            if not is_drawn:
                _assert_close(found, wanted)


def _assert_close(found, wanted):
    if wanted.dtype.kind in "biu":
        return np.testing.assert_array_equal(found, wanted)
    tolerance = TOLERANCES.get(wanted.dtype.name, 2e-4)
    found, wanted = found.astype(np.complex128), wanted.astype(np.complex128)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    return np.testing.assert_allclose(found, wanted, tolerance, tolerance * scale / 10)


def _written(graph, feeds, expected):
    from onnxruntime import InferenceSession

    from loco.dialects.onnx import write_model

    session = InferenceSession(write_model(graph).SerializeToString())
    # Where the graph has complex numbers, the model may have pairs of floats.
    given = {
        x.name: np.stack([array.real, array.imag], -1) if _is_paired(array, x) else array
        for x, array in zip(session.get_inputs(), feeds, strict=True)
    }
    results = zip(session.get_outputs(), session.run(None, given), expected, strict=True)
    return [
        found.view(np.result_type(found, np.complex64))[..., 0] if _is_paired(wanted, y) else found
        for y, found, wanted in results
    ]


def _is_paired(array, written):
    return array.dtype.kind == "c" and "complex" not in written.type


def check_refusal(overload, args, kwargs):
    """Whether loco gives no result for a call that torch refuses. A crash is not a refusal."""
    try:
        graph, feeds, _ = graph_of(overload, args, kwargs, 1, symbolic=False)
        run(graph, feeds)
    except loco.RuleError:
        return False
    except (loco.LocoError, Unsupported):
        return True
    return False
