"""Random numbers, from what users pass as `random_state`."""

import numbers
from typing import Any

import numpy as np

RandomLike = int | np.random.RandomState | np.random.Generator | None


def as_random(random_state: RandomLike) -> Any:
    """An integer gives scikit-learn's stream, and None gives NumPy's global one, as there."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    if random_state is None:
        return np.random.mtrand._rand
    if not isinstance(random_state, numbers.Integral):
        raise TypeError(f"random_state must be an integer, a RandomState, a Generator or None, got {random_state!r}")
    return np.random.RandomState(random_state)
