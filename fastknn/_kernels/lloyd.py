"""The two halves of a Lloyd step as rounds of tasks, and what happens between them."""

from typing import Any, NamedTuple

from .._runtime.compiler import inline, invoke, kernel
from .assign import MOVE_FIELDS, MOVED, TALLIES, Centres, Membership, Store, Tools
from .centres import Sums
from .rounds import taking_part
from .simd import F64s, I64s

ASSIGN, TRANSFER = range(2)


class Run(NamedTuple):
    kept: Store
    centres: Centres
    members: Membership
    weights: F64s
    sums: Sums
    assign: int
    transfer: int
    task_rows: int
    tallies: I64s  # By task.
    owned: I64s  # One number: how many clusters a TRANSFER task owns.


@inline
def _perform(run: Run, tools: Tools, phase: int, task: int) -> None:
    if phase == ASSIGN:
        first, tally = task * run.task_rows, run.tallies[task * TALLIES : (task + 1) * TALLIES]
        stop = min(first + run.task_rows, len(run.members.labels))
        invoke(run.assign, tools, run.kept, run.centres, run.members, first, stop, tally)
        return
    rows, first = tools.packer.rows, task * run.owned[0]
    stop = min(first + run.owned[0], len(run.centres.wear) - 1)
    for listing in range(len(run.tallies) // TALLIES):
        moves = run.members.moves[listing * run.task_rows * MOVE_FIELDS :]
        moves = moves[: run.tallies[listing * TALLIES + MOVED] * MOVE_FIELDS]
        invoke(run.transfer, rows, run.weights, moves, run.sums, first, stop, tools.work[: rows.width])


_take_part: Any = taking_part(_perform)


@kernel
def take_part(board: I64s, run: Run, tools: Tools, home: float, phase: int, first: int, stop: int) -> bool:
    return _take_part(board, run, tools, home, phase, first, stop)
