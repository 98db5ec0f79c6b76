"""k-means on so few rows that screening them, or returning to Python between steps, would cost more than it saves.

Every distance is measured. The sums, the means and the draws are those of the general path, and so are the results.
"""

from typing import NamedTuple

from numba import int32

from .._runtime.compiler import inline, invoke, kernel
from .._runtime.cpu import LANES
from .assign import MOVE_FIELDS
from .centres import Sums, count_empty, has_cancelled, move_centres
from .exact import Rows
from .seeding import EVERY_ROW, Cover, draw_trials, try_seed
from .simd import F64, I32, F64s, I32s, I64s, load, select, store, view


@kernel
def seed_in_one_call(cover: Cover, read: int, measure: int, draws: F64s, seeds: I64s, work: F64s) -> None:
    """Choose the `seeds` after the first. The rows fit one block; `work` holds two of them and a number."""
    trials, gain, adopt = len(cover.trials), work[len(work) - 1 :], work[:0]
    try_seed(cover, read, measure, seeds[0], EVERY_ROW, 0, 1, adopt, work)
    for number in range(1, len(seeds)):
        if not draw_trials(cover, draws[(number - 1) * trials : number * trials]):
            return
        most = -1.0
        for trial in range(trials):
            try_seed(cover, read, measure, cover.trials[trial], EVERY_ROW, 0, 1, gain, work)
            if gain[0] > most:
                seeds[number], most = cover.trials[trial], gain[0]
        try_seed(cover, read, measure, seeds[number], EVERY_ROW, 0, 1, adopt, work)


class SmallRun(NamedTuple):
    data: Rows
    weights: F64s
    centres: F64s
    labels: I32s
    measure: int
    transfer: int
    single: bool
    sums: Sums
    work: F64s  # Five arrays as long as the rows, padded to whole vectors; two strides; a number for each centre.


@inline
def _assign(run: SmallRun, size: int, moves: I32s, spare: F64s) -> int:
    count, width = len(run.labels), run.data.width
    least, measured, nearest = run.work[:size], run.work[size : 2 * size], view(run.work[2 * size : 3 * size], int32)
    for centre in range(len(run.centres) // width):
        query = run.centres[centre * width : (centre + 1) * width]
        invoke(run.measure, query, run.data, nearest[:0], 0, measured[:count], spare)
        for at in range(0, count, LANES):
            nearer = (load(F64, measured, at) < load(F64, least, at)) | (centre == 0)
            store(nearest, at, select(nearer, centre, load(I32, nearest, at)))
            store(least, at, select(nearer, load(F64, measured, at), load(F64, least, at)))
    moved = 0
    for row in range(count):
        move = moves[moved * MOVE_FIELDS :]
        move[0], move[1], move[2] = row, run.labels[row], nearest[row]
        moved += run.labels[row] != nearest[row]
        run.labels[row] = nearest[row]
    return moved


@kernel
def steps_in_one_call(run: SmallRun, most_steps: int, tolerance: float) -> int:
    """Take Lloyd's steps and count them. Return 0 on meeting anything that the general path must deal with."""
    size, stride, clusters = -(-len(run.labels) // LANES) * LANES, run.sums.stride, len(run.centres) // run.data.width
    moves, rest = view(run.work[3 * size : 5 * size], int32), run.work[5 * size :]
    spare, mean, drifts = rest[: run.data.width], rest[stride : 2 * stride], rest[2 * stride :]
    shift = tolerance
    for step in range(most_steps + 1):
        moved = _assign(run, size, moves, spare)
        if step == most_steps or (step > 0 and shift <= tolerance):
            return step
        if not moved:
            return step + 1
        invoke(run.transfer, run.data, run.weights, moves[: moved * MOVE_FIELDS], run.sums, 0, clusters, spare)
        if count_empty(run.sums.totals) or has_cancelled(run.sums):
            return 0
        shift = move_centres(run.sums, run.centres, False, run.single, drifts, mean)
    return most_steps
