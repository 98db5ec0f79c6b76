"""The order of Lloyd's steps, whichever device takes them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..._runtime.progress import SILENT, Progress
from ..topk import largest_first
from .points import Points


class Fit(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    steps: int


class Steps(ABC):
    points: Points

    @abstractmethod
    def assign(self) -> int:
        """Label every row with its nearest centre, and return how many labels changed."""

    @abstractmethod
    def add_up(self, moved: int) -> None:
        """Bring the sums up to date with the labels, of which `moved` have changed."""

    @abstractmethod
    def refill_empty_clusters(self) -> int:
        """Move the `spare_rows`, and count them."""

    @abstractmethod
    def move_centres(self) -> float:
        """Move each centre to its mean, and return the sum of the squared moves."""

    @abstractmethod
    def fit(self, steps: int) -> Fit:
        """Return the centres and labels as they stand."""

    def spare_rows(self, centres: np.ndarray, labels: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows and the empty clusters that get them: the costliest that their own clusters can spare."""
        members, costs = members.copy(), self.points.costs(centres, labels)
        empty, costs[self.points.weights == 0] = np.flatnonzero(members == 0), 0.0
        rows: list[int] = []
        for row in largest_first(costs, len(centres)):
            if len(rows) < len(empty) and costs[row] > 0 and members[labels[row]] > 1:
                members[labels[row]] -= 1
                rows.append(row)
        return np.array(rows, np.int32), empty[: len(rows)]

    def step(self, most_steps: int, tolerance: float, progress: Progress) -> int:
        """Step until no label changes, or the centres' squared moves sum to `tolerance` or less. Count the steps."""
        moved, step = self.assign(), 0
        while step < most_steps:
            step += 1
            self.add_up(moved)
            moved += self.refill_empty_clusters()
            if not moved:
                break
            shift = self.move_centres()
            moved = self.assign()
            if progress is not SILENT:
                progress.advance(1, inertia=f"{self.fit(step).inertia:.8g}")
            if shift <= tolerance:
                break
        return step

    def run(self, most_steps: int, tolerance: float, progress: Progress = SILENT) -> Fit:
        return self.fit(self.step(most_steps, tolerance, progress))
