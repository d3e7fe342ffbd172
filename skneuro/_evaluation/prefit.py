"""Testing the predictions of a fitted classifier, with no refit."""

import numpy as np

from .._core.metrics import count_classes
from .._core.parallel import iter_batch_slices
from .._core.typing import Array
from .._inference.corrections import compute_max_z_pvalues, select_widest_nulls
from .surrogates import iter_surrogates
from .task import DecodingTask


def compute_prediction_pvalues(task: DecodingTask, predictions: Array) -> Array:
    """Return uncorrected p-values for the balanced accuracy of each column.

    ``predictions``, (n_trials, n_columns), holds class indices.
    """
    chunks = iter_surrogates(task, task.options.n_permutations)
    scores = [
        [_compute_recalls(codes, predictions) for codes in sets] for sets in chunks
    ]
    nulls = [np.concatenate(parts) for parts in zip(*scores)]
    observed = _compute_recalls(task.batch.target_sets, predictions)[0]
    null_scores = select_widest_nulls(nulls, task.options.alpha)
    return compute_max_z_pvalues(observed, null_scores)[0]


def _compute_recalls(code_sets: Array, predictions: Array) -> Array:
    """Return the mean recall of the classes, (n_sets, n_columns)."""
    counts = count_classes(code_sets, code_sets.max() + 1)
    total = np.zeros((len(code_sets), predictions.shape[1]))
    for code in np.flatnonzero(counts.any(axis=0)):
        is_predicted = (predictions == code).astype(np.float32)  # counts stay exact
        for sets in iter_batch_slices(len(code_sets), 8 * len(predictions)):
            n_correct = (code_sets[sets] == code) @ is_predicted
            total[sets] += n_correct / np.maximum(counts[sets, code, np.newaxis], 1)
    return total / np.count_nonzero(counts, axis=1, keepdims=True)
