"""One classifier per time window."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
)
from sklearn.utils.metaestimators import available_if

from .._core.fitting import wrap_fit
from .._core.labels import encode_classes
from .._core.meta import InputFormat, should_flatten
from .._core.parallel import run_tasks
from .._core.routing import make_fit_router, route_fit_params
from .._core.seeds import resolve_seed
from .._core.targets import ClassTarget
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import as_trials, check_input
from .._core.windows import make_windows
from .._evaluation.batch import FitBatch, reduce_time_axis
from .._evaluation.loop import Workload, get_preferred_backend
from .._evaluation.model import ModelSpec
from .._evaluation.options import select_constraints
from .._inference.dependence import has_mixed_labels


def _require_estimator_method(method: str) -> Any:
    def has_method(self: "SlidingWindowClassifier") -> bool:
        return hasattr(getattr(self, "estimators_", [self.estimator])[-1], method)

    return available_if(has_method)


class SlidingWindowClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Make any classifier time-resolved, by fitting a clone to each window.

    ``predict_over_time`` gives every window's prediction. ``predict``,
    ``predict_proba`` and ``decision_function`` use the last window, as a recurrent
    network uses its last step.

    Parameters
    ----------
    estimator : estimator
        Any classifier, Pipeline or search.
    window : int, default=1
        Samples in each window. Samples after the last full window are not used.
    step : int, default=None
        Samples between the starts of windows; by default ``window``.
    reduce : {"mean", "sum"}, default=None
        Reduces each window to one value per channel, such as a spike count.
    flatten : bool or "auto", default="auto"
        Whether to hand windows to the estimator as 2-D arrays. ``"auto"`` does unless
        it has the ``three_d_array`` tag.
    n_jobs : int, default=None
        Number of parallel jobs in ``fit``.
    random_state : int, RandomState instance or None, default=None
        Seeds the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        One fitted clone per window.
    windows_ : ndarray of shape (n_windows, 2)
        The start and stop sample of each window, as in a slice.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    input_shape_ : tuple of int
        Shape of one trial in ``fit``.
    n_features_in_ : int
        Number of channels in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    EarliestDecodingScorer : Scores how early the predictions become right.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from skneuro import SlidingWindowClassifier
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> sliding = SlidingWindowClassifier(SVC(), window=30)
    >>> sliding.fit(data.X[:150], data.y[:150]).predict_over_time(data.X[150:]).shape
    (50, 5)
    """

    _parameter_constraints = select_constraints(
        "estimator",
        "window",
        "step",
        "reduce",
        "flatten",
        "n_jobs",
        "random_state",
        "verbose",
    )
    _forwards_fit_params = True
    _needs_unflattened_input = True

    def __init__(
        self,
        estimator: Estimator,
        window: int = 1,
        step: int | None = None,
        *,
        reduce: str | None = None,
        flatten: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.step = step
        self.reduce = reduce
        self.flatten = flatten
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @wrap_fit(prefer_skip_nested_validation=False)
    def fit(self, X: Data, y: Data, **params: Any) -> Self:
        """Fit a clone of the estimator to each window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Training trials.
        y : array-like of shape (n_trials,)
            Class labels.
        **params : dict
            Passed, or routed, to the estimator's ``fit``.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X = as_trials(check_input(self, X, reset=True))
        classes, codes = encode_classes(y, len(X))
        windows = make_windows(X.shape[2], self.window, self.step)
        params = route_fit_params(self, params)
        batch = FitBatch(
            X=X,
            target_type=ClassTarget(classes),
            target_sets=codes[np.newaxis],
            train_indices=[np.arange(len(X))],
            seeds=[resolve_seed(self.random_state)],
            windows=windows,
            reduce=self.reduce,
        )
        flatten = should_flatten(
            self.estimator, self.flatten, batch.get_feature_shape()
        )
        self._input_format = InputFormat(flatten)
        self.estimators_ = run_tasks(
            Workload(
                ModelSpec(self.estimator, self._input_format, params), batch
            ).fit_all_trials,
            [(selection,) for selection in range(len(windows))],
            prefer=get_preferred_backend(self.estimator),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            label="Fitting windows",
        )
        self.windows_ = windows
        self.classes_ = classes
        self._reduce = self.reduce
        # EarliestDecodingScorer chooses its null model by this.
        self._has_mixed_labels = has_mixed_labels(codes)
        return self

    def _call_estimators(
        self, method: str, X: Data, windows: slice = slice(None)
    ) -> Array:
        X = as_trials(check_input(self, X, reset=False))
        results = []
        for model, (start, stop) in zip(
            self.estimators_[windows], self.windows_[windows]
        ):
            features = reduce_time_axis(X[:, :, start:stop], self._reduce)
            results.append(
                getattr(model, method)(self._input_format.format_input(features))
            )
        return np.stack(results, axis=1)

    def predict_over_time(self, X: Data) -> Array:
        """Predict the class from each window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials shaped as in ``fit``.

        Returns
        -------
        y : ndarray of shape (n_trials, n_windows)
            Labels from ``classes_``.
        """
        return self._call_estimators("predict", X)

    @_require_estimator_method("predict_proba")
    def predict_proba_over_time(self, X: Data) -> Array:
        """Return the class probabilities from each window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials shaped as in ``fit``.

        Returns
        -------
        proba : ndarray of shape (n_trials, n_windows, n_classes)
            The last axis follows ``classes_``.
        """
        return self._call_estimators("predict_proba", X)

    def predict(self, X: Data) -> Array:
        """Predict the class from the last window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials shaped as in ``fit``.

        Returns
        -------
        y : ndarray of shape (n_trials,)
            Labels from ``classes_``.
        """
        return self._call_estimators("predict", X, slice(-1, None))[:, 0]

    @_require_estimator_method("predict_proba")
    def predict_proba(self, X: Data) -> Array:
        """Return the class probabilities from the last window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials shaped as in ``fit``.

        Returns
        -------
        proba : ndarray of shape (n_trials, n_classes)
            One column for each of ``classes_``.
        """
        return self._call_estimators("predict_proba", X, slice(-1, None))[:, 0]

    @_require_estimator_method("decision_function")
    def decision_function(self, X: Data) -> Array:
        """Return the decision values from the last window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials shaped as in ``fit``.

        Returns
        -------
        values : ndarray of shape (n_trials,) or (n_trials, n_classes)
            One value per trial for two classes.
        """
        return self._call_estimators("decision_function", X, slice(-1, None))[:, 0]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata reaches the estimator.

        Returns
        -------
        routing : MetadataRouter
            The description that scikit-learn reads when it routes metadata.
        """
        return make_fit_router(self, self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags = (
            get_tags(self.estimator).classifier_tags or tags.classifier_tags
        )
        tags.classifier_tags.multi_label = False
        return tags
