"""Lloyd's assignment: the search's tile with the points in the lanes, so that each lane tracks its own nearest centre.

A row's margin is how much nearer its centre is, at least, than any other. Moving centres wear it down, and the row is
not looked at again until it is gone.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32, int64, uint8

from .._runtime.compiler import inline, invoke, kernel, variants
from .._runtime.cpu import LANES, TILE_COLUMNS
from .exact import Rows
from .metrics import L2
from .ordering import lanes_below
from .pack import Packer, Strips
from .simd import (
    F32,
    I32,
    F32s,
    F64s,
    I32s,
    I64s,
    bits,
    cellwise,
    fill,
    load,
    load_row,
    load_rows,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    select,
    splat,
    stack,
    store,
    store_tile,
    tile_type,
    transposed,
    view,
)
from .tile import PANEL, PanelFacts, screen

# What a task counts.
MOVED, SCREENED, VERIFIED = range(3)
TALLIES = 3
STORED_FACTS = MOVE_FIELDS = 3
_PanelLabels = tile_type(I32, 1, TILE_COLUMNS)
_WORN = 1 - 2.0**-21  # Covers the rounding of a margin each time it is updated.
_WORDS_AHEAD = 128


class Centres(NamedTuple):
    rows: Rows
    measure: int
    strips: Strips
    wear: F32s  # By label, and once more for "no label": what the last move takes off a margin.
    stretch: float


class Membership(NamedTuple):
    """A task lists its moves from the position of its first row. Other threads read that list, and never `labels`."""

    labels: I32s
    margins: F32s
    moves: I32s  # MOVE_FIELDS each: the row, its old label and its new one.


class Store(NamedTuple):
    """The first rows as packed, row by row so that any of them can be gathered: words, step, norm and error."""

    rows: Rows
    held: int
    stage: int
    filled: I64s  # One flag. Until it is set, every row is packed, and in order.


class Tools(NamedTuple):
    """One thread's."""

    packer: Packer
    pack: int
    bias: int
    read: int
    panel: Strips  # With room for STORED_FACTS more vectors of words.
    estimates: F32s  # PANEL for each centre.
    rivals: I32s  # As many as there are centres, for each lane.
    doubted: I32s  # As many as a task has rows.
    work: F64s  # Two rows, then a value for each centre.


@kernel
def _keep_panel(panel: Strips, stored: I32s) -> None:
    words, depth, width, starts = view(panel.words, int32), panel.depth, panel.depth + STORED_FACTS, stack(int64, LANES)
    whole, count = depth & -LANES, len(stored) // width
    for lane in range(LANES):
        starts[lane] = lane * LANES
    for first in range(0, count, LANES):
        for word in range(0, whole, LANES):
            square = transposed(load_rows(I32, words, starts, first * depth + word * LANES))
            store_tile(stored, first * width + word, width, square, count - first)
    for row in range(count):
        for word in range(whole, depth):
            stored[row * width + word] = words[(row & -LANES) * depth + word * LANES + (row & (LANES - 1))]
        facts = view(stored[row * width + depth :], float32)
        facts[0], facts[1], facts[2] = panel.step[row], panel.norm[row], panel.error[row]


@inline
def _load_panel(tools: Tools, kept: Store, chosen: Any, first: int, stop: int) -> None:
    panel, width = tools.panel, kept.rows.width
    if kept.filled[0] and chosen[stop - 1] < kept.held:
        for at in range(0, PANEL, LANES):
            strip = view(panel.words, float32)[at * panel.depth : at * panel.depth + width * LANES]
            invoke(kept.stage, kept.rows, chosen, first + at, stop, view(strip, uint8), tools.work)
            store(panel.step, at, load(F32, strip, panel.depth * LANES))
            store(panel.norm, at, load(F32, strip, (panel.depth + 1) * LANES))
            store(panel.error, at, load(F32, strip, (panel.depth + 2) * LANES))
        return
    invoke(tools.pack, tools.packer, chosen, first, stop, panel, tools.bias, 0)
    if not kept.filled[0] and chosen[first] < kept.held:
        end = min(chosen[stop - 1] + 1, kept.held)
        _keep_panel(panel, view(kept.rows.values, int32)[chosen[first] * width : end * width])


_label_if_nearer = inline(lambda labels, some, best, centre: select(some < best, centre, labels))
_second_least = inline(lambda second, some, best: minimum(second, maximum(some, best)))
_least = inline(lambda best, some: minimum(best, some))


