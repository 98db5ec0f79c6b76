"""A few queries on one thread, with everything that does not depend on the values prepared once.

This is the general search with its planning and allocation remembered: the same kernels give the same answers.
"""

from typing import Any

import numpy as np

from .. import _plan
from .._inputs import is_tidy
from .._kernels.answers import NON_FINITE, TALLIES, scan_unpacked
from .._kernels.tree_search import tree_searcher
from .._runtime.progress import SILENT
from .frames import NO_ROWS
from .job import NO_MASK, Job, Searched
from .piece import NO_IDS, Piece
from .reducers import NO_DISTANCES, Nearest

MOST_ANSWERS = 2048
_MOST_PREPARED = 16
_BATCH = 512
ONE_OFFS: dict[Any, Any] = {}  # What an index's pieces remember for themselves, by the shape of rows that have none.


def _prepare(searched: Searched, piece: Piece, queries: np.ndarray, k: int, own_ids: np.ndarray) -> tuple[Any, ...]:
    """Return a kernel, the parts of its `Search` that hold no rows, and its other arguments; or () for a large job."""
    metric, count, tree = searched.metric, len(queries), piece.holds("tree")
    path = _plan.search_path(metric, searched.algorithm, piece.count, count, k, piece.served)
    by_tree = path == _plan.TREE and tree and tree.usable
    small = path in _plan.UNPACKED and count * _plan.unpacked_query(metric, path, piece.count, k) < _plan.THREAD_START
    if not (by_tree or small):
        return ()
    job = Job(metric, queries[:0], Nearest(NO_DISTANCES, np.empty((0, k)), own_ids), searched.check, SILENT)
    rows, ready = metric.rows(piece.array), job.readies(piece, path, count)
    measure = metric.measure(None if ready else rows[0].dtype)
    _, read, *_, work = job.searcher(piece, (rows, measure), max(job.capacity, _BATCH))(None)
    if by_tree:
        kernel, rest = tree_searcher(metric.geometry), (*tree.tools(job), np.arange(count, dtype=np.int32))
    else:
        kernel, rest = scan_unpacked, (job.glance(path, rows), 0, count, NO_ROWS, 0, piece.count)
    return kernel, read, ready, measure, work, rest


def nearest(
    searched: Searched, queries: np.ndarray, k: int, own_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what `search.nearest` would, or None if this is no job for one thread without a screen."""
    metric, version, count = searched.metric, searched.version, len(queries)
    if metric.name == "user" or not count:
        return None
    asked, distances, ids = metric.rows(queries), np.empty((count, k)), np.empty((count, k), np.int64)
    counts, tally = np.zeros(count, np.int64), np.zeros(TALLIES, np.int64)
    answers = k, NO_DISTANCES, own_ids, counts, distances, ids, NO_ROWS, tally
    for piece in searched.pieces:
        if not is_tidy(piece.array):
            return None
        remembered = piece.prepared if piece.keeps else ONE_OFFS
        age = piece.served.bit_length()  # Each time that it doubles, a build may have come to pay.
        key = k, count, queries.dtype, len(own_ids), metric, searched.algorithm, piece.count, piece.array.dtype, age
        # It is ours alone until it is put back.
        prepared = remembered.pop(key, None) or _prepare(searched, piece, queries, k, own_ids)
        if not prepared:
            return None
        kernel, read, ready, measure, work, rest = prepared
        rows = piece.ready(metric) if ready else metric.rows(piece.array)
        catalogue = piece.first_id, piece.ids, piece.removed_at if version else NO_IDS, version, NO_MASK
        kernel((asked, read, rows, measure, catalogue, answers, work), *rest)
        piece.served += count * piece.keeps
        if len(remembered) >= _MOST_PREPARED:
            remembered.clear()
        remembered[key] = prepared
    if tally[NON_FINITE] or not metric.shows_non_finite:
        searched.check()
    return distances, ids
