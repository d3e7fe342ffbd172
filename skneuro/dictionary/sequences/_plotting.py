"""The panels of a display whose rows are neurons."""

from typing import TYPE_CHECKING

import numpy as np

from ..._core.typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Data with at most this fraction of non-zero bins are drawn as spikes. An image would
# lose single spikes when a long recording has more bins than pixels.
_MAX_SPIKE_DENSITY = 0.2
# The gap between templates, as a fraction of their length.
_TEMPLATE_GAP = 0.1
# More labels than this would overlap in a panel of the default width.
_MAX_TEMPLATE_LABELS = 8


def sort_channels(templates: Array) -> tuple[Array, Array]:
    """Order channels by their strongest template, and then by its peak lag.

    Return the order, and the template of each row; -1 marks the rows at the end, which
    are in no template.
    """
    n_components, n_channels, _ = templates.shape
    if not n_components:
        return np.arange(n_channels), np.full(n_channels, -1)
    magnitudes = abs(templates)
    assignments = magnitudes.max(axis=2).argmax(axis=0)
    latencies = magnitudes[assignments, np.arange(n_channels)].argmax(axis=1)
    is_unassigned = ~magnitudes.any(axis=(0, 2))
    order = np.lexsort([latencies, assignments, is_unassigned])
    return order, np.where(is_unassigned, -1, assignments)[order]


def draw_templates(ax: "Axes", templates: Array, lags: Array) -> None:
    """Draw templates side by side, in their colors; negative weights are black."""
    from matplotlib.colors import LinearSegmentedColormap

    n_components, n_channels, kernel_size = templates.shape
    duration = lags[-1] or 1
    width = duration * kernel_size / max(kernel_size - 1, 1)
    starts = width * (1 + _TEMPLATE_GAP) * np.arange(n_components)
    for index, (template, start) in enumerate(zip(templates, starts)):
        limit = abs(template).max() or 1.0
        ax.imshow(
            template,
            cmap=LinearSegmentedColormap.from_list("", ["k", "w", f"C{index}"]),
            vmin=-limit,
            vmax=limit,
            extent=(start, start + width, n_channels - 0.5, -0.5),
            aspect="auto",
            interpolation="nearest",
        )
        ax.axvline(start, color="0.8", linewidth=0.8)
    # Each template has its own lag axis; only the first one gets ticks.
    ax.set_xticks([0, width], ["0", f"{width:.3g}"])
    labeled = np.arange(0, n_components, n_components // _MAX_TEMPLATE_LABELS + 1)
    ax.secondary_xaxis("top").set_xticks(
        starts[labeled] + width / 2, [str(index) for index in labeled]
    )
    ax.set_title("Template", fontsize="medium")
    ax.set_xlim(0, starts.max(initial=0) + width)
    ax.set(ylim=(n_channels - 0.5, -0.5), ylabel="Neuron (sorted)")
    ax.locator_params(axis="y", integer=True)


def draw_raster(ax: "Axes", data: Array, assignments: Array, times: Array) -> None:
    """Draw sorted channels; spikes have the color of their channel's template."""
    if data.min() < 0 or np.count_nonzero(data) > _MAX_SPIKE_DENSITY * data.size:
        ax.pcolorfast(
            (times[0], times[-1]), (-0.5, len(data) - 0.5), data, cmap="Greys"
        )
    else:
        for index in np.unique(assignments):
            rows, bins = np.nonzero(data * (assignments == index)[:, np.newaxis])
            color = "0.7" if index < 0 else f"C{index}"
            ax.plot(times[bins], rows, "|", color=color, markersize=3, rasterized=True)
    ax.set_ylim(len(data) - 0.5, -0.5)
