"""Searches that meet every row: exactly, or through a screen that steps down where it rules out too little."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.answers import FOUND, TIED, VERIFIED, keep_answers, scan_unpacked
from .._kernels.candidates import open_slots, settle_slots, settle_together
from .._kernels.rowwise import copy_table, drop_copies
from .._kernels.scan import scanner
from .._kernels.tile import PANEL
from .._runtime import threads
from .._runtime.cpu import LANES
from .._runtime.memory import padded
from . import symmetric
from .frames import NO_ROWS, Screen, Survey, precision_for
from .job import Job
from .piece import Piece
from .reducers import Reducer

_BATCH = 1024
_POOL_ENTRIES = 2**19
_CACHED_QUERY_BYTES = 2**19
_PATIENCE = 16
# Searches these rows for these queries, and tells whether it finished.
_Task = Callable[[Reducer, slice, slice], bool]


def _share_out(job: Job, task: _Task, waiting: list[slice], rows: int, helpers: int, by_rows: bool) -> list[slice]:
    """Run `task` on every slice of queries, and return those that it did not finish."""
    unfinished: list[slice] = []

    def on_all_rows(queries: slice) -> None:
        if unfinished or not task(job.reducer, queries, slice(0, rows)):
            unfinished.append(queries)
        else:
            job.progress.advance((queries.stop - queries.start) * rows)

    if not by_rows or helpers == 1:
        threads.run(on_all_rows, waiting, helpers)
        return unfinished
    forks = [(job.reducer.fork(), part) for part in threads.slices(rows, padded(-(-rows // helpers), PANEL))]
    finished: list[bool] = []
    threads.run(lambda fork: finished.append(all(task(fork[0], some, fork[1]) for some in waiting)), forks, helpers)
    if not all(finished):
        return waiting
    for fork, _ in forks:
        job.reducer.join(fork)
    job.progress.advance(sum(some.stop - some.start for some in waiting) * rows)
    return []


def search_unpacked(job: Job, piece: Piece, path: str) -> None:
    if not job.metric.shows_non_finite:
        job.check_input()
    verified, batch = (
        job.verified_rows(piece, job.metric.rows(piece.array), path, job.count),
        min(max(_BATCH, 4 * job.reducer.k), piece.count),
    )

    def task(reducer: Reducer, queries: slice, part: slice) -> bool:
        search = job.searcher(piece, verified, batch)
        span = job.glance(path, verified[0]), queries.start, queries.stop, piece.chosen, part.start, part.stop
        job.heed(reducer.attempt(queries, lambda answers: not scan_unpacked(search(answers), *span)))
        return True

    each = _plan.unpacked_query(job.metric, path, piece.count, job.reducer.keep)
    helpers = _plan.threads_for(each * job.count)
    by_rows = job.count < 4 * helpers and piece.count > 8 * job.reducer.keep
    size = job.count if by_rows else _plan.task_size(job.count, each, helpers, least=8)
    _share_out(job, task, threads.slices(job.count, size), piece.count, helpers, by_rows)


def search_in_python(job: Job, piece: Piece, queries: np.ndarray) -> None:
    job.check_input()
    metric: Any = job.metric
    searcher = job.searcher(piece, (metric.rows(piece.array[:0]), 0), piece.count)
    rows = piece.array[piece.chosen] if len(piece.chosen) else piece.array
    for query in range(job.count):
        measured = metric.measure_in_python(queries[query], rows)

        def run(answers: Any, query: int = query, measured: Any = measured) -> bool:
            search = searcher(answers)
            search[-1][2 * metric.width :][: piece.count] = measured
            return not keep_answers(search, query, piece.chosen, 0, piece.count)

        job.reducer.attempt(slice(query, query + 1), run)
        job.progress.advance(piece.count)


def _without_copies(job: Job, piece: Piece) -> Piece:
    """Leave out every row that has enough earlier copies to fill an answer."""
    array = job.metric.rows(piece.array)[0]
    rows = piece.chosen.copy() if len(piece.chosen) else np.arange(piece.count, dtype=np.int32)
    allowed = job.allowed(piece)
    rows = rows if allowed is None else rows[allowed[rows]]
    kept = drop_copies(array, array[0].nbytes, rows, job.reducer.keep, copy_table(len(rows)))
    return piece.narrowed(rows[:kept]) if kept else piece


def _settle_together(job: Job, search: Any, pool: Any, queries: slice) -> None:
    data, entries = search[2][0], len(pool[0])
    routines = job.metric.read(data.dtype), job.metric.measure(job.dtype)
    work = np.zeros(len(data) + 1, np.int32), *np.empty((2, entries), np.int32), np.empty(entries)
    settle_together(pool, search, queries.start, queries.stop - queries.start, *routines, *work)


class _Scan:
    """The screens of one search, from coarse to fine. Once one has failed, later pieces start below it."""

    def __init__(self, job: Job, piece: Piece, workspace: int) -> None:
        self.job, self.workspace = job, workspace
        self.precision = precision_for(job.metric, job.dtype, piece.array.dtype)
        self.levels = _plan.search_levels(job.metric, piece.count, job.reducer.keep, self.precision == _plan.FLOAT32)
        self.survey = piece.built(("survey", self.precision), lambda: Survey(job.metric, piece.array, self.precision))
        self.mostly_ties = False

    def search(self, piece: Piece, waiting: list[slice] | None = None, deduplicated: bool = False) -> None:
        most = self.workspace // _plan.packed_row_bytes(self.job.metric.frame_width, self.levels[0])
        for part in piece.parts(most):
            if part is not piece:
                self.search(part, waiting, deduplicated)
                continue
            may_drop_copies = not deduplicated and self.job.reducer.k > 0
            unfinished = self._scan(part, waiting, may_fail=len(self.levels) > 1 or may_drop_copies)
            if not unfinished:
                continue
            if may_drop_copies and (len(self.levels) == 1 or self.mostly_ties):
                fewer = _without_copies(self.job, part)
                self.job.progress.advance(
                    sum(some.stop - some.start for some in unfinished) * (part.count - fewer.count)
                )
                self.search(fewer, unfinished, True)
            else:
                self.levels = self.levels[1:]
                self.search(part, unfinished, deduplicated)

    def _scan(self, piece: Piece, waiting: list[slice] | None, may_fail: bool) -> list[slice]:
        job, level, keep = self.job, self.levels[0], self.job.reducer.keep
        rows = job.metric.rows(piece.array)
        verified = job.verified_rows(piece, rows, _plan.SCAN, job.count)

        def build() -> tuple[Screen, Any, bool]:
            screen = Screen(self.survey, level)
            return screen, *screen.pack_panels(rows, piece.chosen, piece.count)

        screen, data, wild = piece.built((level, self.precision), build)
        if wild:
            job.check_input()
        each = _plan.scan_query(job.metric, piece.count, keep, level)
        helpers = _plan.threads_for(each * padded(job.count, 8))
        plain = waiting is None and job.reducer.k and not (len(piece.chosen) or len(job.mask) or job.version)
        may_mirror = plain and _plan.symmetry_pays(job.metric, level, piece.count, keep, 8) and job.asks_for(piece)
        if may_mirror and not job.reducer.counts.any() and symmetric.search(job, piece, screen, data, helpers):
            return []
        by_rows = job.count <= 32 * helpers and piece.count > 2000 * keep
        if waiting is None:
            most = max(min(_POOL_ENTRIES // job.capacity, _CACHED_QUERY_BYTES // (4 * screen.depth), 1024), LANES)
            size = _plan.task_size(job.count, each, 1 if by_rows else helpers, LANES // 2, least=min(128 + keep, 256))
            waiting = threads.slices(job.count, min(size, most // LANES * LANES))
        slots = max(some.stop - some.start for some in waiting)
        scan, held = scanner(job.metric.geometry, level, False).load(), threading.local()
        wasteful: list[slice] = []
        asked = sum(some.stop - some.start for some in waiting)
        together = _plan.verifies_together(piece.count, rows[0][0].nbytes, slots * keep) and job.reducer.k > 0
        together &= verified[0] is rows

        def task(reducer: Reducer, queries: slice, part: slice) -> bool:
            if wasteful and not by_rows:
                return False
            if not hasattr(held, "tools"):
                search, pool = job.searcher(piece, verified, job.capacity), job.pool(screen, slots, _PATIENCE)
                held.tools = search, pool, screen.strips(padded(slots, LANES)), *screen.packing(job.queries)
            search, pool, strips, pack, packing = held.tools
            if pack(packing, NO_ROWS, queries.start, queries.stop, strips, 0, screen.bias):
                job.check_input()
            count, finished = queries.stop - queries.start, [True]
            allowance = _plan.verification_budget(job.metric, level, part.stop - part.start, keep, asked)
            budget = int(count * allowance) if may_fail else 2**60

            def run(answers: Any) -> bool:
                # Work done is dearer to give up than work not yet begun.
                rest, asking = (
                    (data, piece.chosen, part.start, part.stop, screen.frame.slack, 2 * budget),
                    search(answers),
                )
                open_slots(pool, asking, 0, queries.start, count)
                finished[0] = scan(asking, pool, strips, queries.start, count, *rest)
                if finished[0] and together:
                    _settle_together(job, asking, pool, queries)
                elif finished[0]:
                    settle_slots(pool, asking, 0, queries.start, count)
                return finished[0]

            tally = reducer.attempt(queries, run, may_fail)
            if tally[VERIFIED] - tally[FOUND] > budget or not finished[0]:
                self.mostly_ties = 2 * tally[TIED] > tally[VERIFIED]
                wasteful.append(queries)
            return finished[0]

        return _share_out(job, task, waiting, piece.count, helpers, by_rows)


def search_by_scan(job: Job, piece: Piece, workspace: int) -> None:
    _Scan(job, piece, workspace).search(piece)
