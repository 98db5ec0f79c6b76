"""Draw the README's chart from the tables in the docs: `python -m bench.chart`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = {
    "search": "nearest neighbours",
    "hostile": "…on hostile data",
    "topk": "top-k",
    "matrix": "distance matrices",
    "lloyd": "20 Lloyd steps",
    "whole-fit": "whole k-means fit",
}


def ratios(group):
    section = (DOCS / "benchmarks.md").read_text(encoding="utf-8").split(f"\n### {group}\n")[1].split("\n#")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("|")][2:]
    return np.array([float(cells[4]) for cells in rows])


def main():
    figure, axes = plt.subplots(figsize=(7.5, 3), layout="constrained")
    for height, group in enumerate(GROUPS):
        found = ratios(group)
        mean = np.exp(np.log(found).mean())
        axes.plot(found, np.full(len(found), height), "o", color="tab:blue", alpha=0.4, markeredgewidth=0)
        axes.plot(mean, height, "|", color="black", markersize=18, markeredgewidth=2)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer (dots: cases; bar: geometric mean)")
    axes.set_xticks(ticks := [1, 2, 3, 5, 10, 20, 50, 100], [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(GROUPS)), GROUPS.values())
    axes.set_ylim(len(GROUPS) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "ratios.png", dpi=110)


if __name__ == "__main__":
    main()
