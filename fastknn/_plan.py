"""Every threshold: from shapes, dtype, metric and CPU to a path. No choice made here changes a result.

Costs are in cycles of one core, fitted on Zen 5 with AVX-512 and on Zen 3 with AVX2.
"""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from ._kernels.glance import GLANCED
from ._kernels.metrics import DOT, L2
from ._kernels.pack import depth_of
from ._kernels.simd import INT8_DOT, INT16_DOT
from ._runtime.cpu import LANES, TILE_ROWS
from ._runtime.memory import padded
from ._runtime.threads import get_num_threads

if TYPE_CHECKING:
    from ._metrics import Metric

INT8, INT16, FLOAT32, FLOAT64 = map(np.dtype, ("int8", "int16", "float32", "float64"))
EXACT, GLANCE, SCAN, TREE, PROBE = "exact", "glance", "scan", "tree", "probe"
UNPACKED = (EXACT, GLANCE)

UNCOMPILED_PAIRS = 50_000  # Python calls a user's function this often in the time that Numba takes to compile it.
_SCAN_START, _SCAN_SET_UP, _TREE_START, _TREE_SET_UP = 200_000, 300_000, 20_000, 700_000  # Python's share.
BLOCK_BYTES = 2**25  # Of a file, or of an array that has to be converted.
SEEDING_PATIENCE = 100  # Screening passes' worth of exact work on close trials before a finer screen is taken.
THREAD_START = 500_000
CACHED_BYTES = 25_000 * LANES  # A third or so of the second-level cache, which tends to be larger with AVX-512.
MOST_MENDED = 0.03  # The share of a matrix's entries that products may leave to the exact routine.
_ROUND_SHARE = 30_000  # The least work for which a thread that is already spinning pays.
# The queries that an index expects for each one served. A tree that is sure to work gains most, so it is built early.
_FORESIGHT, _TREE_FORESIGHT = 4, 256
PROBES = 24  # The queries that a tree is tried on.
_TASK = 4_000_000
LONGEST_TASK = 400_000_000
_NARROWER = 16 / LANES


def threads_for(cycles: float) -> int:
    return max(1, min(get_num_threads(), int(cycles / THREAD_START)))


def task_size(count: int, cycles_each: float, threads: int, multiple: int = 1, least: int = 1) -> int:
    """Return how many items to a task: enough to hide its start, and few enough to share the work out evenly."""
    size = min(max(least, _TASK / cycles_each), LONGEST_TASK / cycles_each)
    tasks = padded(math.ceil(count / max(size, 1)), threads)
    return padded(max(1, math.ceil(count / max(tasks, 1))), multiple)


