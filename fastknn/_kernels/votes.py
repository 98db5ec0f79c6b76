"""Neighbours' votes."""

from .._runtime.compiler import kernel
from .simd import F64s, I64s


@kernel
def elect(codes: I64s, neighbours: I64s, weights: F64s, k: int, totals: F64s, winners: I64s) -> None:
    """Give each query the class of greatest weight, the smallest on a tie. No `weights` means one vote each.

    `totals` is a zero for each class, and is left so; the time does not grow with their number.
    """
    for query in range(len(winners)):
        winner, most = 0, -1.0
        for at in range(query * k, (query + 1) * k):
            totals[codes[neighbours[at]]] += weights[at] if len(weights) else 1.0
        for at in range(query * k, (query + 1) * k):
            code = codes[neighbours[at]]
            wins = (totals[code] > most) | ((totals[code] == most) & (code < winner))
            winner, most = code if wins else winner, totals[code] if wins else most
        for at in range(query * k, (query + 1) * k):
            totals[codes[neighbours[at]]] = 0.0
        winners[query] = winner


@kernel
def count_right_votes(codes: I64s, neighbours: I64s, weights: F64s, truths: I64s, totals: F64s, right: I64s) -> None:
    """Add to `right[j]` the queries whose nearest j + 1 neighbours elect their true class, by the rules of `elect`.

    A total never falls, so only the class that has just gained a vote can take the lead.
    """
    k = len(right)
    for query in range(len(truths)):
        winner, most = 0, -1.0
        for rank in range(k):
            at = query * k + rank
            code = codes[neighbours[at]]
            total = totals[code] + (weights[at] if len(weights) else 1.0)
            totals[code] = total
            wins = (total > most) | ((total == most) & (code < winner))
            winner, most = code if wins else winner, total if wins else most
            right[rank] += winner == truths[query]
        for at in range(query * k, (query + 1) * k):
            totals[codes[neighbours[at]]] = 0.0
