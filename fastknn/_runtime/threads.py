"""One pool of threads for every kernel.

Numba's `parallel=True` kills forked children or aborts under concurrent callers, depending on its layer. Kernels
release the GIL instead, and run as short tasks so that Ctrl-C is heard between them.
"""

import contextlib
import math
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_MOST_THREADS = 1024
_limit: ContextVar[int | None] = ContextVar("fastknn_threads", default=None)


def _default_threads() -> int:
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        with contextlib.suppress(KeyError, ValueError):
            return max(1, int(os.environ[variable].split(",")[0]))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in files for word in Path("/sys/fs/cgroup", name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "fastknn")  # Threads start only when no idle one is left.


_threads = _default_threads()
_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def get_num_threads() -> int:
    """Return the number of threads that a call may use.

    Returns
    -------
    int
        What `set_num_threads` set. Before that: ``NUMBA_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the cores that
        this process's affinity and cgroup quota allow.
    """
    return _limit.get() or _threads


def set_num_threads(n: int) -> None:
    """Set the number of threads that a call may use. Results do not depend on it.

    Parameters
    ----------
    n : int
        At least 1. It holds for the whole process.
    """
    global _threads
    if operator.index(n) < 1:
        raise ValueError(f"n must be at least 1 thread, got {n}")
    _threads = operator.index(n)


def threads_from_jobs(n_jobs: int | None) -> int | None:
    """Read scikit-learn's `n_jobs`, where -1 is all threads and -2 all but one. None means all, too."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; leave it out to use all threads")
    return None if n_jobs is None else n_jobs if n_jobs > 0 else max(1, get_num_threads() + 1 + n_jobs)


@contextlib.contextmanager
def limit_threads(n: int | None) -> Iterator[None]:
    """Use `n` threads for the calls that this thread makes inside the block; None changes nothing."""
    token = _limit.set(n or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def start(work: Callable[..., Any], *arguments: Any) -> Future[Any] | None:
    """Call `work` on another thread. None can start at shutdown or past a ulimit; then the caller does it all."""
    try:
        return _pool.submit(work, *arguments)
    except RuntimeError:
        return None


def run[Task](work: Callable[[Task], Any], tasks: Iterable[Task], threads: int) -> None:
    """Call `work` on every task, on the calling thread and up to `threads - 1` others."""
    waiting = deque(tasks)
    if threads == 1 or len(waiting) == 1:
        for task in waiting:
            work(task)
        return

    def drain() -> None:
        token = _limit.set(1)  # Every thread has a task already, so a task starts no more.
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            waiting.clear()
            _limit.reset(token)

    helpers = [start(drain) for _ in range(min(threads, len(waiting), _MOST_THREADS) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if helper and not helper.cancel():
                helper.result()


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Cut `range(start, stop)` into pieces of `step`."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def pairings(blocks: int) -> Iterator[list[tuple[int, int]]]:
    """Pair each block with itself, then with every other, in rounds where no block appears twice."""
    yield [(block, block) for block in range(blocks)]
    circle = (blocks - 1) | 1  # With an even number of blocks, the last stands outside it.
    for turn in range(circle if blocks > 1 else 0):
        pairs = [((turn + step) % circle, (turn - step) % circle) for step in range(1, circle // 2 + 1)]
        yield pairs + [(turn, circle)] * (circle < blocks)
