"""The plot of a fill run. Importing this needs the `plot` extra."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from extender.simulate.fill import FULL, Fill
from extender.simulate.study import OURS, PLACERS

# Okabe and Ito's colours, which stay apart with any colour vision.
_COLOURS = dict(zip(PLACERS, ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#666666"), strict=True))
_ZOOM_FROM = 85  # percent of arrival; the policies hardly differ before it


def draw(path: Path, fills: dict[str, list[Fill]], title: str) -> None:
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    figure.suptitle(title)
    unmet, zoomed = figure.subplots(1, 2)
    for name, runs in fills.items():
        length = min(len(run.curves.allocated) for run in runs)
        allocated, refused = np.mean([np.array(run.curves)[:, :length] for run in runs], axis=0)
        arrival = np.arange(length)
        width, layer = (2.4, 3) if name == OURS else (1.3, 2)
        for axes, shown, values in (
            (unmet, arrival <= FULL, refused),
            (zoomed, arrival >= (_ZOOM_FROM if length > FULL else 0), allocated),
        ):
            axes.plot(arrival[shown], values[shown], label=name, color=_COLOURS[name], lw=width, zorder=layer)
    unmet.set(title="Refused (lower is better)", ylabel="GPUs refused, % of the cluster")
    zoomed.set(title="Allocated (higher is better)", ylabel="GPUs allocated, % of the cluster")
    for axes in (unmet, zoomed):
        axes.set_xlabel("Arrival: GPUs asked for, % of the cluster")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    unmet.legend(frameon=False, loc="upper left")
    figure.savefig(path)
