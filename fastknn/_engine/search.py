"""One search over any number of pieces: cut it to fit memory, and send each part down the cheapest path."""

import numpy as np

from .. import _plan
from .._inputs import is_on_disk, is_tidy
from .._runtime import memory, threads
from .._runtime.progress import SILENT, Progress
from . import brute, express, nearest_row, tree
from .frames import NO_ROWS
from .job import Job, Searched
from .piece import NO_IDS, Piece
from .reducers import Nearest, Reducer, Within

ALGORITHMS = ("auto", "brute", "tree")
_MOST_ROWS = 2**25  # In one tree or one exact scan: their longest step then still ends within a second.


def _search_by_tree(job: Job, piece: Piece, probing: bool) -> bool:
    built = piece.built("tree", lambda: tree.KDTree(job.metric, piece.array))
    if not built.usable:
        return False
    if probing:
        level = _plan.search_levels(job.metric, piece.count, job.reducer.keep, True)[0]
        if built.query_cost(job, piece) > _plan.scan_query(job.metric, piece.count, job.reducer.keep, level):
            return False
    built.search(job, piece)
    return True


def _search_piece(job: Job, whole: Piece, algorithm: str) -> None:
    metric, array = job.metric, whole.array
    keep = job.reducer.keep if job.reducer.k else min(job.reducer.keep, whole.count // 64 + 1)
    path = _plan.search_path(metric, algorithm, whole.count, job.count, keep, whole.served)
    whole.served += job.count * whole.keeps
    converted = not is_tidy(array) or metric.name == "user"
    on_disk = is_on_disk(array)
    workspace = _plan.workspace_bytes(array.nbytes, on_disk) // (1 + converted)
    if path == _plan.SCAN and not whole.keeps and _plan.packs_in_cache(job.count, job.reducer.keep):
        workspace = min(workspace, _plan.BLOCK_BYTES // 2)
    row_bytes = metric.width * (8 if metric.name == "user" else array.itemsize)
    most = min(workspace // row_bytes, _MOST_ROWS) if converted else _MOST_ROWS
    if path in _plan.UNPACKED:
        most = min(most, int(_plan.LONGEST_TASK / _plan.exact_pair(metric)))
    elif path != _plan.SCAN and (on_disk or metric.width > 16):
        most = min(most, workspace // tree.bytes_per_row(metric.frame_width))
    for piece in whole.parts(most):
        if len(job.mask):
            allowed = job.allowed(piece)
            assert allowed is not None
            count = int(np.count_nonzero(allowed))
            if _plan.gathers_allowed_rows(path, count / piece.count, job.count):
                job.progress.advance((piece.count - count) * job.count)
                if count:
                    _search_chosen(job, piece.narrowed(np.flatnonzero(allowed).astype(NO_ROWS.dtype)), workspace)
                continue
        if path in _plan.UNPACKED:
            brute.search_unpacked(job, piece, path)
        elif path == _plan.SCAN or not _search_by_tree(job, piece, path == _plan.PROBE):
            brute.search_by_scan(job, piece, workspace)


def _search_chosen(job: Job, piece: Piece, workspace: int) -> None:
    path = _plan.search_path(job.metric, "brute", piece.count, job.count, job.reducer.keep)
    if path in _plan.UNPACKED:
        brute.search_unpacked(job, piece, path)
    else:
        brute.search_by_scan(job, piece, workspace)


def _search(searched: Searched, queries: np.ndarray, reducer: Reducer, progress: Progress) -> None:
    job = Job(searched.metric, queries, reducer, searched.check, progress, searched.mask, searched.version)
    for piece in searched.pieces:
        if searched.metric.compiled:
            _search_piece(job, piece, searched.algorithm)
        else:
            for part in piece.parts(_plan.UNCOMPILED_PAIRS):
                brute.search_in_python(job, part, queries)


def _query_blocks(searched: Searched, queries: np.ndarray) -> list[slice]:
    if not len(queries):
        searched.check()
    in_place = is_tidy(queries) and searched.metric.name != "user"
    return threads.slices(len(queries), 2**30 if in_place else max(1, _plan.BLOCK_BYTES // 2 // queries[:1].nbytes))


def _progress(searched: Searched, queries: np.ndarray, shown: bool) -> Progress:
    return Progress(True, len(queries) * sum(piece.count for piece in searched.pieces), "search") if shown else SILENT


def require_enough_rows(k: int, rows: int, leaves_self_out: bool, name: str) -> None:
    if k > rows - leaves_self_out:
        own = ", one of which is the query itself" if leaves_self_out else ""
        raise ValueError(f"k={k} is too large: {name} has {rows} rows{own}; use k <= {max(rows - leaves_self_out, 0)}")


def nearest(
    searched: Searched, queries: np.ndarray, k: int, own_ids: np.ndarray = NO_IDS, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and ids of each query's k nearest rows. There must be that many."""
    if searched.on_gpu:
        from .gpu import search

        with _progress(searched, queries, progress) as bar:
            return search.nearest(searched, queries, k, own_ids, bar)
    if len(queries) * k <= express.MOST_ANSWERS and not (len(searched.mask) or progress):
        found = express.nearest(searched, queries, k, own_ids)
        if found:
            return found
    memory.require(16 * len(queries) * k, f"{k} neighbours of {len(queries)} queries", "ask for fewer at a time")
    distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    with _progress(searched, queries, progress) as bar:
        if k == 1 and not len(own_ids) and nearest_row.applies(searched, len(queries)):
            nearest_row.find(searched, queries, distances, ids, bar)
            return distances, ids
        for block in _query_blocks(searched, queries):
            _search(searched, queries[block], Nearest(distances[block], ids[block], own_ids[block]), bar)
    return distances, ids


def within(
    searched: Searched, queries: np.ndarray, radii: np.ndarray, own_ids: np.ndarray, listing: bool, progress: bool
) -> Within:
    found = Within(radii, own_ids, listing)
    with _progress(searched, queries, progress) as bar:
        if searched.on_gpu:
            from .gpu import search

            search.within(searched, queries, found, bar)
            return found
        for block in _query_blocks(searched, queries):
            part = Within(radii[block], own_ids[block], listing)
            _search(searched, queries[block], part, bar)
            found.join(part, block.start)
    return found
