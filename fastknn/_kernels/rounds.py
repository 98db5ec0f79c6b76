"""Rounds of tasks shared among threads that wait inside a kernel.

Waking a sleeping Python thread takes as long as a whole k-means step on modest data. A helper that spins for a moment
between rounds starts at once. Nobody waits for a helper to arrive, only for tasks that one has taken.
"""

from typing import Any

from .._runtime.compiler import inline
from .simd import atomic_add, atomic_read, claim, relax

# The board's counters. A ticket is the right to one task; tickets count on from round to round.
TAKEN, POSTED, FINISHED, FIRST, STOP, PHASE, DISMISSED = range(7)
COUNTERS = 8  # After them, a flag for each task of the round.
HELPING = -1
_SPINS = 30_000


def taking_part(perform: Any) -> Any:
    """Make the loop that calls `perform(job, tools, phase, task)` for tasks from a board."""

    @inline
    def take_part(board: Any, job: Any, tools: Any, home: float, phase: int, first: int, stop: int) -> bool:
        """The leader posts tasks `first:stop` and stays until they are done. Return False on tiring of the wait.

        A thread looks for tasks from the share `home` of the way along, so it mostly meets rows that its cache holds.
        """
        if first < stop:
            board[PHASE], board[FIRST], board[STOP] = phase, first, stop
            for flag in range(stop - first):
                board[COUNTERS + flag] = 0
            atomic_add(board, POSTED, stop - first)
        spins = 0
        while spins < _SPINS:
            ticket, posted = atomic_read(board, TAKEN), atomic_read(board, POSTED)
            if ticket < posted:
                if claim(board, TAKEN, ticket):
                    tasks = board[STOP] - board[FIRST]
                    flag = int(home * tasks)
                    while atomic_read(board, COUNTERS + flag) or not claim(board, COUNTERS + flag, 0):
                        flag = (flag + 1) % tasks
                    perform(job, tools, board[PHASE], board[FIRST] + flag)
                    atomic_add(board, FINISHED, 1)
                    spins = 0
            elif atomic_read(board, DISMISSED) != 0 if phase == HELPING else atomic_read(board, FINISHED) == posted:
                return True
            else:
                relax()
                spins += 1
        return False

    return take_part
