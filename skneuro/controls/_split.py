"""Folds that are stratified by recording session."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold

from .._core.folds import assign_folds_round_robin
from .._core.labels import encode_classes, encode_groups
from .._core.routing import unpack_split_metadata
from .._core.seeds import draw_seeds
from .._core.typing import Array, Data, Fold, Seed


class WithinSessionKFold(BaseCrossValidator):
    """Split each recording session into folds, stratified by class.

    Every test set holds the same fraction of each class of each session, and all
    sessions train one model. To test on unseen sessions, use ``LeaveOneGroupOut``. See
    :ref:`sessions`.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds, at least 2.
    shuffle : bool, default=False
        Whether to shuffle within each class and session. Without, a fold takes
        consecutive samples, which keeps most neighbors in time on one side.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffle.
    groups_as_sessions : bool, default=False
        Whether ``groups`` holds the sessions when ``split`` gets no ``sessions``. This
        is for scikit-learn's functions without metadata routing, which pass nothing
        else to a splitter. Each value of ``groups`` is then in every fold.

    See Also
    --------
    SessionBalancer : Keep a decoder from inferring the class from the session.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import WithinSessionKFold
    >>> y, sessions = [0, 0, 1, 1, 0, 1, 0, 1], ["Mon"] * 4 + ["Tue"] * 4
    >>> for _, test in WithinSessionKFold(2).split(np.ones(8), y, sessions=sessions):
    ...     print(test)
    [0 2 4 5]
    [1 3 6 7]
    """

    n_splits: int
    shuffle: bool
    random_state: Seed
    groups_as_sessions: bool
    _unpacks_metadata = True
    __metadata_request__split = {"groups": True, "sessions": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: Seed = None,
        groups_as_sessions: bool = False,
    ) -> None:
        if not isinstance(n_splits, Integral) or n_splits < 2:
            raise ValueError(f"n_splits must be an int of 2 or more; got {n_splits!r}.")
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect unless shuffle=True.")
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state
        self.groups_as_sessions = groups_as_sessions

    def split(
        self, X: Data, y: Data = None, groups: Data = None, sessions: Data = None
    ) -> Iterator[Fold]:
        """Yield the indices of each training set and its test set.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The data. Only its length is used.
        y : array-like of shape (n_samples,)
            Class labels.
        groups : array-like of shape (n_samples,), default=None
            What a split must keep together, such as the trial of each frame.
        sessions : array-like of shape (n_samples,), default=None
            The recording session of each sample; required unless
            ``groups_as_sessions`` is True.

        Yields
        ------
        train, test : ndarray
            Indices of the samples on each side.
        """
        groups, sessions = unpack_split_metadata(groups, sessions)
        if self.groups_as_sessions and sessions is None:
            sessions = groups
            groups = None
        n_samples = X.shape[0] if hasattr(X, "shape") else len(X)
        session_codes = encode_groups(sessions, n_samples, "sessions")
        if session_codes is None:
            raise ValueError(
                "WithinSessionKFold requires sessions. Pass sessions=... to split or "
                "to a skneuro analysis, or params={'sessions': ...} to scikit-learn "
                "with enable_metadata_routing=True. If groups holds the sessions, and "
                "not samples that must stay together, set groups_as_sessions=True."
            )
        classes, codes = encode_classes(y, n_samples)
        self._check_counts("Class", classes, codes, "samples")
        first_rows = np.unique(session_codes, return_index=True)[1]
        session_names = np.asarray(sessions)[first_rows]
        seed = draw_seeds(self.random_state, 1)[0] if self.shuffle else None
        group_codes = encode_groups(groups, n_samples)
        if group_codes is None:
            self._check_counts("Session", session_names, session_codes, "samples")
            strata = session_codes * len(classes) + codes
            fold_ids = assign_folds_round_robin(strata, self.n_splits, seed)
        else:
            pairs = np.unique(np.column_stack([group_codes, session_codes]), axis=0)
            if n_repeated := len(pairs) - (group_codes.max() + 1):
                raise ValueError(
                    f"A value of groups spans two sessions ({n_repeated} such pairs). "
                    "Give the groups of each session their own labels."
                )
            self._check_counts("Session", session_names, pairs[:, 1], "groups")
            fold_ids = _assign_groups(
                codes, session_codes, group_codes, self.n_splits, seed
            )
        for fold_id in range(self.n_splits):
            is_test = fold_ids == fold_id
            yield np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def _check_counts(
        self, subject: str, names: Array, codes: Array, unit: str
    ) -> None:
        counts = np.bincount(codes)
        if counts.min() < self.n_splits:
            raise ValueError(
                f"{subject} {names.tolist()[counts.argmin()]!r} has {counts.min()} "
                f"{unit}, fewer than n_splits={self.n_splits}. Decrease n_splits."
            )

    def get_n_splits(
        self, X: Data = None, y: Data = None, groups: Data = None, sessions: Data = None
    ) -> int:
        """Return the number of folds.

        Parameters
        ----------
        X, y, groups, sessions : object
            Ignored.

        Returns
        -------
        n_splits : int
            The number of folds.
        """
        return self.n_splits


def _assign_groups(
    codes: Array, sessions: Array, groups: Array, n_splits: int, seed: int | None
) -> Array:
    """Return fold ids that divide each session by whole groups."""
    cv = StratifiedGroupKFold(n_splits, shuffle=seed is not None, random_state=seed)
    fold_ids = np.empty_like(codes)
    for session in np.unique(sessions):
        rows = np.flatnonzero(sessions == session)
        for fold_id, (_, test) in enumerate(cv.split(rows, codes[rows], groups[rows])):
            # The rotation keeps one fold from being the largest in every session.
            fold_ids[rows[test]] = (fold_id + session) % n_splits
    return fold_ids
