import pickle

import numpy as np
import pytest

import loco
from loco.layout import Layout, permutation, transfer


@pytest.mark.parametrize(
    ("typed", "name", "is_blocked"),
    [
        ("nhwc", "NHWC", False),
        (" nd ", "ND", False),
        ("nChw8c", "NCHW8c", True),
        ("OIHW16I16O", "OIHW16i16o", True),
        ("c1hwncoc0", "C1HWNCoC0", True),
        ("Fractal_NZ", "FRACTAL_NZ", True),
        ("fractal_z(cube=8, groups=2)", "FRACTAL_Z(cube=8,groups=2)", True),
        ("nc1hwc0(cube=4)", "NC1HWC0(cube=4)", True),
    ],
)
def test_names_are_read_in_any_case_and_printed_in_one(typed, name, is_blocked):
    layout = Layout.of(typed)
    assert (str(layout), layout.is_blocked) == (name, is_blocked)
    assert {layout, Layout.of(name), pickle.loads(pickle.dumps(layout))} == {layout}


@pytest.mark.parametrize("name", ["", "BOGUS", "NCHH", "NCHW8o", "NCHW0c", "NCHW8", None, 3])
def test_unknown_names_are_refused(name):
    with pytest.raises(loco.FormatError, match="unknown layout"):
        Layout.of(name)


def test_a_declared_layout_goes_by_its_name():
    layout = Layout.declare("PairedRows", "TF -> TF2t")
    assert Layout.of("pairedrows") == layout == Layout.declare("PairedRows", "TF2t")
    packed = transfer(np.arange(1, 7).reshape(3, 2), Layout.declare("TF", "TF"), "PairedRows")
    assert packed.tolist() == [[[1, 3], [2, 4]], [[5, 0], [6, 0]]]


def test_unpickling_declares_the_layout():
    data = pickle.dumps(Layout.declare("Pickled1", "NC4c")).replace(b"Pickled1", b"Pickled2")
    assert pickle.loads(data) == Layout.of("Pickled2")


@pytest.mark.parametrize(
    ("name", "description", "message"),
    [
        ("fractal_z", "NCHW8c", "already the layout"),
        ("NHWC", "NCHW", "already the layout"),
        ("my layout", "NCHW", "cannot name"),
        ("Bad", "", "capitals"),
        ("Bad", "N(CH", "capitals"),
        ("Bad", "NCC", "C appears twice"),
        ("Bad", "NCH -> NC", "same axes"),
        ("Bad", "...HW -> HW", "same axes"),
        ("Bad", "NC4c=8c", "equal tiles"),
        ("Bad", "N(CH); ABC", "the 2 dims"),
    ],
)
def test_bad_declarations_are_explained(name, description, message):
    with pytest.raises(loco.FormatError, match=message):
        Layout.declare(name, description)


def test_layouts_are_alike_if_they_arrange_data_alike():
    assert Layout.of("NC1HWC0").for_dtype(loco.float32).is_like(Layout.of("NCHW16c"))
    assert not Layout.of("NC1HWC0").for_dtype(loco.int8).is_like(Layout.of("NCHW16c"))
    assert Layout.of("ND").is_like(Layout.of("NHWC"))
    assert not Layout.of("NCHW").is_like(Layout.of("NHWC"))


def test_permutation():
    assert permutation("NCHW", "HWCN") == (2, 3, 1, 0)
    for source, target in ("NCHW", "NCH"), ("NN", "NN"):
        with pytest.raises(loco.ShapeError, match="same axes"):
            permutation(source, target)
