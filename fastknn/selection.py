"""The largest or smallest values along an axis."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ._engine.topk import select_rows
from ._inputs import as_count, as_numbers


def topk(a: ArrayLike, k: int, axis: int = -1, largest: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Find the `k` largest or smallest values along an axis, best first.

    Parameters
    ----------
    a : array_like
        Of any real dtype, with at least one dimension.
    k : int
        From 0 to the length of the axis.
    axis : int, default -1
    largest : bool, default True
        False gives the smallest.

    Returns
    -------
    values : ndarray
        Of the dtype of `a`, with `k` entries along `axis`. NaN comes last in both directions.
    indices : ndarray of int64
        Among equal values the lower index comes first.

    Examples
    --------
    >>> topk([3, 9, 4, 9], 2)
    (array([9, 9]), array([1, 3]))
    """
    array = as_numbers(a, "a")
    axis, k = normalize_axis_index(axis, array.ndim), as_count(k, "k", least=0)
    if k > array.shape[axis]:
        raise ValueError(f"k={k} is too large: a has {array.shape[axis]} values along axis {axis}")
    array = array.swapaxes(axis, -1)
    shape = (*array.shape[:-1], k)
    values, indices = np.empty(shape, array.dtype.newbyteorder("=")), np.empty(shape, np.int64)
    if indices.size:
        select_rows(array.reshape(-1, array.shape[-1]), bool(largest), values.reshape(-1, k), indices.reshape(-1, k))
    return values.swapaxes(axis, -1), indices.swapaxes(axis, -1)
