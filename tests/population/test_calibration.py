"""The first seeds of the cases in ``calibrate_population.py``."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.calibration.calibrate_population import iter_cases
from benchmarks.calibration.harness import compute_max_rate, run_seeds

CASES = {f"{case.analysis}: {case.design}": case for case in iter_cases()}
QUICK_RUN_COUNTS = {
    "decode_pseudo_population: independent labels": 100,
    "decode_pseudo_population: d = 0.4 per unit": 20,
    "score_cross_condition: orthogonal codes": 100,
    "score_cross_condition: shared code, d = 1": 20,
}


def check_rate(case, n_runs):
    rate = np.nansum(run_seeds(case, range(n_runs))) / n_runs
    if case.measure == "false positives":
        assert rate <= compute_max_rate(n_runs)
    else:
        assert rate >= binom.ppf(0.02, n_runs, case.minimum) / n_runs


@pytest.mark.parametrize("name", QUICK_RUN_COUNTS)
def test_rate_is_within_its_bound(name):
    check_rate(CASES[name], QUICK_RUN_COUNTS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_rate_is_within_its_bound_at_full_size(name):
    check_rate(CASES[name], CASES[name].n_runs)