@inline
def _nearest_exactly(tools: Tools, centres: Centres, row: int, rivals: Any) -> int:
    width = centres.rows.width
    query, spare, measured = tools.work[:width], tools.work[width : 2 * width], tools.work[2 * width :]
    invoke(tools.read, tools.packer.rows, row, query)
    invoke(centres.measure, query, centres.rows, rivals, 0, measured[: len(rivals)], spare)
    nearest = 0
    for at in range(1, len(rivals)):
        nearest = at if measured[at] < measured[nearest] else nearest
    return rivals[nearest]


@variants
def assigner(level: np.dtype) -> Any:
    estimate, may_reach, bounds, rows = screen(L2, level)

    def assign(
        tools: Tools, kept: Store, centres: Centres, members: Membership, first: int, stop: int, tally: I64s
    ) -> None:
        """Give rows `first:stop` the labels of their nearest centres."""
        clusters, slack, panel = len(centres.wear) - 1, tools.packer.frame.slack, tools.panel
        margins, labels = members.margins, members.labels
        bests, seconds, nearest = stack(float32, PANEL), stack(float32, PANEL), stack(int32, PANEL)
        new_margins, rival_counts = stack(float32, PANEL), stack(int64, LANES)
        centre_norm = centre_error = float32(0.0)
        for centre in range(clusters):
            centre_norm = max(centre_norm, centres.strips.norm[centre])
            centre_error = max(centre_error, centres.strips.error[centre])
        doubted, count = tools.doubted, 0
        for row in range(first, stop):
            margin = margins[row] = margins[row] * float32(_WORN) - centres.wear[labels[row]]
            doubted[count] = row
            count += not margin > 0
        moved = verified = 0
        fetched_each = -(-PANEL * rows // clusters) if kept.rows.width > 12 else 0
        for start in range(0, count, PANEL):
            end = fetched = min(start + PANEL, count)
            _load_panel(tools, kept, doubted, start, end)
            best = second = fill(PanelFacts, np.inf)
            label = fill(_PanelLabels, 0)
            for group in range(0, clusters, rows):
                for at in range(fetched, min(fetched + fetched_each, end + PANEL, count)):
                    for word in range(0, min(kept.rows.width, _WORDS_AHEAD), 16):
                        prefetch(kept.rows.values, 4 * (doubted[at] * kept.rows.width + word))
                fetched += fetched_each
                store_tile(tools.estimates, group * PANEL, PANEL, estimate(centres.strips, group, panel, 0))
                for centre in range(group, min(group + rows, clusters)):
                    some = load_row(PanelFacts, tools.estimates, centre * PANEL, LANES)
                    label = cellwise(_label_if_nearer, label, some, best, centre)
                    second = cellwise(_second_least, second, some, best)
                    best = cellwise(_least, best, some)
            store_tile(bests, 0, 0, best)
            store_tile(seconds, 0, 0, second)
            store_tile(nearest, 0, 0, label)
            for at in range(0, end - start, LANES):
                norm, error = load(F32, panel.norm, at), load(F32, panel.error, at)
                reach = bounds(load(F32, bests, at), norm, error, centre_norm, centre_error, slack)[1] * centres.stretch
                margin_now = bounds(load(F32, seconds, at), norm, error, centre_norm, centre_error, slack)[0] - reach
                store(new_margins, at, margin_now)
                unsure = bits(~(margin_now > 0.0)) & lanes_below(end - start - at)
                if not unsure:
                    continue
                store(rival_counts, 0, splat(I32, 0))
                for centre in range(clusters):
                    one = load(F32, tools.estimates, centre * PANEL + at)
                    flags = bits(may_reach(one, norm, error, centre_norm, centre_error, reach)) & unsure
                    while flags:
                        lane = lowest_bit(flags)
                        flags &= flags - 1
                        tools.rivals[lane * clusters + rival_counts[lane]] = centre
                        rival_counts[lane] += 1
                while unsure:
                    lane = lowest_bit(unsure)
                    unsure &= unsure - 1
                    rivals = tools.rivals[lane * clusters : lane * clusters + rival_counts[lane]]
                    nearest[at + lane] = _nearest_exactly(tools, centres, doubted[start + at + lane], rivals)
                    verified += len(rivals)
            for lane in range(end - start):
                row, new = doubted[start + lane], nearest[lane]
                old, labels[row], margins[row] = labels[row], new, new_margins[lane]
                move = members.moves[(first + moved) * MOVE_FIELDS :]
                move[0], move[1], move[2] = row, old, new
                moved += old != new
        tally[MOVED], tally[SCREENED], tally[VERIFIED] = moved, count, verified

    return assign
