"""Random numbers, from what users pass as `random_state`."""

import numbers
import threading
from typing import Any

import numpy as np

type RandomLike = int | np.random.RandomState | np.random.Generator | None


_spare = threading.local()


def as_random(random_state: RandomLike, borrowed: bool = False) -> Any:
    """An integer gives scikit-learn's stream, and None gives NumPy's global one, as there.

    A `borrowed` generator is good until this thread borrows the next. Making one takes longer than a small k-means.
    """
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    if random_state is None:
        return np.random.mtrand._rand
    if not isinstance(random_state, numbers.Integral):
        raise TypeError(f"random_state must be an integer, a RandomState, a Generator or None, got {random_state!r}")
    if not borrowed:
        return np.random.RandomState(random_state)
    if not hasattr(_spare, "random"):
        _spare.random = np.random.RandomState()
    _spare.random.seed(random_state)
    return _spare.random