def workspace_bytes(data_bytes: int, on_disk: bool, most: float = 2**29) -> int:
    """Return how much of the data may be held packed at once."""
    return BLOCK_BYTES if on_disk else int(min(BLOCK_BYTES + data_bytes * 2 // 5, most))


def exact_pair(metric: "Metric") -> float:
    if metric.name in ("user", "minkowski", "jensenshannon", "haversine"):
        return 60 + 20 * metric.width
    if metric.name == "mahalanobis":
        return metric.width * (12 + metric.width / 4)
    return 40 + 0.7 * metric.width if metric.prepared or not metric.geometry else 8 + 0.25 * _NARROWER * metric.width


@functools.lru_cache(256)
def tile_pair(width: int, level: np.dtype) -> float:
    return (0.13 + depth_of(width, level) / (16 if level == FLOAT64 else 32)) * _NARROWER


def pack_row(metric: "Metric") -> float:
    return 8 + 0.7 * metric.width + (60 + metric.width) * metric.prepared


def packed_row_bytes(width: int, level: np.dtype) -> int:
    return depth_of(width, level) * max(level.itemsize, 4) + 16


def usable_levels(geometry: str | None, int8: bool = True, int16: bool = True, float64: bool = True) -> list[np.dtype]:
    coded = geometry in (L2, DOT)
    wanted = {
        INT8: coded and int8 and INT8_DOT,
        INT16: coded and int16 and INT16_DOT,
        FLOAT32: True,
        FLOAT64: float64 and geometry != DOT,
    }
    return [level for level, usable in wanted.items() if usable]


def search_levels(metric: "Metric", rows: int, keep: int, lossless: bool) -> list[np.dtype]:
    """Return the screens to try, coarsest first. `lossless`: float32 holds the rows and the queries as they are."""
    width = metric.frame_width
    # The more of the rows are answers, the more lie within int8's error of the last one.
    coarse_enough = keep * (width + 100) < rows * 1.5 or not INT16_DOT
    return usable_levels(metric.geometry, width > 8 and coarse_enough, width > 4 + LANES // 4, not lossless)


def verification_budget(metric: "Metric", level: np.dtype, rows: int, keep: int, queries: int) -> float:
    """Return the verifications for one query beyond which packing a screen of twice the cost pays."""
    finer = rows * (tile_pair(metric.frame_width, level) + pack_row(metric) / queries) + _SCAN_START / queries
    return 1.5 * keep + 8 + finer / (exact_pair(metric) + 40)


def packs_in_cache(queries: int, keep: int) -> bool:
    """Return whether so little is asked that fresh pages for packed rows cost more than searching them in parts."""
    return queries * keep <= 2000


def prepares_once(metric: "Metric", rows: int, pairs: int) -> bool:
    """Return whether to keep all rows as the exact routine wants them, and not prepare one again for each pair."""
    return metric.prepared and metric.compiled and pairs > 3 * rows and 8 * rows * metric.width <= BLOCK_BYTES * 0.6


def verifies_together(rows: int, row_bytes: int, answers: int) -> bool:
    """Return whether a task's answers fall so often on the same uncached rows that it pays to sort them by row."""
    return answers > 1.5 * rows and row_bytes >= 1024 and rows * row_bytes > 2**24


def candidate_capacity(keep: int, roomy: bool = True) -> int:
    return padded(2 * keep + (min(2 * keep, 256) + 192 if roomy else 64), LANES)


def symmetric_block(metric: "Metric", level: np.dtype, rows: int, keep: int, threads: int) -> int:
    """Return the most rows in a block of a self-query: all of them hold candidates at once."""
    held = (BLOCK_BYTES // 2) // (12 * candidate_capacity(keep, roomy=False) * threads)
    return max(min(held, rows // 6, int((LONGEST_TASK / tile_pair(metric.frame_width, level)) ** 0.5)), 1)


def symmetry_pays(metric: "Metric", level: np.dtype, rows: int, verified: float, blocks: int) -> bool:
    """Return whether half of the tiles cost more than settling a query's `verified` rows once for each block adds."""
    saved = rows * tile_pair(metric.frame_width, level) * (1 - 1 / blocks) / 2
    return saved > 1.5 * verified * math.log(blocks) * (exact_pair(metric) + 100) + 600 * blocks


def unpacked_query(metric: "Metric", path: str, rows: int, keep: int) -> float:
    if path == EXACT:
        return (
            rows * (exact_pair(metric) + 3 * _NARROWER) + 45 * _NARROWER * keep * (1 + math.log(rows / keep + 1)) + 200
        )
    verified = min(rows, 16 + keep * (1.5 + 2 * math.log(max(rows / keep / 2, 1))))
    glance = (3 + metric.width * (0.1 + 0.05 * metric.prepared)) * _NARROWER
    return rows * glance + verified * (exact_pair(metric) + 15 * _NARROWER) + 800


def assigns_nearest(metric: "Metric", rows: int, queries: int, indexed: bool) -> bool:
    """Return whether Lloyd's assignment is the quickest way to each query's nearest row. It reuses nothing built."""
    few = rows <= min(1024 * metric.width / _NARROWER, 4096, 2**18 / metric.width)
    many = queries > rows / 4 + (1500 if indexed else 64)
    return metric.name == "euclidean" and not metric.weighted and few and many


def scan_query(metric: "Metric", rows: int, keep: int, level: np.dtype) -> float:
    candidates = keep * (1 + math.log(max(rows / keep, 1)))
    return rows * tile_pair(metric.frame_width, level) + 40 * candidates + keep * (exact_pair(metric) + 30) + 1000


def tree_build(metric: "Metric", rows: int) -> float:
    return rows * (pack_row(metric) + (metric.frame_width + 1) * 1.3 * math.log2(rows / 32 + 1) * _NARROWER)


def tree_query(metric: "Metric", keep: int, points_met: float) -> float:
    return points_met * (3 + metric.frame_width / 2) + keep * (exact_pair(metric) + 80) + 800


def leaf_size(width: int) -> int:
    return 48 if width <= 4 else 96


def search_path(metric: "Metric", algorithm: str, rows: int, queries: int, keep: int, served: int = 0) -> str:
    """Choose a path. PROBE: build a tree, and try it on some queries.

    An index that has `served` some queries will probably serve more, and they share the cost of what is built.
    """
    reuses = 1 + _FORESIGHT * served / queries
    exact, unpacked = queries * unpacked_query(metric, EXACT, rows, keep), EXACT
    if metric.name in GLANCED and metric.shape and not metric.weighted and rows > 64:
        exact, unpacked = min((exact, EXACT), (queries * unpacked_query(metric, GLANCE, rows, keep), GLANCE))
    if (exact < (_TREE_START if served else _SCAN_START) and algorithm != TREE) or not metric.shape:
        return unpacked
    width = metric.frame_width
    level = search_levels(metric, rows, keep, True)[0]
    scan = _SCAN_START + (_SCAN_SET_UP + rows * pack_row(metric)) / reuses
    scan += queries * scan_query(metric, rows, keep, level)
    scan += (padded(queries, TILE_ROWS) - queries) * rows * tile_pair(width, level)
    brute = unpacked if exact < scan or 3 * keep > rows else SCAN
    if algorithm != "auto" or metric.geometry == DOT or width > 32:
        return TREE if algorithm == TREE and metric.geometry != DOT else brute
    planting, best = _TREE_SET_UP + tree_build(metric, rows), min(exact, scan)
    build, early_build = (_TREE_START + planting / uses for uses in (reuses, 1 + _TREE_FORESIGHT * served / queries))
    evenly_spread = min(rows, (1.3 * keep ** (1 / width) + leaf_size(width) ** (1 / width)) ** width)
    if early_build + queries * tree_query(metric, keep, evenly_spread) < best:
        return TREE
    # Real rows often lie near a surface of fewer dimensions, where a tree does far better than on even ones.
    promising = build + queries * tree_query(metric, keep, 4 * keep + 200) < best / 2
    stake = 0.3 if width <= 9 else 0.15 if width <= 12 else 0.06  # The share of the scan's time that a try may lose.
    cheap = build + PROBES * tree_query(metric, keep, rows) < best * stake / 6
    return PROBE if (cheap or (promising and build < best * stake)) and brute == SCAN else brute


def gathers_allowed_rows(path: str, share: float, queries: int) -> bool:
    """Return whether to search a mask's rows on their own, and not step over the others in what is already built."""
    if path in (TREE, PROBE):
        return share < 0.01
    return share < (0.1 if path == SCAN and queries < 64 else 0.8)


def tries_products(rows: int, columns: int, width: int) -> bool:
    """Return whether a matrix is worth the sample that shows if products, at half the work of differences, will do."""
    return width >= 12 and min(rows, columns) >= 48 and rows * columns * width > 30_000_000 + 20_000 * width


def silhouette_band(rows: int, cycles_each: float) -> int:
    """Return the side of a block. The threads have no say, because it sets the order of the sums."""
    return padded(int(min(max(rows / 8, (THREAD_START / cycles_each) ** 0.5, 96), 384)), 48)


def top_row(length: int, k: int, item_size: int) -> float:
    return length * item_size / 10 + min(length, 4096) * (_NARROWER - 0.5) / 2 + 40 * k + 100


def inserts_top(rows: int, length: int, k: int, item_size: int) -> bool:
    """Return whether a row in each lane beats one row at a time."""
    return padded(rows, LANES) * length * (k + 2) * (1 + item_size // 8) * _NARROWER < rows * (
        1500 + 60 * k + 2 * length
    )


def crew_for(rows: int, cycles_each: float, multiple: int) -> tuple[int, int, int]:
    """Return the threads for k-means' rounds, the rows in a task, and the tasks between two looks at Ctrl-C."""
    threads = max(1, min(get_num_threads(), int(rows * cycles_each / _ROUND_SHARE / 2)))
    size = min(rows / (1 if threads == 1 else 6 * threads), _TASK / 4 / cycles_each)
    size = padded(max(math.ceil(size), 8 * multiple if multiple < 100 else 1), multiple)
    return threads, size, threads * min(math.ceil(LONGEST_TASK / (size * cycles_each)), 256)


def transfer_tasks(moved: int, width: int, threads: int) -> int:
    cycles = moved * (30 + 2 * width)
    return max(min(threads, int(cycles / _ROUND_SHARE)), math.ceil(cycles / LONGEST_TASK), 1)


def clusters_in_one_call(metric: "Metric", rows: int, clusters: int) -> bool:
    return metric.name == "euclidean" and rows <= 768 and rows * clusters * exact_pair(metric) < 50_000


def lloyd_levels(width: int, clusters: int) -> list[np.dtype]:
    return usable_levels(L2, width >= 32 and clusters >= 160, width >= 8, True)


def lloyd_row(metric: "Metric", clusters: int, level: np.dtype) -> float:
    return 15 + metric.width / 8 + clusters * tile_pair(metric.width, level)


def lloyd_needs_finer(metric: "Metric", verified: int, screening: float) -> bool:
    """Return whether settling a step's doubts cost more than the next screen, at twice the cost, would add."""
    return verified * (exact_pair(metric) + 15) > 1.5 * screening + 50_000


def seeding_row(width: int, trials: int, level: np.dtype) -> float:
    return 3 + padded(trials, TILE_ROWS) * tile_pair(width, level) + packed_row_bytes(width, level) / 8


def seeding_levels(width: int, clusters: int) -> list[np.dtype]:
    return usable_levels(L2, width >= 32 and clusters >= 64, width > 4, True)
