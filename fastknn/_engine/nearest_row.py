"""The one nearest of a few rows, for many queries. That is Lloyd's assignment, whose lanes hold the queries."""

import numpy as np

from .. import _plan
from .._inputs import row_blocks
from .._runtime.progress import Progress
from .job import Searched
from .kmeans.lloyd import Lloyd
from .kmeans.points import Points

_MOST_QUERIES = 2**19


def applies(searched: Searched, queries: int) -> bool:
    if len(searched.pieces) != 1 or searched.version or len(searched.mask) or searched.algorithm == "tree":
        return False
    (piece,) = searched.pieces
    return _plan.assigns_nearest(searched.metric, piece.count, queries, piece.keeps)


def find(searched: Searched, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray, progress: Progress) -> None:
    searched.check()
    (piece,) = searched.pieces
    centres, row_ids = np.array(piece.array, np.float64, order="C"), piece.row_ids()
    for block in row_blocks(queries, min(_plan.BLOCK_BYTES, _MOST_QUERIES * queries[0].nbytes)):
        points = Points(queries[block], None, spherical=False)
        labels = Lloyd(points, centres, once=True).nearest_centres()
        points.measure(searched.metric, centres, labels, distances[block, 0])
        ids[block, 0] = row_ids[labels] if len(piece.ids) else labels + np.int64(piece.first_id)
        progress.advance(len(labels) * piece.count)
