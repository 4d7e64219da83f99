"""The `--placements` file."""

import csv
from collections.abc import Sequence
from pathlib import Path

from extender.simulate.workload import Machine, Request, Spot


def write_placements(
    path: Path, machines: list[Machine], pods: list[Request], spots: Sequence[Spot | None]
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("name", "node", "cards"))
        for pod, spot in zip(pods, spots, strict=True):
            where = (machines[spot.machine].name, "|".join(map(str, spot.cards))) if spot else ("", "")
            writer.writerow((pod.name, *where))
