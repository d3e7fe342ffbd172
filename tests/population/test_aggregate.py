from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skneuro import LinearDecoder, aggregate_curves, compare_latencies, decoding_curve
from skneuro.datasets import make_recordings

TIMES = np.arange(-4, 21) / 50


@pytest.fixture(scope="module")
def data():
    return make_recordings(n_trials=160, n_neurons=12, random_state=0)


@pytest.fixture(scope="module")
def curves(data):
    options = {
        "times": data.times,
        "cv": 4,
        "n_permutations": 39,
        "null": "permutation",
    }
    return {
        region: [
            decoding_curve(
                LinearDecoder(), X[:, regions == region], y, random_state=i, **options
            )
            for i, (X, y, regions) in enumerate(zip(data.X, data.y, data.regions))
        ]
        for region in data.latencies
    }


@pytest.fixture
def make_ramps(curves):
    """Return noise-free curves that reach half of their peak at given latencies."""

    def make_curves(latencies, chance=0.5):
        rises = np.clip(0.5 + (TIMES - np.c_[latencies]) / 0.3, 0, 1)
        null_scores = chance + np.outer(np.linspace(-0.01, 0.01, 39), np.ones(25))
        return [
            replace(
                curves["visual"][0],
                scores=chance + 0.3 * rise[np.newaxis],
                null_scores=null_scores,
                seed=index,
            )
            for index, rise in enumerate(rises)
        ]

    return make_curves


def test_group_curve_recovers_the_simulated_latencies(data, curves):
    for region, latency in data.latencies.items():
        group = aggregate_curves(curves[region], subjects=data.subjects, random_state=0)
        scores = [curve.mean_scores for curve in curves[region]]
        assert_allclose(group.mean_scores, np.mean(scores, axis=0))
        assert_allclose(group.sem, stats.sem(scores))
        assert not group.significant[data.times < latency - 0.04].any()
        assert group.significant[data.times > latency + 0.04].all()
        assert group.latency == pytest.approx(latency, abs=0.015)
        assert group.latency_interval[0] < latency < group.latency_interval[1]


def test_each_recording_is_measured_against_its_own_null(make_ramps):
    curves = [*make_ramps([0.15, 0.15]), *make_ramps([0.15, 0.15], chance=0.65)]
    group = aggregate_curves(curves, random_state=0)
    assert group.latency == pytest.approx(0.15)
    assert_array_equal(group.significant, TIMES > 0)


def test_copies_of_one_curve_add_no_evidence(curves):
    curve = curves["frontal"][0]
    group = aggregate_curves([curve] * 5, random_state=0)
    is_above_chance = curve.mean_scores > curve.chance
    assert_allclose(group.pvalues[is_above_chance], curve.pvalues[is_above_chance])


def test_curves_without_null_scores_get_a_t_test(data, curves):
    untested = [replace(curve, null_scores=None) for curve in curves["visual"]]
    group = aggregate_curves(untested, random_state=0)
    assert group.test == "corrected_t"
    assert not group.significant[data.times < 0.04].any()
    assert group.significant[data.times > 0.12].all()


def test_interval_counts_subjects_and_not_their_recordings(make_ramps):
    latencies = np.array([0.18, 0.2, 0.21, 0.23])
    curves = make_ramps(np.repeat(latencies, 5))
    subjects = np.repeat(list("abcd"), 5)
    group = aggregate_curves(
        curves, subjects=subjects, n_bootstrap=4000, random_state=0
    )
    expected = stats.ttest_1samp(latencies, 0).confidence_interval()
    assert_allclose(group.latency_interval, expected, atol=0.002)
    pooled = aggregate_curves(curves, random_state=0)
    assert np.ptp(pooled.latency_interval) < np.ptp(group.latency_interval) / 3


def test_subjects_are_matched_by_name(make_ramps):
    curves = dict(zip("wxyz", make_ramps([0.1, 0.12, 0.2, 0.22])))
    subjects = {"z": "b", "w": "a", "y": "b", "x": "a"}
    for container in (subjects, pd.Series(subjects), list("aabb")):
        assert aggregate_curves(curves, subjects=container).subjects == list("aabb")


