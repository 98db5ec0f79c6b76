"""One search on the GPU, over any number of pieces."""

import functools
from typing import Any

import cupy as cp
import numpy as np

from ..._runtime import card, memory
from ..._runtime.progress import Progress
from .. import reducers
from ..job import Searched
from .blocks import Block, Blocks
from .reducers import Nearest, Reducer, Within
from .scan import Scan


def _search(searched: Searched, queries: Block, reducer: Reducer, room: int, progress: Progress) -> None:
    for piece in searched.pieces:
        blocks = piece.built("gpu", functools.partial(Blocks, searched.metric, piece.array, room, piece.keeps))
        allowed = piece.allowed(searched.mask, searched.version)
        for rows, block in blocks:
            ids = card.upload(piece.ids[rows]) if len(piece.ids) else cp.arange(rows.start, rows.stop) + piece.first_id
            marks = None if allowed is None else card.upload(allowed[rows])
            Scan(queries, block, ids, reducer, room, marks, searched.check).run(blocks.screens)
            progress.advance(queries.count * block.count)


def nearest(searched: Searched, queries: Any, k: int, own_ids: np.ndarray, progress: Progress) -> tuple[Any, Any]:
    """The answers stay on the GPU if the queries or any rows are there."""
    searched = searched._replace(check=functools.cache(searched.check))
    if not len(queries):
        searched.check()
    stays = any(isinstance(array, cp.ndarray) for array in (queries, *(piece.array for piece in searched.pieces)))
    if not stays:
        memory.require(16 * len(queries) * k, f"{k} neighbours of {len(queries)} queries", "ask for fewer at a time")
    distances, ids = ((cp if stays else np).empty((len(queries), k), dtype) for dtype in (np.float64, np.int64))
    room = card.available()
    for part, block in Blocks(searched.metric, queries, room, answer_bytes=16 * k):
        reducer = Nearest(block.count, k, own_ids[part])
        _search(searched, block, reducer, room, progress)
        for out, answers in zip((distances, ids), reducer.sorted_answers(), strict=True):
            out[part] = answers if stays else answers.get()
    card.wait()
    return distances, ids


def within(searched: Searched, queries: Any, found: reducers.Within, progress: Progress) -> None:
    searched, room = searched._replace(check=functools.cache(searched.check)), card.available()
    for part, block in Blocks(searched.metric, queries, room):
        _search(searched, block, Within(found, part), room, progress)
