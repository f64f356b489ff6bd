"""The plot of each layout's time with the datatype, by hand and at the floor."""

import math
import sys
from pathlib import Path

from .messages import best_by_hand, way
from .report import Report, Series


def draw(report: Report, path: Path) -> None:
    rows = [
        (group, name)
        for group in ("layouts", "applications")
        for name in report.subjects(way(group))
        if report.value(Series(way(group)), name)
    ]
    if not rows:
        return
    try:
        import matplotlib
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator, NullFormatter
    except ImportError:
        print("compare: no plot without matplotlib; --read draws it later", file=sys.stderr)
        return
    figure = Figure(figsize=(7.5, 1.3 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [name for _, name in rows]
    for label, marker, colour, series in (
        ("Floor", "|", "black", [Series(way(group, "floor")) for group, _ in rows]),
        ("ucxvmm, datatype", "o", "#0072b2", [Series(way(group)) for group, _ in rows]),
        ("Best MPI, by hand", "s", "#d55e00", [best_by_hand(report, group) for group, _ in rows]),
    ):
        times = [report.value(one, name) or math.nan for one, name in zip(series, names)]
        axes.plot(times, names, marker, color=colour, label=label)
    axes.set(xscale="log", xlabel="µs, one way", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.9")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        figure.savefig(path, metadata={"Date": None})
