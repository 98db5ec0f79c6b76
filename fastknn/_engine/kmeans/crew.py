"""The threads that take part in a kernel's rounds."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from ..._kernels.rounds import COUNTERS, DISMISSED, HELPING
from ..._runtime import threads

_NAP = 1e-4


class Crew:
    """`kernel` is built on `taking_part`; `make_tools` allocates what one thread needs for itself."""

    def __init__(self, kernel: Any, job: tuple[Any, ...], make_tools: Callable[[], Any], size: int, batch: int) -> None:
        self._kernel, self._job, self._batch = kernel.load(), job, batch
        self._board = np.zeros(COUNTERS + batch, np.int64)
        self._tools = [(make_tools(), number / size) for number in range(size)]
        self._helpers: list[Future[Any] | None] = [None] * (size - 1)

    def run(self, phase: int, tasks: int) -> None:
        """Tasks go up a batch at a time, so that Ctrl-C is heard."""
        board, job, tools = self._board, self._job, self._tools
        for first in range(0, tasks, self._batch):
            for number, helper in enumerate(self._helpers if tasks > 1 else ()):
                if helper is None or (helper.done() and not helper.result()):
                    self._helpers[number] = threads.start(self._kernel, board, job, *tools[number + 1], HELPING, 0, 0)
            stop = min(first + self._batch, tasks)
            while not self._kernel(board, job, *tools[0], phase, first, stop):
                first = stop
                time.sleep(_NAP)  # A helper with a task may be waiting for this core.
                for helper in self._helpers:
                    if helper and helper.done():
                        helper.result()

    def dismiss(self) -> None:
        """Free the helpers' cores now. If this is never called, they leave by themselves a moment later."""
        self._board[DISMISSED] = 1
