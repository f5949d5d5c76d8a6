"""Repeats a run's figures in one list, and draws its comparisons with peers."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import pyplot, ticker

from _figures import figure_line

HOLDS, MISSED = "#1c64b4", "#c77c11"


def draw(figures: list[dict[str, Any]], path: Path) -> None:
    labels = [f"{figure['work']}, against {figure['peer']}" for figure in figures]
    ratios = [figure["ratio"] for figure in figures]
    colours = [HOLDS if figure["holds"] else MISSED for figure in figures]
    chart, axes = pyplot.subplots(figsize=(8, 0.33 * len(figures) + 0.9), layout="constrained")
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, height=0.65, color=colours)
    goals = [figure["goal"] for figure in figures]
    axes.scatter(goals, labels, marker="|", s=200, color="black", zorder=3, label="target")
    for row, (ratio, goal) in enumerate(zip(ratios, goals, strict=True)):
        # After the bar, or after a target that would be in the way.
        end = goal if ratio < goal < 1.6 * ratio else ratio
        axes.text(end * 1.06, row, f"{ratio:.1f} x", va="center")
    axes.set(xscale="log", xlabel="insitu is this many times as fast")
    axes.set_xlim(min(1, *ratios), 1.6 * max(*ratios, *goals))
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    chart.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, help="as scripts/bench writes them")
    parser.add_argument("chart", type=Path, help="a PNG file")
    options = parser.parse_args()
    figures = [json.loads(line) for line in options.figures.read_text().splitlines()]
    print(f"\n{sum(figure['holds'] for figure in figures)} of {len(figures)} targets hold:")
    for figure in figures:
        print(figure_line(figure["measured"], figure["target"], figure["holds"]))
    draw([figure for figure in figures if "peer" in figure], options.chart)
    print(f"The chart is {options.chart}")


if __name__ == "__main__":
    main()
