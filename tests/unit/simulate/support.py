"""Small traces, and the command run on them."""

import csv
import json

from typer.testing import CliRunner

from extender.cli.app import app

NODE_HEADER = "sn,cpu_milli,memory_mib,gpu,model"
POD_HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"


def write_trace(folder, nodes, pods):
    """The flags that name the two files. Rows are tuples."""
    for name, header, rows in (("nodes", NODE_HEADER, nodes), ("pods", POD_HEADER, pods)):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return "--nodes", folder / "nodes.csv", "--pods", folder / "pods.csv"


def printed(*flags):
    arguments = ["simulate", "--processes=1", *map(str, flags)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def report(*flags):
    return json.loads(printed("--json", *flags))


def placements(folder, *flags):
    """The rows of `--placements`, and the figures of the same run."""
    figures = next(iter(report("--placements", folder / "out.csv", *flags)["policies"].values()))
    with (folder / "out.csv").open(newline="") as file:
        return list(csv.DictReader(file)), figures
