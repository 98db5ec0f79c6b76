"""A self-query that meets each pair of rows once, and tells both of them."""

import math
from collections.abc import Callable
from typing import Any

from .. import _plan
from .._kernels.answers import VERIFIED
from .._kernels.candidates import open_slots, settle_slots
from .._kernels.pack import Strips
from .._kernels.scan import scanner
from .._kernels.tile import PANEL
from .._runtime import threads
from .._runtime.memory import padded
from .frames import NO_ROWS, Screen
from .job import Job
from .piece import Piece

_CHUNK = 8 * PANEL
_PATIENCE = _TRIAL = 8


def _meeting(job: Job, piece: Piece, screen: Screen, data: Strips, size: int) -> Callable[[slice, slice, bool], float]:
    """Allocate one thread's tools, and return what searches two blocks against each other.

    That counts its verifications, as infinitely many if it gives up.
    """
    capacity = _plan.candidate_capacity(job.reducer.keep, roomy=False)
    verified = job.queries, job.metric.measure(job.dtype)
    searcher, pool = job.searcher(piece, verified, capacity), job.pool(screen, _CHUNK + size, _PATIENCE, capacity)
    strips, (pack, packing) = screen.strips(_CHUNK), screen.packing(job.queries)
    allowance = 2 * _plan.verification_budget(job.metric, screen.level, piece.count, job.reducer.keep, piece.count)

    def meet(singles: slice, lanes: slice, mirrored: bool) -> float:
        scan, lane_slots = scanner(job.metric.geometry, screen.level, mirrored), (lanes.stop - lanes.start) * mirrored
        budget, finished = int((singles.stop - singles.start + lane_slots) * allowance), []

        def run(answers: Any) -> bool:
            search, rows = searcher(answers), (data, NO_ROWS, lanes.start, lanes.stop)
            open_slots(pool, search, _CHUNK, lanes.start, lane_slots)
            for chunk in threads.slices(singles.stop, _CHUNK, singles.start):
                count = chunk.stop - chunk.start
                pack(packing, NO_ROWS, chunk.start, chunk.stop, strips, 0, screen.bias)
                open_slots(pool, search, 0, chunk.start, count)
                if not scan(search, pool, strips, chunk.start, count, *rows, screen.frame.slack, budget):
                    return False
                settle_slots(pool, search, 0, chunk.start, count)
            settle_slots(pool, search, _CHUNK, lanes.start, lane_slots)
            finished.append(True)
            return True

        tally = job.reducer.attempt(singles, run)
        return float(tally[VERIFIED]) if finished else math.inf

    return meet


def search(job: Job, piece: Piece, screen: Screen, data: Strips, helpers: int) -> bool:
    """Return False, with no answers given, if the screen proves too coarse for this to pay."""
    count, keep = piece.count, job.reducer.keep
    size = padded(_plan.symmetric_block(job.metric, screen.level, count, keep, helpers), PANEL)
    blocks = padded(-(-count // size), 2 * helpers)
    size = padded(-(-count // blocks), PANEL)
    spans = threads.slices(count, size)
    meetings = [_meeting(job, piece, screen, data, size) for _ in range(helpers)]
    trial = slice(0, min(_TRIAL, count))
    verified = meetings[0](trial, slice(0, count), False) / trial.stop
    job.reducer.counts[trial] = 0
    pays, met = _plan.symmetry_pays(job.metric, screen.level, count, verified, blocks), []

    def meet(pair: tuple[int, int]) -> None:
        nonlocal pays
        meeting, (singles, lanes) = meetings.pop(), (spans[block] for block in pair)
        if pays and meeting(singles, lanes, singles != lanes) == math.inf:
            pays = False
        meetings.append(meeting)
        met.append(pairs := (singles.stop - singles.start) * (lanes.stop - lanes.start) * (1 + (singles != lanes)))
        job.progress.advance(pairs)

    for pairs in threads.pairings(len(spans)):
        if pays:
            threads.run(meet, pairs, helpers)
    if not pays:
        job.reducer.counts.fill(0)
        job.progress.advance(-sum(met))
    return pays
