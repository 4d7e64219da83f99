"""The node and pod lists of Alibaba's GPU trace format, openb."""

import re
from pathlib import Path

from extender.model.errors import InvalidInput, excerpt
from extender.simulate.table import Row, read_table
from extender.simulate.workload import CARD, MAX_CARDS, Machine, PodType, Request, Workload

_MAX_AMOUNT = 2**31  # above any machine, and sums still fit in 64 bits


def read_trace(nodes: Path, pods: Path) -> Workload:
    names: set[str] = set()

    def read_machine(row: Row) -> Machine:
        name = row.name("sn")
        if name in names:
            raise InvalidInput(f"the node {excerpt(name)} is listed twice")
        names.add(name)
        return Machine(name, *_cpu_and_memory(row), row.number("gpu", MAX_CARDS), row.text("model").upper())

    return Workload(
        read_table(nodes, ("sn", "cpu_milli", "memory_mib", "gpu"), ("model",), read_machine),
        read_table(
            pods, ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"), ("gpu_spec",), _read_pod
        ),
    )


def _read_pod(row: Row) -> Request:
    name, amounts, cards = row.name("name"), _cpu_and_memory(row), row.number("num_gpu", MAX_CARDS)
    per_card = row.number("gpu_milli", CARD) if cards or row.text("gpu_milli") else 0
    if not cards:
        if 0 < per_card < CARD:
            raise InvalidInput(f"gpu_milli is {per_card} but num_gpu is 0; a share needs num_gpu 1")
        return Request(name, PodType(*amounts))
    if not per_card or (cards > 1 and per_card < CARD):
        allowed = "1000" if cards > 1 else "from 1 to 1000"
        raise InvalidInput(f"gpu_milli is {per_card}; with num_gpu {cards} it must be {allowed}")
    models = {model.strip() for model in re.split(r"[|,;]", row.text("gpu_spec").upper())} - {""}
    return Request(name, PodType(*amounts, cards, per_card, tuple(sorted(models))))


def _cpu_and_memory(row: Row) -> tuple[int, int]:
    return row.number("cpu_milli", _MAX_AMOUNT), row.number("memory_mib", _MAX_AMOUNT)
