"""Testing a matrix of scores across feature selections, by the jackknife."""

from collections.abc import Iterator

import numpy as np

from .._core.folds import InsufficientDataError
from .._core.typing import Array, Fold
from .._inference.corrections import adjust_pvalues_holm
from .._inference.nulls.selection import find_independent_blocks
from .._inference.ttest import compute_jackknife_pvalues
from .significance import TestedScores
from .task import DecodingTask

# Each jackknife replicate repeats the cross-validation. Ten give the t-test 9 degrees
# of freedom.
_N_REPLICATES = 10


def compute_generalization_pvalues(
    task: DecodingTask, mean_scores: Array, diagonal: TestedScores
) -> Array:
    """Return family-wise p-values for ``mean_scores``, (n_selections, n_selections).

    A permutation test of the whole matrix is invalid once any selection has a signal: a
    model that is fitted to a real effect has a wider null distribution elsewhere. So an
    entry is tested only if both of its diagonal entries are significant, by a t-test
    whose standard error is the jackknife's over the whole cross-validation. The other
    entries get the larger of their two diagonal p-values.
    """
    assert diagonal.pvalues is not None
    pvalues = np.maximum.outer(diagonal.pvalues, diagonal.pvalues)
    is_candidate = (pvalues <= task.options.alpha) & ~np.eye(len(pvalues), dtype=bool)
    if not is_candidate.any():
        return pvalues
    selections = np.flatnonzero(is_candidate.any(axis=0))
    assert task.batch.windows is not None
    subtask = task.replace_batch(windows=task.batch.windows[selections])
    replicates = np.array(
        [
            subtask.replace_folds(folds)
            .compute_scores(generalize=True)
            .scores[0]
            .mean(axis=0)
            for folds in _iter_jackknife_folds(task)
        ]
    )
    # A model with a real effect has its chance level where its predictions are
    # unrelated to the targets, which can be above the mean of the diagonal's null.
    chance = max(diagonal.chance, diagonal.baseline_score)
    raw_pvalues = compute_jackknife_pvalues(
        mean_scores[is_candidate] - chance,
        replicates[:, is_candidate[np.ix_(selections, selections)]],
    )
    adjusted = adjust_pvalues_holm(raw_pvalues)
    pvalues[is_candidate] = np.maximum(pvalues[is_candidate], adjusted)
    return pvalues


def _iter_jackknife_folds(task: DecodingTask) -> Iterator[list[Fold]]:
    """Yield the folds without each of up to `_N_REPLICATES` sets of trials."""
    design = task.design
    blocks = find_independent_blocks(design, task.null_model)
    is_categorical = design.target_type.is_categorical
    if task.null_model.is_exchangeable:
        # Cycling through the blocks by class stratifies the sets.
        first_rows = np.unique(blocks, return_index=True)[1]
        keys = design.targets[first_rows] if is_categorical else blocks[first_rows]
        set_ids = np.argsort(np.argsort(keys, kind="stable")) % _N_REPLICATES
    else:
        ranks = np.argsort(design.sort_units(blocks))
        set_ids = ranks * _N_REPLICATES // len(ranks)

    for set_id in np.unique(set_ids):
        is_kept = set_ids[blocks] != set_id
        folds = [(a[is_kept[a]], b[is_kept[b]]) for a, b in task.folds]
        n_classes = design.target_type.n_outputs
        folds = [
            (train, test)
            for train, test in folds
            if len(test) and len(train)
            if not is_categorical or len(np.unique(design.targets[train])) == n_classes
        ]
        if not folds:
            raise InsufficientDataError(
                "The splits are too small for the jackknife, which leaves out a tenth "
                "of the trials. Use larger test sets, or test=None."
            )
        yield folds
