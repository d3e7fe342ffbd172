"""A quick, seeded sample of the calibration suite in ``benchmarks/calibration``."""

from functools import partial

import numpy as np

from benchmarks.calibration import calibrate_timing
from benchmarks.calibration.calibrate_designs import iter_cases
from benchmarks.calibration.harness import Case, compute_max_rate, run_seeds


def measure_rates(cases, n_runs):
    return np.array([np.nansum(run_seeds(c, range(n_runs))) / n_runs for c in cases])


def test_false_positive_rate_of_all_families():
    cases = [case for case in iter_cases() if case.measure == "false positives"]
    rates = measure_rates(cases, 10)
    assert rates.mean() <= compute_max_rate(10 * len(cases))
    # The bound on each family is corrected for their number.
    assert rates.max() <= compute_max_rate(10, 1 - 0.02 / len(cases))


def test_power_over_all_families():
    cases = [case for case in iter_cases() if case.measure == "power"]
    assert measure_rates(cases, 2).mean() >= 0.65


def test_generalization_between_different_codes_is_rarely_significant():
    case = Case("", "", partial(calibrate_timing.run_generalization, "Markov"))
    assert measure_rates([case], 40)[0] <= compute_max_rate(40)


def test_onset_interval_coverage():
    run = calibrate_timing.run_onset_interval
    cases = [Case("", "", partial(run, shape, 100)) for shape in ("step", "ramp")]
    assert measure_rates(cases, 20).mean() >= 0.9
