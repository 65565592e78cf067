import pytest
from differential import Trial


@pytest.mark.parametrize("seed", range(40))
def test_no_run_of_a_random_model_contradicts_loco(seed):
    assert list(Trial(seed).faults()) == []
