"""The picture of the ring task's results."""

import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from training.ring import ORDERS, Result

COLOURS = {"trim": "#777777", "carry": "#d55e00", "spread": "#0072b2"}
DASHES = {"trim": ":", "carry": "--", "spread": "-"}


def save(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    figure.suptitle("Non-empty middles written exactly and then ended (line: mean of the seeds; band: their range)")
    panels = figure.subplots(1, len(ORDERS), sharey=True)
    for panel, order in zip(panels, ORDERS, strict=True):
        for overflow in COLOURS:
            own = [result for result in results if result.order == order and result.overflow == overflow]
            if own:
                _draw(panel, overflow, own)
        panel.set_title(f"Prompted in {order.upper()}", fontsize="medium")
        panel.set_xlabel("Characters of text; the longest fills a row")
        panel.set_ylim(-0.03, 1.03)
        panel.yaxis.set_major_formatter(PercentFormatter(xmax=1))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)
    panels[0].legend(title="overflow", loc="lower left", reverse=True)
    figure.savefig(path, dpi=120)


def _draw(panel: Axes, overflow: str, results: list[Result]) -> None:
    by_length = defaultdict(list)
    for result in results:
        by_length[result.length].append(result.solved)
    lengths = sorted(by_length)
    means = [statistics.fmean(by_length[length]) for length in lengths]
    lowest = [min(by_length[length]) for length in lengths]
    highest = [max(by_length[length]) for length in lengths]
    panel.plot(lengths, means, label=overflow, color=COLOURS[overflow], linestyle=DASHES[overflow])
    panel.fill_between(lengths, lowest, highest, color=COLOURS[overflow], alpha=0.2, linewidth=0)
