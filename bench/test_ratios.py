"""`python -m pytest bench` prints the ratios; `-k` picks groups or cases."""

import pytest

from .cases import CASES
from .timing import ROUNDS, Match


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}:{case[1]}".replace(" ", "_"))
def test_case(case, benchmark, outcomes):
    match = Match(CASES[case]())
    benchmark.group = case[0]
    benchmark.pedantic(match.our_turn, setup=match.others_turns, rounds=ROUNDS)
    outcome = outcomes.setdefault(case[0], {})[case[1]] = match.outcome()
    benchmark.extra_info.update(seconds=outcome.seconds, ratio=outcome.ratio, others=outcome.times)
