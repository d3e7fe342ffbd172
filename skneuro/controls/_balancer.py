"""Class balance within each recording session."""

from numbers import Real
from typing import Any, Self

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.under_sampling import RandomUnderSampler
from imblearn.under_sampling.base import BaseUnderSampler
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from .._core.fitting import wrap_fit
from .._core.labels import check_weights, encode_classes, encode_groups
from .._core.meta import BaseMetaEstimator, flatten_samples
from .._core.seeds import clone_with_seed
from .._core.sklearn_private import (
    HasMethods,
    Interval,
    StrOptions,
    index_params,
)
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import TRIALS
from .._core.warning import warn_caller

# Keeps a ratio such as 1.1 from rounding a class count to the wrong integer.
_ROUNDING_TOLERANCE = 1e-9
# ADASYN and KMeansSMOTE round their counts, and miss the request by a few percent. A
# larger correction changes the method, and gives a warning.
_MAX_SILENT_CORRECTION = 0.1


class SessionBalancer(BaseMetaEstimator):
    """Train a classifier on data whose classes are balanced within each session.

    Where one class is more frequent in some sessions, a decoder can score above chance
    by identifying the session. Only ``fit`` resamples, so test data is unchanged. See
    :ref:`sessions`.

    Parameters
    ----------
    estimator : classifier
        The decoder.
    max_ratio : float, default=1.0
        The largest ratio allowed between the sizes of two classes in a session. At 2,
        the session alone can predict two thirds of the training labels.
    sampler : imbalanced-learn under- or over-sampler, default=None
        How to resample; by default, as ``RandomUnderSampler()``. Its
        ``sampling_strategy`` is set for each session. If it returns other class counts,
        random samples are repeated or dropped to correct them. Cleaning samplers such
        as ``TomekLinks`` take no counts, and are rejected.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets its input as 2-D. ``"auto"`` reads its tags.
    random_state : int, RandomState instance or None, default=None
        Seeds the resampling, and the sampler and the estimator where their
        ``random_state`` is None.

    Attributes
    ----------
    estimator_ : classifier
        The clone fitted to balanced data.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    sample_indices_ : ndarray of shape (n_resampled,)
        The training sample behind each that the estimator saw. For a synthetic sample
        it is the nearest of its class and session, whose weight and metadata it takes.
    input_shape_ : tuple of int
        Shape of one sample in ``fit``.
    n_features_in_ : int
        Length of the second axis in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    WithinSessionKFold : Folds that are stratified by session.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import LinearDecoder, SessionBalancer
    >>> from skneuro.datasets import make_two_photon
    >>> data = make_two_photon(60, n_sessions=2, class_ratio=2, random_state=0)
    >>> balancer = SessionBalancer(LinearDecoder(), random_state=0)
    >>> indices = balancer.fit(data.X, data.y, sessions=data.sessions).sample_indices_
    >>> first_session = data.sessions == 0
    >>> np.bincount(data.y[first_session])
    array([20, 10])
    >>> np.bincount(data.y[indices][first_session[indices]])
    array([10, 10])
    """

    _parameter_constraints = {
        "estimator": [HasMethods(["fit"])],
        "max_ratio": [Interval(Real, 1, np.inf, closed="both")],
        "sampler": [HasMethods(["fit_resample"]), None],
        "flatten": ["boolean", StrOptions({"auto"})],
        "random_state": ["random_state"],
    }
    # Images stay in their own dtype, and may have any number of axes.
    _input_options = {
        "axes": (*TRIALS, *(f"{i}th" for i in range(4, 9))),
        "dtype": "numeric",
    }
    __metadata_request__fit = {"sample_weight": UNUSED, "sessions": True}

    def __init__(
        self,
        estimator: Estimator,
        max_ratio: float = 1.0,
        sampler: Estimator = None,
        *,
        flatten: bool | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.max_ratio = max_ratio
        self.sampler = sampler
        self.flatten = flatten
        self.random_state = random_state

    @wrap_fit(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        sessions: Data = None,
        **params: Any,
    ) -> Self:
        """Balance each session, and fit a clone of the estimator to the result.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, ...)
            Frames, trials, images or movies.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights follow their samples to the estimator. Samples of weight 0 are
            dropped before classes are counted.
        sessions : array-like of shape (n_samples,)
            The recording session of each sample; required. A session that lacks a class
            cannot be balanced, and is left out with a warning.
        **params : dict
            Passed to the estimator's ``fit``; those with one value per sample are
            resampled too.

        Returns
        -------
        self : SessionBalancer
            The fitted wrapper.
        """
        X = self._check_input(X, reset=True)
        classes, codes = encode_classes(y, X.shape[0])
        session_codes = encode_groups(sessions, X.shape[0], "sessions")
        if session_codes is None:
            raise ValueError(
                "SessionBalancer requires sessions. Call fit(X, y, sessions=...), or "
                "pass params={'sessions': ...} to the cross-validation."
            )
        has_weight = np.ones(len(codes), bool)
        if sample_weight is not None:
            params["sample_weight"] = check_weights(sample_weight, X)
            has_weight = params["sample_weight"] > 0
        sessions = np.asarray(sessions)
        params = self._route_params(params, sessions=sessions)
        session_rows = _find_complete_sessions(
            sessions, session_codes, classes, codes, has_weight
        )

        # All sessions draw from one stream of random numbers.
        rng = check_random_state(self.random_state)
        if self.sampler is None:
            parts = [
                (_subsample_rows(rows, codes[rows], self.max_ratio, rng), None)
                for rows in session_rows
            ]
        else:
            sampler = clone_with_seed(_check_sampler(self.sampler), rng)
            parts = [
                _apply_sampler(sampler, X, rows, codes[rows], self.max_ratio, rng)
                for rows in session_rows
            ]
        indices = np.concatenate([source_rows for source_rows, _ in parts])
        # Samplers sort by class, but an inner split may rely on the recording order.
        order = np.argsort(indices, kind="stable")
        indices = indices[order]
        if self.sampler is None or _is_index_sampler(self.sampler):
            balanced = X[indices]
        else:
            balanced = _stack_samples([values for _, values in parts], order, X.shape)
        params = index_params(X, params, indices)
        self.estimator_ = self._fit_clone(balanced, classes[codes[indices]], params)
        self.sample_indices_ = indices
        return self


def _find_complete_sessions(
    sessions: Array,
    session_codes: Array,
    classes: Array,
    codes: Array,
    has_weight: Array,
) -> list[Array]:
    """Return the rows with non-zero weight of each session that has all classes."""
    session_rows = []
    incomplete_names = []
    n_sessions = session_codes.max() + 1
    for session in range(n_sessions):
        rows = np.flatnonzero((session_codes == session) & has_weight)
        if np.bincount(codes[rows], minlength=len(classes)).all():
            session_rows.append(rows)
        elif len(rows):
            incomplete_names += sessions[rows[:1]].tolist()
    if not session_rows:
        raise ValueError(
            f"None of the {n_sessions} sessions contains all classes "
            f"{classes.tolist()}: y is confounded with sessions."
        )
    if incomplete_names:
        warn_caller(
            f"Sessions {incomplete_names} lack a class and cannot be balanced, so they "
            "are left out of training."
        )
    return session_rows


def _compute_target_counts(counts: Array, max_ratio: float, oversample: bool) -> Array:
    """Return the class counts nearest to ``counts`` that respect ``max_ratio``."""
    if oversample:
        min_count = np.ceil(counts.max() / max_ratio - _ROUNDING_TOLERANCE)
        return np.maximum(counts, min_count).astype(int)
    max_count = np.floor(counts.min() * max_ratio + _ROUNDING_TOLERANCE)
    return np.minimum(counts, max_count).astype(int)


def _subsample_rows(
    rows: Array, codes: Array, max_ratio: float, rng: np.random.RandomState
) -> Array:
    """Return a random subset of one session's ``rows`` that respects ``max_ratio``."""
    counts = _compute_target_counts(np.bincount(codes), max_ratio, oversample=False)
    return rows[_draw_class_samples(codes, counts, rng)]


def _draw_class_samples(
    codes: Array, target_counts: Array, rng: np.random.RandomState
) -> Array:
    """Return indices with ``target_counts`` per class; drop or repeat at random."""
    indices = []
    for code, target_count in enumerate(target_counts):
        members = np.flatnonzero(codes == code)
        if target_count < len(members):
            members = members[rng.permutation(len(members))[:target_count]]
        elif target_count > len(members):
            members = np.append(
                members, rng.choice(members, target_count - len(members))
            )
        indices.append(members)
    return np.concatenate(indices)


def _check_sampler(sampler: Estimator) -> Estimator:
    if not isinstance(sampler, BaseUnderSampler | BaseOverSampler):
        raise ValueError(
            "The 'sampler' parameter must be a sampler that takes class counts, such "
            f"as RandomUnderSampler, NearMiss or SMOTE; got {type(sampler).__name__}. "
            "Cleaning samplers, and combinations with them, determine the counts "
            "themselves, so they cannot balance a session."
        )
    return sampler


def _is_index_sampler(sampler: Estimator) -> bool:
    """Return whether ``sampler`` selects samples without reading their values."""
    if type(sampler) is RandomOverSampler:
        return sampler.shrinkage is None
    return type(sampler) is RandomUnderSampler


def _apply_sampler(
    sampler: Estimator,
    X: Any,
    rows: Array,
    codes: Array,
    max_ratio: float,
    rng: np.random.RandomState,
) -> tuple[Array, Any]:
    """Balance one session; return each new sample's source row, and the samples."""
    counts = np.bincount(codes)
    oversample = isinstance(sampler, BaseOverSampler)
    target_counts = _compute_target_counts(counts, max_ratio, oversample)
    if _is_index_sampler(sampler):
        values = rows[:, np.newaxis]
    else:
        values = flatten_samples(X[rows]).astype(np.result_type(X.dtype, np.float32))
    changed_codes = np.flatnonzero(target_counts != counts)
    if not changed_codes.size:
        return rows, values
    strategy = {code: int(target_counts[code]) for code in changed_codes}
    sampler.set_params(sampling_strategy=strategy)
    new_values, new_codes = sampler.fit_resample(values, codes)

    if hasattr(sampler, "sample_indices_"):
        source_rows = rows[sampler.sample_indices_]
    else:
        source_rows = np.empty(len(new_codes), int)
        for code in range(len(counts)):
            is_new = new_codes == code
            is_source = codes == code
            nearest = pairwise_distances_argmin(new_values[is_new], values[is_source])
            source_rows[is_new] = rows[is_source][nearest]

    new_counts = np.bincount(new_codes, minlength=len(counts))
    if (new_counts == target_counts).all():
        return source_rows, new_values
    if (np.abs(new_counts / target_counts - 1) > _MAX_SILENT_CORRECTION).any():
        warn_caller(
            f"{type(sampler).__name__} returned the class counts {new_counts.tolist()} "
            f"for a session, but max_ratio={max_ratio:g} requires "
            f"{target_counts.tolist()}. Random samples were repeated or dropped to "
            "reach these counts."
        )
    corrected = _draw_class_samples(new_codes, target_counts, rng)
    return source_rows[corrected], new_values[corrected]


def _stack_samples(parts: list[Any], order: Array, shape: tuple[int, ...]) -> Any:
    """Concatenate and reorder flat samples, and restore the trailing ``shape``."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")[order]
    return np.vstack(parts)[order].reshape(-1, *shape[1:])
