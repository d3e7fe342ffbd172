"""Recurrent decoders."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from scipy.special import softmax

from ..._core.fitting import wrap_fit
from ..._core.labels import check_targets, encode_classes
from ..._core.sklearn_private import StrOptions
from ..._core.targets import ClassTarget, ContinuousTarget
from ..._core.typing import Data, Seed
from ..._inference.dependence import has_mixed_labels
from .._base import LogitsMixin, OutputsMixin
from ._base import BaseRNN


class RNNClassifier(LogitsMixin, BaseRNN):
    """Recurrent neural network with a linear read-out, for classifying trials.

    It standardizes each channel on the training data. Trials may have unequal lengths.

    Parameters
    ----------
    cell : {"tanh", "gru", "lstm"}, default="tanh"
        The recurrent cell. ``"tanh"`` is h = tanh(W_h h + W_x x + b).
    hidden_size : int, default=64
        Number of hidden units.
    loss_at : {"last", "every_step"}, default="last"
        Train the read-out at the final step, or sum the loss over all steps so that it
        predicts throughout the trial.
    max_epochs : int or "auto", default="auto"
        Passes over the data. ``"auto"`` aims at 400 updates, in 10 to 100 epochs.
    learning_rate : float, default=3e-3
        Initial rate of Adam.
    batch_size : int, default=32
        Maximum number of trials in a batch. Batches are of nearly equal size.
    weight_decay : float, default=3.0
        Decoupled weight decay, as in AdamW, per unit of learning rate.
    input_dropout : float or "auto", default="auto"
        Probability that an input value is set to its channel's mean during training.
        ``"auto"`` is C / (C + 64) for C channels, at most 0.8.
    schedule : {"cosine", "constant"}, default="cosine"
        Whether the learning rate decreases to zero along half a cosine.
    max_grad_norm : float or None, default=10.0
        Norm at which gradients are clipped.
    init : {"memory", "uniform"}, default="memory"
        ``"memory"`` initialises units with time constants from one step to the whole
        trial, and gives slow units lower learning rates. ``"uniform"`` is torch's
        initialisation.
    early_stopping : bool, default=False
        Whether to hold out trials, by group if ``fit`` gets ``groups``, and keep the
        epoch with the lowest loss on them.
    validation_fraction : float, default=0.2
        Approximate fraction of the trials that early stopping holds out.
    n_iter_no_change : int, default=10
        Epochs without a lower held-out loss after which to stop.
    class_weight : dict, "balanced" or None, default="balanced"
        Weight of each class in the loss. ``"balanced"`` makes classes count the same.
    calibrate : bool, default=True
        Whether to divide the logits by ``temperature_``, so that probabilities are not
        overconfident on new trials. It is estimated with auxiliary networks,
        and does not change the predicted classes.
    callbacks : list of skorch callbacks, default=None
        They are copied, and run in skorch's training loop, which is slower.
    device : str or torch.device, default="auto"
        Where to train and predict. ``"auto"`` uses a CUDA device if there is one and
        the work is large enough to be faster there. Prediction falls back to the CPU
        on a machine without the device.
    random_state : int, RandomState instance or None, default=None
        Seeds the initial weights, the order of the trials and the dropout.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    temperature_ : float
        The divisor of the logits, at least 1. It is 1 with ``calibrate=False``, and
        with callbacks that freeze or reinitialize parameters.
    net_ : skorch.NeuralNet
        A skorch net with a copy of the weights. ``net_.module_.to_torch()`` returns
        torch's own layers, for standardized input.
    history_ : list of dict
        For each epoch, ``train_loss`` and whatever else was recorded.
    n_iter_ : int
        Number of epochs run.
    mean_, scale_ : ndarray of shape (n_channels,)
        Channels are standardized with these. The scale is the square root of the
        channel's variance plus the mean variance, or infinity for a constant channel.
    input_shape_ : tuple of int
        Shape of one trial in ``fit``.
    n_features_in_ : int
        Number of channels in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    RNNRegressor : The same for continuous targets.

    Examples
    --------
    >>> from skneuro import RNNClassifier
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> rnn = RNNClassifier(max_epochs=20, random_state=0)
    >>> rnn.fit(data.X[:150], data.y[:150]).score(data.X[150:], data.y[150:]) > 0.9
    True
    >>> rnn.predict_over_time(data.X[150:]).shape
    (50, 150)
    """

    _parameter_constraints = {
        **BaseRNN._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "calibrate": ["boolean"],
    }

    def __init__(
        self,
        cell: str = "tanh",
        hidden_size: int = 64,
        loss_at: str = "last",
        *,
        max_epochs: int | str = "auto",
        learning_rate: float = 3e-3,
        batch_size: int = 32,
        weight_decay: float = 3.0,
        input_dropout: float | str = "auto",
        schedule: str = "cosine",
        max_grad_norm: float | None = 10.0,
        init: str = "memory",
        early_stopping: bool = False,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 10,
        class_weight: Any = "balanced",
        calibrate: bool = True,
        callbacks: Sequence[Any] | None = None,
        device: str = "auto",
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        super().__init__(
            cell=cell,
            hidden_size=hidden_size,
            loss_at=loss_at,
            max_epochs=max_epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            weight_decay=weight_decay,
            input_dropout=input_dropout,
            schedule=schedule,
            max_grad_norm=max_grad_norm,
            init=init,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            n_iter_no_change=n_iter_no_change,
            callbacks=callbacks,
            device=device,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight
        self.calibrate = calibrate

    def _uses_calibration(self) -> bool:
        return bool(self.calibrate)

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Training trials, or a list of (n_channels, n_times) trials of any lengths.
        y : array-like of shape (n_trials,)
            Class labels.
        sample_weight : array-like of shape (n_trials,), default=None
            Weight of each trial in the loss.
        groups : array-like of shape (n_trials,), default=None
            Trials that the split for early stopping must keep together.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, lengths = self._check_training_trials(X)
        self.classes_, codes = encode_classes(y, len(X))
        self._target_shape = ()
        # EarliestDecodingScorer chooses its null model by this.
        self._has_mixed_labels = has_mixed_labels(codes)
        self.temperature_ = self._fit_network(
            X, lengths, ClassTarget(self.classes_), codes, sample_weight, groups
        )
        return self

    def predict_over_time(self, X: Data) -> Any:
        """Predict the class at each step, from the samples up to that step.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials of any length. A list of trials of unequal length gives a list.

        Returns
        -------
        y : ndarray of shape (n_trials, n_times)
            Labels from ``classes_``.
        """
        return self._map_outputs(X, lambda logits: self.classes_[logits.argmax(axis=2)])

    def predict_proba_over_time(self, X: Data) -> Any:
        """Return the class probabilities at each step.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials of any length. A list of trials of unequal length gives a list.

        Returns
        -------
        proba : ndarray of shape (n_trials, n_times, n_classes)
            The last axis follows ``classes_``.
        """
        return self._map_outputs(X, partial(softmax, axis=2))


class RNNRegressor(OutputsMixin, BaseRNN):
    """Recurrent neural network with a linear read-out, for continuous targets.

    It standardizes each channel and each target on the training data, and minimises
    the squared error. Trials may have unequal lengths.

    Parameters
    ----------
    cell : {"tanh", "gru", "lstm"}, default="tanh"
        The recurrent cell. ``"tanh"`` is h = tanh(W_h h + W_x x + b).
    hidden_size : int, default=64
        Number of hidden units.
    loss_at : {"last", "every_step"}, default="last"
        Train the read-out at the final step, or sum the loss over all steps so that it
        predicts throughout the trial.
    max_epochs : int or "auto", default="auto"
        Passes over the data. ``"auto"`` aims at 400 updates, in 10 to 100 epochs.
    learning_rate : float, default=3e-3
        Initial rate of Adam.
    batch_size : int, default=32
        Maximum number of trials in a batch. Batches are of nearly equal size.
    weight_decay : float, default=3.0
        Decoupled weight decay, as in AdamW, per unit of learning rate.
    input_dropout : float or "auto", default="auto"
        Probability that an input value is set to its channel's mean during training.
        ``"auto"`` is C / (C + 64) for C channels, at most 0.8.
    schedule : {"cosine", "constant"}, default="cosine"
        Whether the learning rate decreases to zero along half a cosine.
    max_grad_norm : float or None, default=10.0
        Norm at which gradients are clipped.
    init : {"memory", "uniform"}, default="memory"
        ``"memory"`` initialises units with time constants from one step to the whole
        trial, and gives slow units lower learning rates. ``"uniform"`` is torch's
        initialisation.
    early_stopping : bool, default=False
        Whether to hold out trials, by group if ``fit`` gets ``groups``, and keep the
        epoch with the lowest loss on them.
    validation_fraction : float, default=0.2
        Approximate fraction of the trials that early stopping holds out.
    n_iter_no_change : int, default=10
        Epochs without a lower held-out loss after which to stop.
    callbacks : list of skorch callbacks, default=None
        They are copied, and run in skorch's training loop, which is slower.
    device : str or torch.device, default="auto"
        Where to train and predict. ``"auto"`` uses a CUDA device if there is one and
        the work is large enough to be faster there. Prediction falls back to the CPU
        on a machine without the device.
    random_state : int, RandomState instance or None, default=None
        Seeds the initial weights, the order of the trials and the dropout.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    net_ : skorch.NeuralNet
        A skorch net with a copy of the weights. ``net_.module_.to_torch()`` returns
        torch's own layers, for standardized input.
    history_ : list of dict
        For each epoch, ``train_loss`` and whatever else was recorded.
    n_iter_ : int
        Number of epochs run.
    mean_, scale_ : ndarray of shape (n_channels,)
        Channels are standardized with these. The scale is the square root of the
        channel's variance plus the mean variance, or infinity for a constant channel.
    input_shape_ : tuple of int
        Shape of one trial in ``fit``.
    n_features_in_ : int
        Number of channels in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    RNNClassifier : The same for classes.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import RNNRegressor
    >>> X = np.random.default_rng(0).normal(size=(300, 4, 10))
    >>> position = X[:, :2].sum(axis=2)
    >>> rnn = RNNRegressor(random_state=0).fit(X[:200], position[:200])
    >>> rnn.score(X[200:], position[200:]) > 0.95
    True
    """

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Training trials, or a list of (n_channels, n_times) trials of any lengths.
        y : array-like of shape (n_trials,) or (n_trials, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_trials,), default=None
            Weight of each trial in the loss.
        groups : array-like of shape (n_trials,), default=None
            Trials that the split for early stopping must keep together.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, lengths = self._check_training_trials(X)
        y = check_targets(y, len(X))
        self._target_shape = y.shape[1:]
        targets = y.reshape(len(y), -1)
        target_type = ContinuousTarget(targets.shape[1])
        self._fit_network(X, lengths, target_type, targets, sample_weight, groups)
        return self

    def predict_over_time(self, X: Data) -> Any:
        """Predict the targets at each step, from the samples up to that step.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials of any length. A list of trials of unequal length gives a list.

        Returns
        -------
        y : ndarray of shape (n_trials, n_times) or (n_trials, n_times, n_outputs)
            The predictions.
        """
        return self._map_outputs(
            X, lambda outputs: outputs.reshape(*outputs.shape[:2], *self._target_shape)
        )
