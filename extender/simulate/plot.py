"""The plots of a fill run and of a job trace. Importing this needs the `plot` extra."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from extender.simulate.fill import FULL, Fill
from extender.simulate.jobs.replay import Start
from extender.simulate.jobs.study import HOUR, QUEUEINGS
from extender.simulate.study import OURS, PLACERS

# Okabe and Ito's colours, which stay apart with any colour vision.
_PALETTE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#666666"
_COLOURS = dict(zip(PLACERS, _PALETTE, strict=True)) | dict(zip(QUEUEINGS, _PALETTE, strict=False))
_ZOOM_FROM = 85  # percent of arrival; the policies hardly differ before it


def draw(path: Path, fills: dict[str, list[Fill]], title: str) -> None:
    figure, unmet, zoomed = _two_panels(title)
    for name, runs in fills.items():
        length = min(len(run.curves.allocated) for run in runs)
        allocated, refused = np.mean([np.array(run.curves)[:, :length] for run in runs], axis=0)
        arrival = np.arange(length)
        for axes, shown, values in (
            (unmet, arrival <= FULL, refused),
            (zoomed, arrival >= (_ZOOM_FROM if length > FULL else 0), allocated),
        ):
            axes.plot(arrival[shown], values[shown], **_line(name))
    unmet.set(title="Refused (lower is better)", ylabel="GPUs refused, % of the cluster")
    zoomed.set(title="Allocated (higher is better)", ylabel="GPUs allocated, % of the cluster")
    for axes in (unmet, zoomed):
        axes.set_xlabel("Arrival: GPUs asked for, % of the cluster")
    unmet.legend(frameon=False, loc="upper left")
    figure.savefig(path)


def draw_waits(path: Path, starts: dict[str, list[Start]], title: str) -> None:
    figure, single, gangs = _two_panels(title)
    for name, started in starts.items():
        for axes, is_gang in ((single, False), (gangs, True)):
            hours = sorted(each.wait / HOUR for each in started if (each.job.pods > 1) == is_gang)
            axes.step(hours, np.linspace(100, 0, len(hours), endpoint=False), **_line(name))
    for axes, kind in ((single, "Single pods"), (gangs, "Gangs")):
        axes.set(
            title=f"{kind} (lower is better)", xlabel="Hours", ylabel="Jobs that waited at least so long, %"
        )
    single.legend(frameon=False, loc="upper right")
    figure.savefig(path)


def _two_panels(title: str) -> tuple[Figure, Axes, Axes]:
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    figure.suptitle(title)
    left, right = figure.subplots(1, 2)
    for axes in (left, right):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, left, right


def _line(name: str) -> dict[str, Any]:
    width, layer = (2.4, 3) if name == OURS else (1.3, 2)
    return {"label": name, "color": _COLOURS[name], "lw": width, "zorder": layer}
