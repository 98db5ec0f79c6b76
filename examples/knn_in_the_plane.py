"""Classify a point by its nearest neighbours, in two small sets and two metrics, and draw each vote."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import fastknn as fk
from fastknn import plot

K = 5
METRICS = ("euclidean", "manhattan")
ANIMALS = {
    "dog": [(1, 2), (3, 4)],
    "cat": [(5, 6), (7, 9)],
    "bird": [(9, 10), (11, 12)],
    "bear": [(13, 14), (15, 16), (17, 18)],
    "tiger": [(19, 20)],
}


def three_squares(seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    return {name: random.uniform(low, low + 5, (10, 2)) for name, low in {"low": 0, "middle": 10, "high": 20}.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the points in the squares")
    parser.add_argument("--picture", type=Path, default=Path("knn_in_the_plane.png"), help="the file to write")
    options = parser.parse_args()

    figure = Figure(figsize=(11, 8), layout="constrained")
    studies: dict[str, Any] = {"Squares": (three_squares(options.seed), (7.5, 7.5)), "Animals": (ANIMALS, (3, 9))}
    for row, (title, (groups, query)) in zip(figure.subplots(2, 2), studies.items(), strict=True):
        X = np.vstack(list(groups.values()))
        y = np.array([name for name, points in groups.items() for _ in points])
        for ax, metric in zip(row, METRICS, strict=True):
            (winner,) = fk.knn_classify(X, y, query, k=K, metric=metric)  # A tie goes to the label that sorts first.
            votes = Counter(y[fk.knn(X, query, k=K, metric=metric)[1][0]])
            verdict = f"{title}, {metric}: {query} is {winner}"
            print(f"{verdict} ({', '.join(f'{name} {count}' for name, count in votes.most_common())})")
            plot.neighbors(X, y, query, k=K, metric=metric, ax=ax).set_title(verdict)
    figure.savefig(options.picture)
    print(f"Wrote {options.picture}")


if __name__ == "__main__":
    main()
