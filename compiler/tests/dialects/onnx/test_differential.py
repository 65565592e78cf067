import onnx
from checking import faults
from hypothesis import given, note
from random_models import models, valid_runs


@given(models())
def test_no_run_of_a_random_model_contradicts_inference(case):
    model, sizes = case
    note(onnx.printer.to_text(model))
    assert not faults(model, list(valid_runs(model, sizes)))
