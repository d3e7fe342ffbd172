"""A decoder trained without noise correlations."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from .._core.codes import combine_codes
from .._core.fitting import wrap_fit
from .._core.labels import check_weights, encode_classes
from .._core.meta import BaseMetaEstimator
from .._core.seeds import draw_seeds
from .._core.sklearn_private import HasMethods, StrOptions
from .._core.typing import Data, Estimator, Seed
from .._core.validation import get_axis_labels
from ._exchangeability import (
    UNITS,
    encode_conditions,
    make_blocks_for_data,
    warn_if_blocks_are_small,
)
from ._shuffle import encode_neuron_sets, shuffle_neurons


class IntraClassShuffler(BaseMetaEstimator):
    """Train a decoder on data shuffled within classes, and predict on data as given.

    The decoder learns each neuron's tuning but not its correlations with the others.
    Only ``fit`` shuffles, so the wrapper is safe in any cross-validation.

    Parameters
    ----------
    estimator : estimator
        The decoder.
    neuron_sets : array-like of shape (n_neurons,) or dict, default=None
        A label for each neuron, or for each channel name. Neurons with the same label
        move together and keep their correlations. By default each moves alone.
    unit : {"auto", "sample", "visit"}, default="auto"
        Unit of permutation; see :func:`intra_class_shuffle`. ``"auto"`` preserves the
        slow dynamics of frames that are in recording order.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets trials as 2-D. ``"auto"`` reads its tags.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffle, and the estimator where its ``random_state`` is None.

    Attributes
    ----------
    estimator_ : estimator
        The clone fitted to shuffled data.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    unit_ : {"sample", "visit"}
        The unit of permutation that was used.
    input_shape_ : tuple of int
        The shape of one sample in ``fit``.
    n_features_in_ : int
        Number of neurons.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string columns.

    See Also
    --------
    shuffle_test : Compare scores with and without the shuffle.

    Examples
    --------
    One neuron is tuned, and the other only reports its noise.

    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from skneuro import IntraClassShuffler
    >>> rng = np.random.default_rng(0)
    >>> y, noise = rng.integers(2, size=4000), rng.normal(size=4000)
    >>> X = np.column_stack([noise + y, noise])
    >>> shuffler = IntraClassShuffler(LogisticRegression(), random_state=0)
    >>> for decoder in LogisticRegression(), shuffler:
    ...     print(f"{cross_val_score(decoder, X, y).mean():.1f}")
    1.0
    0.7
    """

    _parameter_constraints = {
        "estimator": [HasMethods(["fit"])],
        "neuron_sets": ["array-like", None],
        "unit": [StrOptions(UNITS)],
        "flatten": ["boolean", StrOptions({"auto"})],
        "random_state": ["random_state"],
    }
    __metadata_request__fit = {
        "sample_weight": UNUSED,
        "strata": True,
        "groups": True,
        "sessions": True,
    }

    def __init__(
        self,
        estimator: Estimator,
        *,
        neuron_sets: Data = None,
        unit: str = "auto",
        flatten: bool | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.neuron_sets = neuron_sets
        self.unit = unit
        self.flatten = flatten
        self.random_state = random_state

    @wrap_fit(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        strata: Data = None,
        groups: Data = None,
        sessions: Data = None,
        **params: Any,
    ) -> Self:
        """Shuffle ``X`` within classes, and fit a clone of the estimator to it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_neurons[, n_times])
            Frames or trials.
        y : array-like of shape (n_samples,)
            The class of each sample.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the estimator. Weights are not shuffled, and samples of weight
            zero are not exchanged with the others.
        strata : array-like of shape (n_samples,), default=None
            Labels that the shuffle keeps besides the class.
        groups : array-like of shape (n_samples,), default=None
            The trial of each frame. A visit ends with its trial. Passed on to an
            estimator that takes it, such as a search with a group splitter.
        sessions : array-like of shape (n_samples,), default=None
            The recording session. It is preserved like ``strata``, and passed on like
            ``groups``.
        **params : dict
            Passed to the estimator's ``fit``.

        Returns
        -------
        self : IntraClassShuffler
            The fitted wrapper.
        """
        channel_names = get_axis_labels(X)[1]
        X = self._check_input(X, reset=True)
        classes, codes = encode_classes(y, X.shape[0])
        conditions = encode_conditions(codes, strata, sessions)
        if sample_weight is not None:
            params["sample_weight"] = weights = check_weights(sample_weight, X)
            conditions = combine_codes(conditions, np.sign(weights).astype(int))
        params = self._route_params(
            params, strata=strata, groups=groups, sessions=sessions
        )
        set_ids = encode_neuron_sets(self.neuron_sets, X.shape[1], channel_names)
        blocks = make_blocks_for_data(X, conditions, groups, self.unit)
        warn_if_blocks_are_small(blocks, classes, codes)
        seed = draw_seeds(self.random_state, 1)[0]
        shuffled = shuffle_neurons(X, blocks, set_ids, seed)
        self.estimator_ = self._fit_clone(shuffled, classes[codes], params)
        self.unit_ = blocks.unit
        return self
