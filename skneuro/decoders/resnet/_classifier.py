"""Decoding from images with a pretrained ResNet18."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from ..._core.device import get_device_copy, resolve_device, resolve_prediction_device
from ..._core.fitting import wrap_fit
from ..._core.labels import check_weights, encode_classes, sum_class_weights
from ..._core.moments import compute_safe_scale
from ..._core.seeds import draw_seeds
from ..._core.sklearn_private import Interval, StrOptions
from ..._core.typing import Array, Data, Seed
from ..._core.validation import as_array
from .._base import LogitsMixin
from .._loss_weights import compute_loss_weights
from .._training import Batches, ClassifierNet, make_dataset, train_net
from ._data import (
    StandardizedImages,
    check_images,
    compute_image_moments,
    concatenate_batch_outputs,
    get_image_shape,
    iter_batch_outputs,
    iter_image_slices,
)
from ._head import check_head_size, fit_feature_scaling, solve_head
from ._module import N_LAYERS, TAPS, ImageNetwork
from ._weights import Weights, load_resnet

# The frozen part's output is kept between epochs if it fits in 1 GiB.
_MAX_CACHED_FLOATS = 2**28
_AUTO_EPOCHS = 10


def _has_linear_head(estimator: "ResNet18Classifier") -> bool:
    if len(estimator.hidden_layer_sizes):
        raise AttributeError("Activation maps need a head without hidden layers.")
    return True


class ResNet18Classifier(LogitsMixin, BaseEstimator):
    """Classify calcium images with a pretrained ResNet18, without segmenting cells.

    Each channel is standardized on the training data, and images are resized but never
    flipped or cropped. By default the network stays frozen, and a linear head that
    keeps position is solved for in closed form. See :ref:`images`.

    Parameters
    ----------
    weights : str, path-like or None, default="imagenet"
        ``"imagenet"`` downloads ``timm/resnet18.tv_in1k`` once, at a pinned revision.
        Otherwise a Hugging Face name with an optional ``@revision``, a state dict in a
        ``.safetensors`` or ``.pth`` file, or None for random weights.
    n_frozen_layers : int, default=17
        How many of the 17 convolutions keep their weights and batch-norm statistics,
        counted from the input. A shortcut goes with its block's second convolution.
    input_size : int, default=128
        Height and width at which images enter the network.
    head : {"spatial", "pooled"}, default="spatial"
        ``"spatial"`` has a weight for each channel and position, in the image and in
        maps of each depth. ``"pooled"`` reads the mean of each of the last 512 maps.
    hidden_layer_sizes : tuple of int, default=()
        Widths of the head's hidden layers. Without any, the head is linear.
    head_init : {"auto", "random"}, default="auto"
        ``"auto"`` starts a linear head at its ridge solution, which takes up to about
        10,000 images, and any other head at random.
    alpha : float, default=1.0
        Penalty of that ridge solution, on features whose variances sum to 1.
    max_epochs : int or "auto", default="auto"
        Passes of Adam over the data. ``"auto"`` is 0 when the ridge solution is all
        there is to fit, and otherwise 10.
    learning_rate : float, default=1e-4
        Adam's step size. It is constant unless a callback schedules it.
    batch_size : int, default=16
        Maximum number of images in one step.
    weight_decay : float, default=1e-4
        Adam's penalty on squared weights.
    class_weight : dict, "balanced" or None, default="balanced"
        Weight of each class. ``"balanced"`` makes all classes count the same.
    callbacks : list of skorch callbacks, default=None
        Copied, then run in each epoch. There is no validation set for them to read.
    device : str or torch.device, default="auto"
        Where to fit and predict; ``"auto"`` is a CUDA device if any. A fitted decoder
        stores its weights on the CPU, and predicts there if the device is missing.
    random_state : int, RandomState instance or None, default=None
        Seeds random weights and the order of batches.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    net_ : skorch.NeuralNetClassifier
        The network, without its optimizer. It maps standardized images of shape
        (n, channels, height, width) to logits.
    history_ : list of dict
        ``epoch`` and ``train_loss`` for each epoch; empty if none was run.
    intercept_ : ndarray of shape (n_classes,)
        The bias of each class's logit.
    mean_, scale_ : ndarray of shape (n_channels,)
        Each channel's mean and standard deviation in training.
    input_shape_ : tuple of int
        Shape of one image in ``fit``.
    n_features_in_ : int
        Length of the second axis in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    ActivationMapDisplay : Draw an activation map over its image.

    Examples
    --------
    >>> from skneuro import ResNet18Classifier
    >>> from skneuro.datasets import make_two_photon
    >>> data = make_two_photon(80, signal=0.5, random_state=0)
    >>> decoder = ResNet18Classifier(input_size=64).fit(data.X[::2], data.y[::2])
    >>> decoder.score(data.X[1::2], data.y[1::2]) > 0.8
    True
    >>> decoder.class_activation_map(data.X[:3]).shape
    (3, 64, 64)
    """

    _parameter_constraints: dict[str, list[Any]] = {
        "weights": [str, os.PathLike, None],
        "n_frozen_layers": [Interval(Integral, 0, N_LAYERS, closed="both")],
        "input_size": [Interval(Integral, 8, 2048, closed="both")],
        "head": [StrOptions(set(TAPS))],
        "hidden_layer_sizes": ["array-like"],
        "head_init": [StrOptions({"auto", "random"})],
        "alpha": [Interval(Real, 1e-3, None, closed="left")],
        "max_epochs": [
            StrOptions({"auto"}),
            Interval(Integral, 0, None, closed="left"),
        ],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "callbacks": [list, tuple, None],
        "device": [str, torch.device],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    _needs_unflattened_input = True

    def __init__(
        self,
        weights: Weights = "imagenet",
        *,
        n_frozen_layers: int = N_LAYERS,
        input_size: int = 128,
        head: str = "spatial",
        hidden_layer_sizes: Sequence[int] = (),
        head_init: str = "auto",
        alpha: float = 1.0,
        max_epochs: int | str = "auto",
        learning_rate: float = 1e-4,
        batch_size: int = 16,
        weight_decay: float = 1e-4,
        class_weight: Any = "balanced",
        callbacks: Sequence[Any] | None = None,
        device: str | torch.device = "auto",
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        self.weights = weights
        self.n_frozen_layers = n_frozen_layers
        self.input_size = input_size
        self.head = head
        self.hidden_layer_sizes = hidden_layer_sizes
        self.head_init = head_init
        self.alpha = alpha
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.weight_decay = weight_decay
        self.class_weight = class_weight
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the head, and any layers that are not frozen.

        Parameters
        ----------
        X : array-like of shape (n_images, [n_channels,] height, width)
            Images of any real dtype. A memory map, h5py dataset or zarr array is read
            in batches.
        y : array-like of shape (n_images,)
            Class labels.
        sample_weight : array-like of shape (n_images,), default=None
            Weight of each image.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X = check_images(self, X, reset=True)
        classes, codes = encode_classes(y, X.shape[0])
        sample_weights = check_weights(sample_weight, codes)
        loss_weights = compute_loss_weights(
            sample_weights, self.class_weight, classes, codes
        )
        class_totals = sum_class_weights(classes, codes, loss_weights)
        rows = np.flatnonzero(loss_weights)
        codes = codes[rows]
        loss_weights = compute_loss_weights(loss_weights[rows])
        sample_weights = compute_loss_weights(sample_weights[rows])

        device = resolve_device(self.device)
        weight_seed, order_seed = draw_seeds(self.random_state, 2)
        network = self._make_network(get_image_shape(X), len(classes), weight_seed)
        network.to(device)
        solves_head = self.head_init == "auto" and not len(self.hidden_layer_sizes)
        is_frozen = self.n_frozen_layers == N_LAYERS
        n_epochs = self.max_epochs
        if n_epochs == "auto":
            n_epochs = 0 if solves_head and is_frozen else _AUTO_EPOCHS
        if solves_head:
            check_head_size(len(rows), network.n_features)

        mean, variance = compute_image_moments(X, rows, sample_weights)
        scale = compute_safe_scale(variance, mean)
        inputs: StandardizedImages | Tensor = StandardizedImages(X, rows, mean, scale)
        is_reused = n_epochs or not is_frozen
        if is_reused and network.encoding_size * len(rows) <= _MAX_CACHED_FLOATS:
            inputs = concatenate_batch_outputs(
                network, network.encode_images, inputs, self.verbose
            )
        dataset = make_dataset(inputs, codes, loss_weights)
        if not is_frozen:
            shuffled = Batches(dataset, self.batch_size, order_seed)
            network.estimate_batch_norm(x["X"].to(device) for x, _ in shuffled)
        if solves_head:
            features = concatenate_batch_outputs(
                network, network.compute_features, inputs, self.verbose
            )
            solve_head(network, features.numpy(), codes, sample_weights, self.alpha)
            del features
            # The ridge solution has a uniform prior. Add the log of the class prior.
            log_prior = np.log(class_totals / class_totals.mean())
            network.bias.detach().add_(network.bias.new_tensor(log_prior.tolist()))
        elif is_frozen or self.head == "spatial":
            outputs = iter_batch_outputs(
                network, network.compute_features, inputs, self.verbose
            )
            chunks = (
                (chunk.numpy(), sample_weights[batch]) for batch, chunk in outputs
            )
            fit_feature_scaling(network, chunks)
            # Adam's steps are sized for inputs of about unit variance each.
            network.feature_gain *= network.n_features**0.5

        self.net_, self.history_ = train_net(
            ClassifierNet,
            network,
            dataset,
            callbacks=self.callbacks,
            classes=classes,
            cosine=False,
            seed=order_seed,
            verbose=self.verbose,
            criterion=torch.nn.CrossEntropyLoss,
            predict_nonlinearity=torch.nn.Softmax(dim=1),
            optimizer=torch.optim.Adam,
            optimizer__weight_decay=self.weight_decay,
            optimizer__fused=True,
            lr=self.learning_rate,
            max_epochs=n_epochs,
            batch_size=self.batch_size,
            device=device,
        )
        network.eval()
        # skorch would pickle a module instance twice, as module and as module_.
        self.net_.module = ImageNetwork
        self.classes_ = classes
        self.mean_ = mean
        self.scale_ = scale
        self.intercept_ = network.bias.detach().numpy().astype(float)
        return self

    def _make_network(
        self, image_shape: tuple[int, ...], n_classes: int, seed: int
    ) -> ImageNetwork:
        hidden = list(self.hidden_layer_sizes)
        if not all(isinstance(size, Integral) and size > 0 for size in hidden):
            raise ValueError(f"hidden_layer_sizes must be positive ints; got {hidden}.")
        is_trainable = self.n_frozen_layers < N_LAYERS
        if is_trainable and self.batch_size < 3 and self.input_size <= 32:
            raise ValueError(
                "Batch normalization requires more than one value per channel, but "
                f"input_size={self.input_size} gives 1x1 feature maps and batch_size="
                f"{self.batch_size} allows a batch of one image. Set input_size > 32 "
                "or batch_size >= 3."
            )
        generator = torch.Generator().manual_seed(seed)
        return ImageNetwork(
            load_resnet(self.weights, seed),
            image_shape=image_shape,
            input_size=int(self.input_size),
            n_frozen_layers=int(self.n_frozen_layers),
            taps=TAPS[self.head],
            head_sizes=[*hidden, n_classes],
            generator=generator,
        )

    def _standardize_images(self, X: Data) -> StandardizedImages:
        X = check_images(self, X, reset=False)
        return StandardizedImages(X, np.arange(X.shape[0]), self.mean_, self.scale_)

    def _get_prediction_network(self) -> ImageNetwork:
        device = resolve_prediction_device(self.device)
        return get_device_copy(self.net_.module_, device)

    def _compute_outputs(self, X: Data) -> Array:
        images = self._standardize_images(X)
        network = self._get_prediction_network()
        return concatenate_batch_outputs(network, network, images, self.verbose).numpy()

    @available_if(_has_linear_head)
    def class_activation_map(self, X: Data, label: Data = None) -> Array:
        """Return how much each pixel adds to the logit of a class.

        The map is ``sum_k w_k f_k(x, y)`` over the maps ``f_k`` that the head reads
        (Zhou et al., 2016). It is signed, and interpolated to the size of the image
        so that it sums to the class's logit minus its ``intercept_``.

        Parameters
        ----------
        X : array-like of shape (n_images, [n_channels,] height, width)
            Images shaped as in ``fit``.
        label : scalar or array-like of shape (n_images,), default=None
            One of ``classes_`` for all images, or one for each. By default, the class
            predicted for each.

        Returns
        -------
        maps : ndarray of shape (n_images, height, width)
            In logits per pixel, as float32.
        """
        images = self._standardize_images(X)
        network = self._get_prediction_network()
        codes = None if label is None else self._encode_labels(label, len(images))
        maps = np.empty((len(images), *get_image_shape(images.X)[1:]), np.float32)
        with torch.no_grad():
            for batch in iter_image_slices(network, len(images)):
                batch_maps = network.compute_activation_maps(
                    images[batch].to(network.device),
                    None if codes is None else codes[batch].to(network.device),
                )
                maps[batch] = batch_maps.cpu().numpy()
        return maps

    def _encode_labels(self, label: Data, n_images: int) -> Tensor:
        labels = np.asarray(as_array(label))
        if labels.shape not in ((), (n_images,)):
            raise ValueError(
                f"label has shape {labels.shape}; give one, or one for each of the "
                f"{n_images} images."
            )
        matches = np.broadcast_to(labels, n_images)[:, np.newaxis] == self.classes_
        is_class = matches.any(axis=1)
        if not is_class.all():
            raise ValueError(
                f"label {labels.ravel().tolist()[is_class.argmin()]!r} is not among "
                f"the classes {self.classes_.tolist()}."
            )
        return torch.from_numpy(matches.argmax(axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
