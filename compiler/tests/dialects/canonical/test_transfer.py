import numpy as np
import pytest

import loco
from loco import interpreter
from loco.dialects import canonical as c
from loco.layout import Layout


def infer(graph):
    loco.apply(c.CanonicalShapeInferenceRule()).to(graph)


def packed(dtype=loco.float16, dims=("n", "c", 2, 2), target="nc1hwc0"):
    graph = loco.Graph()
    x = graph.input("x", dtype, dims)
    return graph, x, graph.add(c.LayoutTransfer(x, "NCHW", target))


def test_symbolic_shapes_there_and_back():
    graph, x, blocked = packed()
    back = graph.add(c.LayoutTransfer(blocked, "NCHW16c", "NCHW", graph.add(c.Shape(x))))
    infer(graph)
    assert str(loco.type_of(blocked)) == "float16[n, (c + 15)//16, 2, 2, 16] NC1HWC0"
    assert str(loco.type_of(back)) == "float16[n, c, 2, 2] NCHW"
    assert not loco.conditions(graph)
    array = np.arange(1, 13, dtype=np.float16).reshape(1, 3, 2, 2)
    tiles, same = interpreter.run(graph, [array], outputs=[blocked, back])
    assert tiles[0, 0, 1, 0].tolist() == [3, 7, 11] + [0] * 13
    assert same.tolist() == array.tolist()


def test_a_bounded_axis_is_a_requirement():
    graph, _, _ = packed(target="FRACTAL_Z_C04")
    infer(graph)
    assert [str(constraint.condition) for constraint in loco.conditions(graph)] == ["c <= 4"]


@pytest.mark.parametrize(
    "options", [{"dtype": None}, {"dims": None}, {"target": Layout.of("NCHW8n8c", groups=2)}]
)
def test_rank_and_layout_are_known_when_little_else_is(options):
    graph, _, blocked = packed(**options)
    infer(graph)
    type_ = loco.type_of(blocked)
    assert type_.layout == blocked.layouts[1]
    assert type_.rank == (6 if "target" in options else 5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: c.LayoutTransfer(x, "NCHW8c", "NCHW"), "laid out as NC1HWC0, not as NCHW8c"),
        (lambda g, x: c.LayoutTransfer(x, "ND", "FRACTAL_NZ"), "laid out as NC1HWC0, not as ND"),
        (lambda g, x: c.LayoutTransfer(x, "NC1HWC0", "NCHW"), "needs the plain shape"),
        (
            lambda g, x: c.LayoutTransfer(x, "NC1HWC0", "NCHW", g.add(c.ConstGen([1, 3, 2, 5]))),
            r"the shape \[1, 3, 2, 5\] is",
        ),
        (lambda g, x: c.TensorSoftmax(x, 1), "blocked layout NC1HWC0"),
        (lambda g, x: c.Cast(x, loco.int8), "blocked layout NC1HWC0"),
    ],
)
def test_misuse_of_a_blocked_tensor_is_explained(build, message):
    graph, _, blocked = packed()
    graph.add(build(graph, blocked))
    with pytest.raises(loco.ShapeError, match=message):
        infer(graph)


def test_strings_cannot_be_padded():
    with pytest.raises(loco.ShapeError, match="fixed size"):
        infer(packed(loco.string)[0])


def test_an_unknown_name_is_refused_at_once():
    with pytest.raises(loco.FormatError, match="unknown layout"):
        packed(target="FRACTAL")
