from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from skneuro import LinearDecoder, compare_curves, decoding_curve


def make_curves(seed, **options):
    """An SVM's and a linear curve; the classes are an exclusive or from time 2 on."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(100, 2, 4)), np.arange(100) % 2
    X[:, 0, 2:] = np.abs(X[:, 0, 2:]) * np.sign(X[:, 1, 2:]) * (2 * y - 1)[:, None]
    return [
        decoding_curve(m, X, y, random_state=0, **options)
        for m in (SVC(), LinearDecoder())
    ]


def test_finds_where_one_decoder_is_better():
    svm, linear = make_curves(0)
    comparison = compare_curves(svm, linear)
    assert_array_equal(comparison.significant, [False, False, True, True])
    assert comparison.area == pytest.approx(svm.area - linear.area)
    assert comparison.area_pvalue < 0.01
    drawn = comparison.plot().lines[1].get_ydata()
    assert_allclose(drawn, svm.mean_scores - linear.mean_scores, atol=1e-12)
    assert_array_equal(compare_curves(svm, svm).pvalues, 1)


def test_equally_good_decoders_rarely_differ():
    rng, y, found = np.random.default_rng(0), np.arange(60) % 2, []
    for _ in range(100):
        X = rng.normal(size=(2, 60, 3, 3)) + 0.5 * y[:, None, None]
        found.append(
            compare_curves(
                *(decoding_curve(LinearDecoder(), x, y, test=None) for x in X)
            ).area_pvalue
            <= 0.05
        )
    assert np.mean(found) <= 0.08


def test_unpaired_curves_are_refused():
    svm, linear = make_curves(0, test=None)
    for change, message in [
        ({"folds": linear.folds[::-1]}, "folds differ"),
        ({"times": linear.times + 1}, "times differ"),
        ({"scoring": "accuracy"}, "differs from second.scoring"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare_curves(svm, replace(linear, **change))
