"""Simulated two-photon images of motor cortex before a reach."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import Bunch

from .._core.parallel import iter_batch_slices
from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Array, Seed

# Lengths are fractions of the field of view.
_CELL_WIDTH = 0.016
_NEUROPIL_WIDTH = 0.1
_CLUSTER_DISTANCE = 0.28
_CLUSTER_RADIUS = 0.15
_N_NEUROPIL = 60
_SPONTANEOUS_DFF = 0.3
# The log of a spot's brightness has this standard deviation, and neuropil is dimmer.
_LOG_BRIGHTNESS_STD = 0.3
_NEUROPIL_BRIGHTNESS = 0.15
_REACH_MM = 4.0
_REACH_SCATTER_MM = 0.4


@validate_params(
    {
        "n_trials": [Interval(Integral, 1, None, closed="left")],
        "n_classes": [Interval(Integral, 2, None, closed="left")],
        "n_sessions": [Interval(Integral, 1, None, closed="left")],
        "n_cells": [Interval(Integral, 1, None, closed="left")],
        "n_frames": [Interval(Integral, 1, None, closed="left"), None],
        "image_size": [Interval(Integral, 8, None, closed="left")],
        "signal": [Interval(Real, 0, None, closed="left")],
        "photons": [Interval(Real, 0, 2000, closed="right")],
        "motion": [Interval(Real, 0, None, closed="left")],
        "shift": [Interval(Real, 0, None, closed="left")],
        "drift": [Interval(Real, 0, 1, closed="both")],
        "class_ratio": [Interval(Real, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_two_photon(
    n_trials: int = 300,
    *,
    n_classes: int = 2,
    n_sessions: int = 3,
    n_cells: int = 200,
    n_frames: int | None = None,
    image_size: int = 64,
    signal: float = 0.15,
    photons: float = 50.0,
    motion: float = 1.0,
    shift: float = 0.0,
    drift: float = 0.2,
    class_ratio: float = 1.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate two-photon images taken before reaches, over several sessions.

    Cells and neuropil are Gaussian spots. Every cell is spontaneously active, and
    each class of reach adds activity to the cells in one round cluster. The task is
    modelled on that of Li et al. (2019).

    Parameters
    ----------
    n_trials : int, default=300
        Number of reaches over all sessions.
    n_classes : int, default=2
        Number of positions at which reaches end. Class 0 ends on the target.
    n_sessions : int, default=3
        Number of recording sessions.
    n_cells : int, default=200
        Number of cells; at least ``n_classes``.
    n_frames : int, default=None
        Frames per trial. None gives one image per trial, free of motion blur.
    image_size : int, default=64
        Height and width in pixels.
    signal : float, default=0.15
        Mean dF/F that a class adds to its cells, over a spontaneous mean of 0.3.
        At 0 the images carry nothing but the session.
    photons : float, default=50.0
        Mean count per pixel and frame at rest, at most 2000. Fewer photons mean more
        shot noise.
    motion : float, default=1.0
        Standard deviation in pixels of each frame's displacement within its trial.
        It applies with ``n_frames`` only.
    shift : float, default=0.0
        Standard deviation in pixels of the field of view's displacement between trials.
    drift : float, default=0.2
        Standard deviation of the log of each spot's brightness between sessions,
        up to 1.
    class_ratio : float, default=1.0
        How many times more frequent one class is than each other in a session. The
        frequent class changes from session to session.
    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible data.

    Returns
    -------
    data : Bunch
        With these attributes.

        X : ndarray of shape (n_trials, [n_frames,] image_size, image_size)
            Photon counts before each reach, as uint16.
        y : ndarray of shape (n_trials,)
            The class of each reach.
        rest : ndarray, shaped as ``X``
            Counts from a rest period beside each trial, without the class's activity.
        sessions : ndarray of shape (n_trials,)
            The recording session.
        end_points : ndarray of shape (n_trials, 2)
            Where each reach ended, in mm from the target.
        masks : ndarray of shape (n_classes, image_size, image_size)
            True is_in_cluster the cluster of each class, before any displacement.
        cell_masks : ndarray of shape (n_cells, image_size, image_size)
            True within two standard deviations of the center of each cell.
        cell_classes : ndarray of shape (n_cells,)
            The class that drives each cell, or -1.
        shifts : ndarray of shape (n_trials, [n_frames,] 2)
            The displacement of each image in pixels, down and to the right.

    Examples
    --------
    >>> from skneuro.datasets import make_two_photon
    >>> data = make_two_photon(30, random_state=0)
    >>> data.X.shape, data.masks.shape
    ((30, 64, 64), (2, 64, 64))
    >>> make_two_photon(30, n_frames=5, random_state=0).X.shape
    (30, 5, 64, 64)
    """
    if n_cells < n_classes:
        raise ValueError(f"n_cells={n_cells} is fewer than n_classes={n_classes}.")
    if n_trials < n_sessions:
        raise ValueError(f"n_trials={n_trials} is fewer than n_sessions={n_sessions}.")
    rng = make_rng(random_state)
    sessions = np.arange(n_trials) * n_sessions // n_trials
    y = _draw_classes(sessions, n_classes, class_ratio, rng)

    clusters = 0.5 + _CLUSTER_DISTANCE * _make_circle_points(n_classes, rng.uniform())
    # The second term keeps neighboring clusters from touching.
    radius = min(_CLUSTER_RADIUS, 0.9 * _CLUSTER_DISTANCE * np.sin(np.pi / n_classes))
    cells = rng.uniform(size=(n_cells, 2))
    cells[:n_classes] = clusters  # No cluster is empty.
    is_in_cluster = np.linalg.norm(cells[:, None] - clusters, axis=2) < radius
    cell_classes = np.where(is_in_cluster.any(axis=1), is_in_cluster.argmax(axis=1), -1)

    centers = np.r_[cells, rng.uniform(-0.1, 1.1, (_N_NEUROPIL, 2))]
    widths = np.repeat([_CELL_WIDTH, _NEUROPIL_WIDTH], [n_cells, _N_NEUROPIL])
    brightness = rng.lognormal(0, _LOG_BRIGHTNESS_STD, len(centers))
    brightness[n_cells:] *= _NEUROPIL_BRIGHTNESS
    # A spot adds 2 pi width^2 times its peak to the mean of the image.
    brightness *= photons / (2 * np.pi * widths**2 @ brightness)
    session_brightness = brightness * rng.lognormal(
        0, drift, (n_sessions, len(centers))
    )

    shifts = rng.normal(0, shift, (n_trials, 1, 2))
    if n_frames is not None:
        shifts = shifts + rng.normal(0, motion, (n_trials, n_frames, 2))

    def simulate_images(evoked_dff: float) -> Array:
        mean_dff = _SPONTANEOUS_DFF + evoked_dff * (cell_classes == y[:, None])
        peaks = session_brightness[sessions]
        peaks[:, :n_cells] *= 1 + rng.gamma(2, mean_dff / 2)
        counts = _render_counts(
            peaks, centers, widths, shifts / image_size, image_size, rng
        )
        return counts[:, 0] if n_frames is None else counts

    targets = np.r_[
        np.zeros((1, 2)), _REACH_MM * _make_circle_points(n_classes - 1, 0.0)
    ]
    return Bunch(
        X=simulate_images(signal),
        y=y,
        rest=simulate_images(0.0),
        sessions=sessions,
        end_points=rng.normal(targets[y], _REACH_SCATTER_MM),
        masks=_make_disk_masks(clusters, radius, image_size),
        cell_masks=_make_disk_masks(cells, 2 * _CELL_WIDTH, image_size),
        cell_classes=cell_classes,
        shifts=shifts[:, 0] if n_frames is None else shifts,
    )


