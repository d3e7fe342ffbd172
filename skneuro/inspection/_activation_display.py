"""A class activation map, drawn over its image."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.parallel import iter_batch_slices
from .._core.typing import Array, Data, Estimator
from .._core.unwrapping import apply_transformers, unwrap_with_method
from .._core.validation import as_array, check_data
from .._plotting.axes import get_axes
from .._plotting.labels import escape_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A few bright neurons would otherwise leave the rest of the image black.
_GRAY_PERCENTILES = (0.5, 99.5)
# The image stays visible under the strongest activation. An exponent below 1 keeps
# moderate activations visible.
_MAX_OPACITY = 0.9
_OPACITY_EXPONENT = 0.7


class ActivationMapDisplay:
    """A class activation map over the image that it explains.

    Red is evidence for the class and blue against it. The overlay fades where there
    is neither.

    Parameters
    ----------
    activation : ndarray of shape (height, width)
        The signed map, in logits per pixel.
    image : ndarray of shape (height, width)
        The image to draw beneath, in grey.
    label : object, default=None
        The class to name on the color bar.

    Attributes
    ----------
    image_, overlay_ : matplotlib.image.AxesImage
        The two layers.
    colorbar_ : matplotlib.colorbar.Colorbar or None
        The overlay's color bar.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from skneuro import ActivationMapDisplay, ResNet18Classifier
    >>> from skneuro.datasets import make_two_photon
    >>> data = make_two_photon(30, signal=1, random_state=0)
    >>> decoder = ResNet18Classifier(input_size=32).fit(data.X[1:], data.y[1:])
    >>> display = ActivationMapDisplay.from_estimator(decoder, data.X[:1])
    >>> display.activation.shape
    (64, 64)
    """

    def __init__(
        self, activation: Array, image: Array, *, label: object = None
    ) -> None:
        self.activation = activation
        self.image = image
        self.label = label

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        cmap: str = "RdBu_r",
        vmax: float | None = None,
        colorbar: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Draw the image and the map.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, a new figure.
        cmap : str, default="RdBu_r"
            A diverging color map, which is centered on zero.
        vmax : float, default=None
            The scale runs from ``-vmax`` to ``vmax``. By default it spans the map.
        colorbar : bool, default=True
            Whether to add a color bar.
        **kwargs : dict
            Passed to the overlay's :meth:`~matplotlib.axes.Axes.imshow`.

        Returns
        -------
        display : ActivationMapDisplay
            This object, with its artists.
        """
        axes = ("row", "column")
        activation = check_data(self.activation, axes=axes, name="activation")
        image = check_data(self.image, axes=axes, name="image")
        if activation.shape != image.shape:
            raise ValueError(
                f"activation has shape {activation.shape}, but image has {image.shape}."
            )
        if vmax is None:
            vmax = float(np.abs(activation).max()) or 1.0
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        black_level, white_level = np.percentile(image, _GRAY_PERCENTILES)
        self.image_ = ax.imshow(image, cmap="gray", vmin=black_level, vmax=white_level)
        magnitude = np.minimum(np.abs(activation) / vmax, 1)
        style: dict[str, Any] = {
            "cmap": cmap,
            "alpha": _MAX_OPACITY * magnitude**_OPACITY_EXPONENT,
        }
        if kwargs.get("norm") is None:
            style |= {"vmin": -vmax, "vmax": vmax}
        self.overlay_ = ax.imshow(activation, **(style | kwargs))
        ax.set(xlabel="Column (pixels)", ylabel="Row (pixels)")
        self.colorbar_ = None
        if colorbar:
            name = (
                "the class"
                if self.label is None
                else f"class {escape_label(self.label)}"
            )
            self.colorbar_ = ax.figure.colorbar(
                self.overlay_, ax=ax, label=f"Logit of {name}, per pixel"
            )
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        label: Data = None,
        *,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the mean activation map of some images over their mean.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier with ``class_activation_map``. It may be inside a
            Pipeline, a search or a :class:`SessionBalancer`.
        X : array-like of shape (n_images, ...)
            Input for ``estimator``, best held out from training and of one class. For
            one image, pass ``X[[i]]``. Channels are averaged for the background.
        label : scalar or array-like of shape (n_images,), default=None
            The class to explain; by default, the one predicted for each image.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ActivationMapDisplay
            The display, already drawn.
        """
        hint = "Use a ResNet18Classifier whose head has no hidden layers."
        steps, decoder = unwrap_with_method("class_activation_map", estimator, hint)
        images = np.asarray(as_array(apply_transformers(steps, X)))
        labels = np.asarray(decoder.predict(images) if label is None else label)
        if labels.ndim and labels.shape != images.shape[:1]:
            raise ValueError(
                f"label has shape {labels.shape}, for {len(images)} images."
            )
        labels = np.broadcast_to(labels, len(images))
        activation_sum = sum(
            decoder.class_activation_map(images[batch], labels[batch]).sum(axis=0)
            for batch in iter_batch_slices(len(images), 4 * images[0].size)
        )
        activation = np.asarray(activation_sum) / len(images)
        channel_means = images.mean(axis=0, dtype=float).reshape(-1, *activation.shape)
        image = channel_means.mean(axis=0)
        name = labels[0] if (labels == labels[0]).all() else None
        return cls(activation, image, label=name).plot(ax, **kwargs)