def test_isolated_dip_or_spike_does_not_move_the_latency(make_ramps):
    curves = make_ramps([0.15, 0.15])
    for curve in curves:
        curve.scores[0, [1, 18]] = 0.7, 0.6
    assert aggregate_curves(curves, random_state=0).latency == pytest.approx(0.15)


def test_flat_group_has_no_latency(make_ramps):
    flat = aggregate_curves(make_ramps([5, 5]))
    assert np.isnan([flat.latency, *flat.latency_interval]).all()
    assert [text.get_text() for text in flat.plot_latency().texts] == [
        "not significant"
    ]
    with pytest.raises(ValueError, match="second has no latency"):
        compare_latencies(aggregate_curves(make_ramps([0.1, 0.2])), flat)


def test_early_groups_cannot_be_compared(make_ramps):
    early = aggregate_curves(make_ramps([-1, -1]))
    assert early.reaches_first_window
    with pytest.raises(ValueError, match="Start the trials earlier"):
        compare_latencies(early, early)


def test_invalid_curves_and_subjects_are_rejected(make_ramps):
    first, second = make_ramps([0.1, 0.2])
    for curves, subjects, message in [
        ([first], None, "at least 2 recordings"),
        ([first, replace(second, times=TIMES + 0.01)], None, r"times: curves\[1\]"),
        ([first, replace(second, scoring="r2")], None, "differ in scoring"),
        ([first, second], ["a"], "one entry per curve"),
        ([first, second], ["a", None], "subjects is missing"),
        ({"x": first, "y": second}, {"x": "a"}, r"no entry for the recordings \['y'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            aggregate_curves(curves, subjects=subjects)


def test_comparison_matches_paired_and_welch_t_tests(make_ramps):
    early = np.array([0.16, 0.18, 0.19, 0.21, 0.22])
    late = early + np.array([0.01, 0.02, 0.015, 0.025, 0.01])
    first, second = (
        aggregate_curves(make_ramps(values), n_bootstrap=4000, random_state=0)
        for values in (early, late)
    )
    for paired, expected in [
        (True, stats.ttest_rel(early, late)),
        ("auto", stats.ttest_ind(early, late, equal_var=False)),
    ]:
        comparison = compare_latencies(first, second, paired=paired)
        assert comparison.paired == (paired is True)
        assert comparison.difference == pytest.approx(-0.016, abs=0.001)
        assert comparison.pvalue == pytest.approx(expected.pvalue, rel=0.25)
        assert_allclose(comparison.interval, expected.confidence_interval(), atol=0.002)


def test_names_pair_recordings_in_any_order_and_overlap(make_ramps):
    latencies = np.linspace(0.14, 0.22, 6)
    early = dict(zip("abcdef", make_ramps(latencies)))
    late = dict(zip("fedcba", make_ramps(latencies[::-1] + 0.02)))
    first = aggregate_curves(early, random_state=0)
    assert compare_latencies(first, aggregate_curves(late)).pvalue < 0.001
    assert compare_latencies(first, aggregate_curves(late), paired=False).pvalue > 0.1
    del late["c"]
    partial = compare_latencies(first, aggregate_curves(late))
    assert partial.paired
    assert partial.pvalue < 0.1
    others = aggregate_curves(dict(zip("xy", late.values())))
    assert not compare_latencies(first, others).paired
    with pytest.raises(ValueError, match="no subject or recording in common"):
        compare_latencies(first, others, paired=True)


def test_plots_and_tables_show_the_results(data, curves):
    visual, frontal = (
        aggregate_curves(curves[region], subjects=data.subjects, random_state=0)
        for region in data.latencies
    )
    ax = visual.plot(name="V1", color="red")
    (line,) = (line for line in ax.lines if line.get_label() == "V1")
    assert_allclose(line.get_ydata(), visual.to_frame()["score"])
    assert ax.get_xlabel() == "Time (s)"
    ax = frontal.plot_latency(visual.plot_latency(name="$V1$"), name="M2")
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"\$V1\$", "M2"]
    assert_allclose(ax.collections[1].get_segments()[0][:, 0], frontal.latency_interval)
    comparison = compare_latencies(visual, frontal)
    assert comparison.paired
    assert comparison.interval[0] < -0.1 < comparison.interval[1] < 0
    assert comparison.plot().lines[-1].get_xdata() == comparison.difference
    assert comparison.to_frame()["pvalue"].item() == comparison.pvalue
