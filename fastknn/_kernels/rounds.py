"""Rounds of tasks shared among threads that wait inside a kernel.

Waking a sleeping Python thread takes as long as a whole k-means step on modest data. A helper that spins for a moment
between rounds starts at once. Nobody waits for a helper to arrive, only for tasks that one has taken.
"""

from typing import Any

from .._runtime.compiler import inline
from .simd import atomic_add, atomic_read, claim, relax

# The board's counters. Tickets count on from round to round.
TAKEN, POSTED, FINISHED, FIRST_TICKET, PHASE, DISMISSED = range(6)
BOARD_SIZE = 6
HELPING = -1
_SPINS = 30_000


def taking_part(perform: Any) -> Any:
    """Make the loop that calls `perform(job, tools, phase, task)` for tasks from a board."""

    @inline
    def take_part(board: Any, job: Any, tools: Any, phase: int, first: int, stop: int) -> bool:
        """The leader posts tasks `first:stop` and stays until they are done. Return False on tiring of the wait."""
        if first < stop:
            board[PHASE], board[FIRST_TICKET] = phase, board[POSTED] - first
            atomic_add(board, POSTED, stop - first)
        spins = 0
        while spins < _SPINS:
            ticket, posted = atomic_read(board, TAKEN), atomic_read(board, POSTED)
            if ticket < posted:
                if claim(board, TAKEN, ticket):
                    perform(job, tools, board[PHASE], ticket - board[FIRST_TICKET])
                    atomic_add(board, FINISHED, 1)
                    spins = 0
            elif atomic_read(board, DISMISSED) != 0 if phase == HELPING else atomic_read(board, FINISHED) == posted:
                return True
            else:
                relax()
                spins += 1
        return False

    return take_part
