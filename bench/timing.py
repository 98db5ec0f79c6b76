"""Timing a contest: contenders take turns, with a pause so that no one runs against another's spinning threads."""

import math
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np

ROUNDS = 3
_PAUSE = 0.12
_SHORTEST_TURN = 0.02
_OUT_OF_REACH = 2.5  # A peer this much slower than the best gets no further turns, unless a turn is short.


def turn(call):
    """Return the best time of one call or, if calls are short, of several."""
    best, began = math.inf, time.perf_counter()
    while best == math.inf or time.perf_counter() - began < _SHORTEST_TURN:
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return best


def _result_bytes(result):
    if isinstance(result, tuple) or getattr(result, "dtype", None) == np.object_:
        return sum(map(_result_bytes, result))
    return getattr(result, "nbytes", 0)


@dataclass
class Outcome:
    seconds: float
    peer: str
    times: dict[str, float]
    extra_bytes: int
    remark: str

    @property
    def ratio(self):
        return self.times[self.peer] / self.seconds

    @property
    def at_product_limit(self):
        return self.seconds < 1.15 * self.times.get("product", 0)

    def row(self, name):
        others = ", ".join(f"{other} {1e3 * taken:.4g}" for other, taken in self.times.items() if other != self.peer)
        notes = "; ".join(filter(None, [others, self.remark, "at the product's limit" * self.at_product_limit]))
        peer = f"{self.peer} {1e3 * self.times[self.peer]:.4g}"
        cells = name, f"{1e3 * self.seconds:.4g}", peer, f"{self.ratio:.1f}", f"{self.extra_bytes / 1e6:.0f}", notes
        return f"| {' | '.join(cells)} |"


HEADER = "| case | ms | fastest peer, ms | ratio | extra MB | others, ms |\n| --- | ---: | --- | ---: | ---: | --- |"


class Match:
    def __init__(self, contest, pause=_PAUSE):
        self.contest, self.seconds, self.times, self.pause = contest, math.inf, {}, pause
        contest.ours()
        tracemalloc.start()  # Kernels allocate nothing, so NumPy's arrays are all that fastknn holds.
        self.result = contest.ours()
        self.extra_bytes = max(tracemalloc.get_traced_memory()[1] - _result_bytes(self.result), 0)
        tracemalloc.stop()

    def others_turns(self):
        best = min((self.times[peer] for peer in self.contest.peers if peer in self.times), default=math.inf)
        for name, call in (self.contest.peers | self.contest.beside).items():
            before = self.times.get(name, math.inf)
            if name not in self.times or before < max(min(_OUT_OF_REACH * best, 5.0), 0.1):
                time.sleep(self.pause)
                self.times[name] = min(before, turn(call))
        time.sleep(self.pause)

    def our_turn(self):
        self.seconds = min(self.seconds, turn(self.contest.ours))

    def outcome(self):
        peer = min(self.contest.peers, key=self.times.get)
        return Outcome(self.seconds, peer, self.times, self.extra_bytes, self.contest.check(self.result) or "")


def summary(outcomes):
    ratios = [outcome.ratio for outcome in outcomes]
    return f"Geometric mean {math.exp(np.mean(np.log(ratios))):.1f}x, lowest {min(ratios):.1f}x, of {len(ratios)} rows."
