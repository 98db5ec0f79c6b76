"""The GPU's thresholds. `room` is the memory that was free when a call began. No choice here changes a neighbour."""

import math

import numpy as np

from ..._runtime.memory import padded

ALIGNED_ROWS = 8  # The tensor cores, and the widest loads, want whole multiples.
RADIUS_KEEP = 48  # What a radius is taken to hold.
_MOST_BLOCK_BYTES, _MOST_TILE_BYTES, _MOST_MATRIX_BYTES = 2**34, 2**32, 2**28
_MOST_PAIRS, _PAIR_BYTES = 2**24, 28
_MOST_MEMBERS, _GROUP_BYTES = 128, 28
_GROUPS_PER_ANSWER = 4  # With fewer, the k-th best group says little about the k-th best row.
_TILE_QUERIES = 2**14
_MOST_EXACT_TERMS = 2**36  # In one launch, which cannot be interrupted.
_PAIRS_PER_VERIFICATION = 64  # Pairs that float64 screens in the time of one verification.


def _even_step(count: int, most: int) -> int:
    """Return the size of equal, aligned parts of `count`, none above `most` unless that is below one multiple."""
    most = max(most // ALIGNED_ROWS, 1) * ALIGNED_ROWS
    return padded(-(-count // -(-count // most)), ALIGNED_ROWS) if count else most


def block_rows(count: int, width: int, room: int, answer_bytes: int = 0) -> int:
    """A block may hold its rows as stored, prepared, in float16 and in float64."""
    return _even_step(count, min(room // 6, _MOST_BLOCK_BYTES) // (26 * padded(width, 8) + 96 + answer_bytes))


def most_pairs(room: int) -> int:
    return max(min(room // 16 // _PAIR_BYTES, _MOST_PAIRS), _MOST_MEMBERS)


def tile_shape(queries: int, rows: int, keep: int, level: np.dtype, terms: int, room: int) -> tuple[int, int, int]:
    """Return a tile's queries and rows, and a group's rows. An entry sums `terms` outside the tensor cores."""
    members = min(max(rows // (_GROUPS_PER_ANSWER * keep), 1), _MOST_MEMBERS)
    entries = int(min(room // 6, _MOST_TILE_BYTES) / (level.itemsize + _GROUP_BYTES / members))
    entries = min(entries, _MOST_EXACT_TERMS // max(terms, 1))
    useful_rows = min(rows, _GROUPS_PER_ANSWER * keep * members)
    most = min(max(_TILE_QUERIES, entries // rows), entries // useful_rows, most_pairs(room) // (4 * keep))
    wide = _even_step(queries, most)
    return wide, _even_step(rows, entries // wide), members


def buckets(groups: int, keep: int) -> int:
    return min(groups, max(_GROUPS_PER_ANSWER * keep, math.isqrt(groups)))


def expected_pairs(queries: int, keep: int) -> int:
    """Return more than a screen that works leaves."""
    return 4 * queries * keep + 4096


def needs_finer(listed: int, queries: int, rows: int, keep: int) -> bool:
    return listed > expected_pairs(queries, keep) + queries * rows // _PAIRS_PER_VERIFICATION


def matrix_tile(rows: int, columns: int, room: int) -> tuple[int, int]:
    entries = min(room // 8, _MOST_MATRIX_BYTES) // 8
    length = _even_step(columns, max(math.isqrt(entries), entries // rows))
    return _even_step(rows, entries // length), length


def run_length(rows: int, clusters: int) -> int:
    """A run is summed by one thread, and so are a cluster's runs."""
    return max(64, math.isqrt(rows // clusters) // 3)
