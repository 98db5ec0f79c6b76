"""Sharing a selection out among threads: by rows, or by stretches of a row if there are few."""

import numpy as np

from .. import _plan
from .._inputs import tidy
from .._kernels.topk import MOST_INSERTED, capacity_for, groups_for, inserter, selector
from .._runtime import threads

_LONGEST_STRETCH = 2**26


def _select(rows: np.ndarray, largest: bool, values: np.ndarray, indices: np.ndarray) -> None:
    rows, k = tidy(rows), indices.shape[-1]
    length = rows.shape[-1]
    if k <= MOST_INSERTED and _plan.inserts_top(rows.size // length, length, k, rows.itemsize):
        inserter(rows.dtype)(rows, length, k, largest, values, indices)
        return
    work, paired = np.empty(4 * capacity_for(k) + groups_for(k), np.int64), rows.itemsize == 8 or length >= 2**32
    selector(rows.dtype, paired)(rows, length, k, largest, groups_for(k), values, indices, work)


def _select_by_stretches(row: np.ndarray, largest: bool, values: np.ndarray, indices: np.ndarray, parts: int) -> None:
    edges = [len(row) * part // parts for part in range(parts + 1)]
    best, places = np.empty((parts, len(values)), values.dtype), np.empty((parts, len(values)), np.int64)

    def select_stretch(part: int) -> None:
        _select(row[edges[part] : edges[part + 1]], largest, best[part], places[part])
        places[part] += edges[part]

    threads.run(select_stretch, range(parts), threads.get_num_threads())
    _select(best.ravel(), largest, values, indices)  # Equal values stand in the order of their indices here too.
    indices[:] = places.ravel()[indices]


def select_rows(rows: np.ndarray, largest: bool, values: np.ndarray, indices: np.ndarray) -> None:
    (count, length), k = rows.shape, indices.shape[1]
    each = _plan.top_row(length, k, rows.itemsize)
    helpers = _plan.threads_for(count * each)
    parts = min(max(helpers if count < helpers else 1, -(-length // _LONGEST_STRETCH)), length // (16 * k))
    if parts > 1:
        for row in range(count):
            _select_by_stretches(rows[row], largest, values[row], indices[row], parts)
    elif helpers == 1 and count * each < _plan.LONGEST_TASK:
        _select(rows, largest, values, indices)
    else:
        tasks = threads.slices(count, _plan.task_size(count, each, helpers))
        threads.run(lambda some: _select(rows[some], largest, values[some], indices[some]), tasks, helpers)


def largest_first(values: np.ndarray, k: int) -> np.ndarray:
    """Return the positions of a vector's k largest values."""
    indices = np.empty((1, min(k, len(values))), np.int64)
    select_rows(values[np.newaxis], True, np.empty(indices.shape, values.dtype), indices)
    return indices[0]
