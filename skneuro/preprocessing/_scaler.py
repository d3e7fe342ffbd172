"""Standardization of each channel."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._core.fitting import wrap_fit
from .._core.moments import compute_channel_moments
from .._core.typing import Array, Data
from .._core.validation import as_trials, check_input
from ._output import ArrayOutputMixin


class ChannelScaler(
    ArrayOutputMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator
):
    """Give each channel zero mean and unit variance over all trials and times.

    One mean and one scale serve a channel's whole time course, so its shape is kept,
    and trials of another length can be transformed.

    Parameters
    ----------
    with_mean : bool, default=True
        Whether to subtract the mean.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_channels,)
        What is subtracted; zeros without ``with_mean``.
    scale_ : ndarray of shape (n_channels,)
        The divisor; 1 for a constant channel, and without ``with_std``.
    input_shape_ : tuple of int
        Shape of one trial in ``fit``.
    n_features_in_ : int
        Number of channels.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, when ``X`` is a DataFrame that has them.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import ChannelScaler
    >>> X = np.random.default_rng(0).normal(1000, 5, size=(20, 3, 50))
    >>> ChannelScaler().fit_transform(X).std(axis=(0, 2))
    array([1., 1., 1.])
    """

    _parameter_constraints = {"with_mean": ["boolean"], "with_std": ["boolean"]}
    # The transform is elementwise, so occlusion can scale trials before patching them.
    _is_elementwise = True

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data = None) -> Self:
        """Measure each channel's mean and standard deviation.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Training trials. A 2-D array has one time point.
        y : None
            Ignored.

        Returns
        -------
        self : ChannelScaler
            The fitted transformer.
        """
        X = check_input(self, X, reset=True)
        self._configure_output(X.ndim)
        mean, scale = compute_channel_moments(as_trials(X))
        self.mean_ = mean if self.with_mean else np.zeros_like(mean)
        self.scale_ = np.where(np.isfinite(scale) & self.with_std, scale, 1.0)
        return self

    def _check_with_moments(self, X: Data) -> tuple[Array, Array, Array]:
        """Return checked data, and the mean and scale that broadcast against it."""
        X = check_input(self, X, reset=False, free_axes=("time",))
        shape = (-1, 1) if X.ndim == 3 else (-1,)
        mean, scale = np.array([self.mean_, self.scale_], dtype=X.dtype)
        return X, mean.reshape(shape), scale.reshape(shape)

    def transform(self, X: Data) -> Array:
        """Standardize each channel.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials of any length.

        Returns
        -------
        X_scaled : ndarray of shape (n_trials, n_channels, n_times)
            A new array: float32 for float32 input, else float64.
        """
        X, mean, scale = self._check_with_moments(X)
        scaled = X - mean
        scaled /= scale
        return scaled

    def inverse_transform(self, X: Data) -> Array:
        """Return standardized trials to their original units.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Standardized trials.

        Returns
        -------
        X_original : ndarray of shape (n_trials, n_channels, n_times)
            A new array.
        """
        X, mean, scale = self._check_with_moments(X)
        restored = X * scale
        restored += mean
        return restored

    def _compute_input_weights(self, weights: Array) -> Array:
        """Restate a linear model's weights on the output as weights on the input."""
        return weights / self.scale_.repeat(weights.shape[1] // len(self.scale_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
