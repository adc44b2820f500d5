import pytest

pytest.importorskip("resource")

from tests.fuzz.capped import faults
from tests.fuzz.targets import TARGETS

SEEDS = {"method_parameters": 6, "metric_parameters": 3, "run_folder": 12}


def test_every_case_ends_in_a_result_or_a_refusal():
    cases = [(name, seed) for name in TARGETS for seed in range(SEEDS.get(name, 25))]
    assert dict(faults(cases)) == {}
