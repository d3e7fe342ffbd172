"""Seeds, drawn before work is dispatched so that ``n_jobs`` cannot change a result."""

import zlib

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .typing import Estimator, Seed


def draw_seeds(random_state: Seed, n: int) -> list[int]:
    """Draw ``n`` integer seeds."""
    rng = check_random_state(random_state)
    return rng.randint(np.iinfo(np.int32).max, size=n).tolist()


def resolve_seed(random_state: Seed) -> int:
    """Return an integer ``random_state`` that a result can record and reproduce."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return draw_seeds(random_state, 1)[0]


def make_rng(random_state: Seed, *keys: str | int) -> np.random.Generator:
    """Return a NumPy generator for a scikit-learn ``random_state``.

    An analysis derives each of its random streams from its one seed in this way.
    ``keys`` name the purpose and any indices: ``make_rng(seed, "shuffle", split)``.
    """
    entropy = [
        zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys
    ]
    return np.random.default_rng([*draw_seeds(random_state, 1), *entropy])


def clone_with_seed(estimator: Estimator, seed: Seed) -> Estimator:
    """Clone an estimator, giving ``seed`` to each ``random_state`` left at None."""
    unset = {
        name: seed
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    seeded = clone(estimator)
    if unset:
        seeded.set_params(**unset)
    return seeded