def _draw_classes(
    sessions: Array, n_classes: int, ratio: float, rng: np.random.Generator
) -> Array:
    """Return labels in random order, with each session's exact class proportions."""
    session_labels = []
    for session, n in enumerate(np.bincount(sessions)):
        odds = np.where(np.arange(n_classes) == session % n_classes, ratio, 1.0)
        quantiles = (np.arange(n) + 0.5) / n
        labels = np.searchsorted(odds.cumsum() / odds.sum(), quantiles)
        session_labels.append(rng.permutation(labels))
    return np.concatenate(session_labels)


def _make_circle_points(n: int, phase: float) -> Array:
    """Return ``n`` points evenly spaced on the unit circle; ``phase`` is in turns."""
    angles = 2 * np.pi * (phase + np.arange(n) / n)
    return np.c_[np.cos(angles), np.sin(angles)]


def _make_pixel_centers(size: int) -> Array:
    return (np.arange(size) + 0.5) / size


def _make_disk_masks(centers: Array, radius: float, size: int) -> Array:
    squares = (_make_pixel_centers(size) - centers[:, :, None]) ** 2
    return squares[:, 0, :, None] < radius**2 - squares[:, 1, None, :]


def _render_counts(
    peaks: Array,
    centers: Array,
    widths: Array,
    shifts: Array,
    size: int,
    rng: np.random.Generator,
) -> Array:
    """Return photon counts of shape (n_trials, n_frames, size, size)."""
    # rate(r, c) = sum_s peak_s g_s(r - row_s) g_s(c - column_s): one matrix product
    # per frame, and exact for any sub-pixel displacement.
    n_trials, n_frames, _ = shifts.shape
    trials = np.repeat(np.arange(n_trials), n_frames)
    shifts = shifts.reshape(-1, 1, 2, 1)
    distances = _make_pixel_centers(size) - centers[:, :, None]
    counts = np.empty((len(trials), size, size), np.uint16)
    for batch in iter_batch_slices(
        len(trials), 24 * (distances.size + size**2), max_mib=8
    ):
        squares = ((distances - shifts[batch]) / widths[:, None, None]) ** 2
        profiles = np.exp(-0.5 * np.minimum(squares, 100))
        rows = profiles[:, :, 0] * peaks[trials[batch], :, None]
        counts[batch] = np.minimum(rng.poisson(rows.mT @ profiles[:, :, 1]), 2**16 - 1)
    return counts.reshape(n_trials, n_frames, size, size)
