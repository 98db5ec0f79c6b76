"""Building a KD-tree on all threads, and searching it."""

from typing import Any

import numpy as np

from .. import _plan
from .._kernels.tree_build import CHILD, NODE_FIELDS, START, STOP, Points, Tree, grow, plant, split
from .._kernels.tree_search import locate, order_by_place, tree_searcher
from .._metrics import Metric
from .._runtime import threads
from .._runtime.cpu import LANES
from .frames import Screen, Survey
from .job import Job
from .piece import Piece
from .reducers import Reducer

_POINTS_PER_NODE = 4  # Far fewer than a leaf holds, so only lopsided splits can use the nodes up.
_SUBTREE = 2**15
_TOP_DEPTH = 24
_CACHED_BYTES = 2**18


def bytes_per_row(width: int) -> int:
    return 20 * width + 16


class KDTree:
    """`usable` is false if a row has no finite coordinates: NaN, or a zero row under cosine."""

    def __init__(self, metric: Metric, array: np.ndarray) -> None:
        count, width = len(array), metric.frame_width
        self.screen = Screen(Survey(metric, array, _plan.FLOAT64), _plan.FLOAT64)
        self._rows, self._helpers = metric.rows(array), _plan.threads_for(_plan.tree_build(metric, count))
        points, self._other = (Points(np.empty(count * width + LANES), np.empty(count, np.int32)) for _ in range(2))
        nodes = count // _POINTS_PER_NODE + 2 * _TOP_DEPTH * (count // _SUBTREE + 1) + 1
        self.tree = Tree(
            points, width, np.empty((nodes, NODE_FIELDS), np.int32), np.empty(nodes), np.empty((nodes, 2, width))
        )
        self.usable = self._plant(metric)
        if self.usable:
            self._grow(*self._split_top())
        del self._other, self._rows

    def _plant(self, metric: Metric) -> bool:
        tree, count = self.tree, len(self._other.rows)
        stage = metric.stage(self._rows[0].dtype, _plan.FLOAT64)
        parts = threads.slices(count, _plan.task_size(count, _plan.pack_row(metric), self._helpers, LANES))
        boxes, finite = np.empty((len(parts), 2, tree.width)), []

        def plant_part(number: int) -> None:
            rows, work = parts[number], np.empty(4 * tree.width * LANES)
            scale = self.screen.frame.scale
            finite.append(plant(self._rows, stage, scale, rows.start, rows.stop, tree.points, boxes[number], work))

        threads.run(plant_part, range(len(parts)), self._helpers)
        tree.boxes[0] = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        tree.nodes[0] = 0, count, 0, 0
        return all(finite)

    def _size(self, node: int) -> int:
        return int(self.tree.nodes[node, STOP] - self.tree.nodes[node, START])

    def _split_top(self) -> tuple[list[tuple[int, int]], int]:
        """Split the large nodes, a level at a time. Return the (node, depth) left to grow, and the next free node."""
        tree, level, free, subtrees = self.tree, [0], 1, []
        large = max(_SUBTREE, min(self._size(0) // (4 * self._helpers), 2**20))
        for depth in range(_TOP_DEPTH + 1):
            splitting = [node for node in level if self._size(node) > large and depth < _TOP_DEPTH]
            tree.nodes[level, CHILD] = 0
            buffers = (self._other, tree.points) if depth & 1 else (tree.points, self._other)
            tasks = [(tree, node, free + 2 * number, *buffers) for number, node in enumerate(splitting)]
            threads.run(lambda task: split(*task), tasks, self._helpers)
            free += 2 * len(tasks)
            children = tree.nodes[level, CHILD].tolist()
            subtrees += [(node, depth) for node, child in zip(level, children, strict=True) if not child]
            level = [child + side for child in children if child for side in (0, 1)]
            if not level:
                break
        return subtrees, free

    def _grow(self, subtrees: list[tuple[int, int]], free: int) -> None:
        tasks = []
        for node, depth in sorted(subtrees, key=lambda subtree: -self._size(subtree[0])):
            tasks.append((node, depth, free, free := free + self._size(node) // _POINTS_PER_NODE))
        leaf_size = _plan.leaf_size(self.tree.width)
        threads.run(lambda task: grow(self.tree, self._other, self._rows, *task, leaf_size), tasks, self._helpers)

    def _visiting_order(self, job: Job, piece: Piece, helpers: int) -> np.ndarray:
        tree = self.tree
        if tree.points.values.nbytes < _CACHED_BYTES or job.count < 1000:
            return np.arange(job.count, dtype=np.int32)
        if job.asks_for(piece):
            return tree.points.rows
        places, stage = np.empty(job.count, np.int32), job.metric.stage(job.dtype, _plan.FLOAT64)

        def locate_part(part: slice) -> None:
            work = np.empty(2 * tree.width * LANES)
            locate(tree, job.queries, stage, self.screen.frame.scale, part.start, places[part], work)

        threads.run(locate_part, threads.slices(job.count, _plan.task_size(job.count, 200, helpers, LANES)), helpers)
        shift, order = max(5, (piece.count // job.count).bit_length()), np.empty(job.count, np.int32)
        order_by_place(places, shift, np.zeros((piece.count >> shift) + 2, np.int64), order)
        return order

    def tools(self, job: Job) -> tuple[Any, ...]:
        """Allocate one thread's arguments for `search_tree`, between its first and its last."""
        stage, work = job.metric.stage(job.dtype, _plan.FLOAT64), np.zeros((2 * LANES + 1) * self.tree.width + 8)
        return job.pool(self.screen, 1, 1), self.tree, self.screen.frame, stage, work

    def _search(self, job: Job, piece: Piece, verified: Any, reducer: Reducer, queries: np.ndarray) -> int:
        search, tools, met = job.searcher(piece, verified, job.capacity), self.tools(job), [0]

        def run(answers: Any) -> bool:
            met[0] = tree_searcher(job.metric.geometry)(search(answers), *tools, queries)
            return True

        job.heed(reducer.attempt(queries, run))
        return met[0]

    def query_cost(self, job: Job, piece: Piece) -> float:
        """Try a few queries, and return the cycles that one takes."""
        queries = np.arange(0, job.count, -(-job.count // _plan.PROBES), dtype=np.int32)
        verified = job.verified_rows(piece, job.metric.rows(piece.array), _plan.TREE, len(queries))
        met = self._search(job, piece, verified, job.reducer.fork(), queries)
        return _plan.tree_query(job.metric, job.reducer.keep, met / len(queries))

    def search(self, job: Job, piece: Piece) -> None:
        verified = job.verified_rows(piece, job.metric.rows(piece.array), _plan.TREE, job.count)
        each = (
            self.query_cost(job, piece)
            if job.count > 50 * _plan.PROBES
            else _plan.tree_query(job.metric, job.reducer.keep, 100 * self.tree.width**2)
        )
        helpers = _plan.threads_for(each * job.count)
        order = self._visiting_order(job, piece, helpers)

        def task(part: slice) -> None:
            self._search(job, piece, verified, job.reducer, order[part])
            job.progress.advance((part.stop - part.start) * piece.count)

        threads.run(task, threads.slices(job.count, _plan.task_size(job.count, each, helpers)), helpers)
