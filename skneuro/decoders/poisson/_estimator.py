"""The Poisson naive Bayes classifier."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ..._core.fitting import wrap_fit
from ..._core.hashing import hash_trials
from ..._core.labels import check_weights, encode_classes, sum_class_weights
from ..._core.memory import check_memory_limit
from ..._core.meta import flatten_samples
from ..._core.metrics import count_classes
from ..._core.parallel import iter_batch_slices
from ..._core.sklearn_private import Interval, StrOptions
from ..._core.targets import ClassTarget
from ..._core.typing import Array, Data
from ..._core.validation import as_trials, check_input
from ..._evaluation.batch import OPERATIONS_PER_VALUE, BatchPlan, FitBatch, FittedBlock
from .._base import LogitsMixin
from ._rates import N_VALIDATION_PARTS, fit_rates
from ._smoothing import make_candidates

# Windows and target sets are fitted in batches that stay in the processor's cache.
_BATCH_MIB = 4
# The elementwise steps on each rate, such as its logarithm.
_N_RATE_PASSES = 4
# The number of arrays of rates that exist at once while the smoothing is validated.
_N_RATE_ARRAYS = 24


class PoissonDecoder(LogitsMixin, BaseEstimator):
    """Bayesian decoder of spike counts, from tuning curves and a Poisson model.

    Each neuron's count is taken to be Poisson, with a rate that depends on the class,
    and independent of the other neurons. This is the standard decoder of position and
    head direction (Zhang et al. 1998). Correlations between neurons or time points make
    its probabilities overconfident. See :ref:`position`.

    Parameters
    ----------
    smoothing : float or "auto", default="auto"
        The standard deviation, in bins, of a Gaussian kernel that smooths the tuning
        curves across classes. ``"auto"`` chooses it, 0 included, by the likelihood of
        held-out training samples.
    topology : {"auto", "linear", "circular"} or callable, default="auto"
        Which classes are neighbors. Numeric labels give the order of the bins, and
        ``"circular"`` joins the last to the first. ``"auto"`` tries both; with
        ``smoothing="auto"`` it leaves string labels, and fewer than four classes,
        unsmoothed. A callable maps two arrays of labels to their distances in bins, as
        :meth:`TrackBinner.distance` does.
    prior : {"uniform", "empirical"}, array-like or dict, default="uniform"
        The probability of each class before the counts are seen. ``"empirical"`` is the
        frequency in the training data, such as the occupancy of each position. An array
        follows the order of ``classes_``; a dict or a Series is indexed by label. Both
        are normalized.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    tuning_curves_ : ndarray of shape (n_classes, n_neurons[, n_times])
        The expected count in each class. Divide by the bin size for rates in Hz.
    class_prior_ : ndarray of shape (n_classes,)
        The prior that was used.
    smoothing_ : float
        The width that was used, in bins.
    topology_ : {"linear", "circular", "custom"} or None
        The topology that was used; None without smoothing.
    input_shape_ : tuple of int
        Shape of one sample in ``fit``.
    n_features_in_ : int
        Number of neurons in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    TuningCurveDisplay : Plot the tuning curves.
    TrackBinner : Turn positions into bins.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import PoissonDecoder
    >>> rng = np.random.default_rng(0)
    >>> direction = rng.integers(36, size=1000)
    >>> offset = np.radians(10 * direction[:, np.newaxis] - 12 * np.arange(30))
    >>> counts = rng.poisson(np.exp(2 * np.cos(offset)))
    >>> decoder = PoissonDecoder().fit(counts[:800], direction[:800])
    >>> decoder.topology_, decoder.tuning_curves_.shape
    ('circular', (36, 30))
    >>> decoder.score(counts[800:], direction[800:]) > 0.5
    True
    """

    _parameter_constraints: dict[str, list[Any]] = {
        "smoothing": [StrOptions({"auto"}), Interval(Real, 0, np.inf, closed="left")],
        "topology": [StrOptions({"auto", "linear", "circular"}), callable],
        "prior": [StrOptions({"uniform", "empirical"}), "array-like"],
    }

    def __init__(
        self,
        smoothing: float | str = "auto",
        *,
        topology: Any = "auto",
        prior: Data = "uniform",
    ) -> None:
        self.smoothing = smoothing
        self.topology = topology
        self.prior = prior

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Estimate the tuning curves.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_neurons) or (n_trials, n_neurons, n_times)
            Non-negative counts, in recording order. Frames may be sparse, and are not
            made dense. In trials, each time point has its own tuning curve as far as
            its counts support one.
        y : array-like of shape (n_samples,)
            Class labels, such as the bins of a position.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X = self._check_counts(X, reset=True)
        classes, codes = encode_classes(y, X.shape[0])
        weights = check_weights(sample_weight, X)
        prior = self._compute_prior(classes, sum_class_weights(classes, codes, weights))
        n_features = math.prod(X.shape[1:])
        check_memory_limit(
            8 * len(classes) * (_N_RATE_ARRAYS * X.shape[1] + 4 * n_features),
            f"Tuning curves of {n_features} features in {len(classes)} classes",
        )
        candidates = make_candidates(classes, self.smoothing, self.topology)
        counts = X if sparse.issparse(X) else as_trials(X)[:, np.newaxis]
        fitted = fit_rates(counts, codes[np.newaxis], weights, candidates)
        coef, intercept = _compute_affine_form(fitted.rates, fitted.log_gains, prior)
        self._coef = coef[0, 0]
        self._intercept = intercept[0, 0]
        chosen = candidates[fitted.candidate_indices.item()]
        self.smoothing_ = float(chosen.width)
        self.topology_ = chosen.topology
        self.tuning_curves_ = fitted.rates.reshape(len(classes), *X.shape[1:])
        self.class_prior_ = prior
        self._training_hashes = hash_trials(X)
        self.classes_ = classes
        return self

    def _check_counts(self, X: Data, *, reset: bool) -> Any:
        X = check_input(self, X, reset=reset, accept_sparse="csr")
        _check_non_negative(X)
        return X

    def _compute_prior(self, classes: Array, class_weights: Array) -> Array:
        """Return the prior for the total weights of the classes, (..., n_classes)."""
        if isinstance(self.prior, str):
            is_uniform = self.prior == "uniform"
            prior = np.ones_like(class_weights) if is_uniform else class_weights
        else:
            values = self.prior
            if hasattr(values, "items"):
                values = [values.get(label, np.nan) for label in classes.tolist()]
            prior = np.asarray(values, dtype=float)
            n_classes = len(classes)
            is_valid = np.isfinite(prior).all() and (prior >= 0).all() and prior.any()
            if prior.shape != (n_classes,) or not is_valid:
                raise ValueError(
                    f"prior must hold a finite, non-negative value for each of the "
                    f"{n_classes} classes in y, not all zero; got {prior}."
                )
        return prior / prior.sum(axis=-1, keepdims=True)

    def _get_affine_form(self) -> tuple[Array, Array]:
        return self._coef, self._intercept

    def _compute_outputs(self, X: Data) -> Array:
        X = flatten_samples(self._check_counts(X, reset=False))
        logits = X @ self._coef.T
        logits += self._intercept
        return logits

    def _plan_batch(self, batch: FitBatch) -> BatchPlan:
        self._validate_params()
        n_trials = len(batch.X)
        classes = _get_classes(batch)
        n_classes = len(classes)
        n_neurons, n_times = batch.get_feature_shape()
        n_rates = n_classes * n_neurons * n_times
        n_candidates = len(make_candidates(classes, self.smoothing, self.topology))
        n_validated_rates = (
            N_VALIDATION_PARTS * (n_candidates - 1) * n_classes * n_neurons
        )
        n_operations = n_trials * n_rates
        n_operations += (
            _N_RATE_PASSES * OPERATIONS_PER_VALUE * (n_rates + n_validated_rates)
        )
        set_bytes = 8 * (n_rates + n_classes * n_trials)
        first_sets = next(iter_batch_slices(batch.shape[2], set_bytes, _BATCH_MIB))
        return BatchPlan(first_sets.stop, math.prod(batch.shape) * n_operations)

    def _fit_batch(self, batch: FitBatch) -> Iterator[FittedBlock]:
        _, n_selections, n_sets = batch.shape
        classes = _get_classes(batch)
        n_classes = len(classes)
        n_features = math.prod(batch.get_feature_shape())
        candidates = make_candidates(classes, self.smoothing, self.topology)
        for split, train in enumerate(batch.train_indices):
            codes = batch.target_sets[:, train]
            weights = np.ones(len(train))
            prior = self._compute_prior(classes, count_classes(codes, n_classes))
            selection_bytes = 8 * n_features * (len(train) + n_sets * n_classes)
            for part in iter_batch_slices(n_selections, selection_bytes, _BATCH_MIB):
                X = batch.take_selections(train, part)
                _check_non_negative(X)
                fitted = fit_rates(X.swapaxes(0, 1), codes, weights, candidates)
                affine_form = _compute_affine_form(
                    fitted.rates, fitted.log_gains, prior
                )
                compute_outputs = partial(_compute_batch_outputs, *affine_form)
                yield FittedBlock(split, part, slice(None), compute_outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        # scikit-learn's test data are Gaussian blobs, not counts.
        tags.classifier_tags.poor_score = True
        return tags


def _get_classes(batch: FitBatch) -> Array:
    assert isinstance(batch.target_type, ClassTarget)
    return batch.target_type.classes


def _check_non_negative(X: Any) -> None:
    minimum = (X.data if sparse.issparse(X) else X).min(initial=0)
    if minimum < 0:
        raise ValueError(
            f"Negative values in data passed to PoissonDecoder: the minimum of X is "
            f"{minimum:g}, but X must hold counts. Do not center or standardize them. "
            "For other signals, use LinearDecoder."
        )


def _compute_affine_form(
    rates: Array, log_gains: Array, prior: Array
) -> tuple[Array, Array]:
    """Return weights (..., n_classes, n_features) and intercepts (..., n_classes).

    Up to a constant, log P(c | x) = sum(x log rate_c) - sum(rate_c) + log prior_c.
    """
    # A prior of 0 gives a very low but finite logit.
    log_prior = np.log(np.maximum(prior, np.finfo(float).tiny))
    intercepts = log_prior - rates.sum(axis=(-2, -1))
    return log_gains.reshape(*intercepts.shape, -1), intercepts


def _compute_batch_outputs(coef: Array, intercepts: Array, trials: Array) -> Array:
    """Return logits (n_selections, n_sets, n_test, n_classes); see `FittedBlock`."""
    n_selections, _, _, n_features = coef.shape
    features = trials.reshape(*trials.shape[:2], n_features)
    logits = coef.reshape(n_selections, -1, n_features) @ features.mT
    logits = logits.reshape(*intercepts.shape, -1)
    logits += intercepts[..., np.newaxis]
    return logits.mT
