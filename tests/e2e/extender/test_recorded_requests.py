"""What the real scheduler sends for each verb. With RECORD_TO=DIR the exchanges are saved there."""

import json
import os
from pathlib import Path

from tests.harness.builders import annotations, gpu_node, pod
from tests.harness.cluster import FULL_NODES, URGENT
from tests.harness.waiting import wait_until

VERBS = ("filter", "prioritize", "bind", "preempt")


def save(form, documents):
    if target := os.environ.get("RECORD_TO"):
        directory = Path(target) / ("full-nodes" if form == FULL_NODES else "names")
        directory.mkdir(parents=True, exist_ok=True)
        for name, document in documents.items():
            (directory / f"{name}.json").write_text(json.dumps(document, indent=2) + "\n")


def test_the_scheduler_calls_all_four_verbs_in_the_configured_form(cluster, form):
    created = cluster.given(
        gpu_node("t4", card="T4"),
        gpu_node("a100-busy"),
        gpu_node("a100-packed"),
        pod("t4-tenant", gpus=1, node="t4"),
        pod("busy-tenant", gpus=2, node="a100-busy", priorityClassName="low"),
        pod("packed-tenant", gpus=6, node="a100-packed", priorityClassName="medium"),
    )
    tap = cluster.start_tapped_scheduler(*form)
    trainer = pod("trainer", gpus=2, **annotations(min_gpu_memory="40Gi"))

    assert cluster.place(trainer) == "a100-packed"
    assert cluster.place(pod("urgent", gpus=8, **URGENT, **annotations(gpu_models="A100"))) == "a100-busy"

    wait_until(lambda: tap.calls("bind"), "the reply to the first bind")
    first = {verb: tap.calls(verb)[0] for verb in VERBS}
    sent = {verb: {key for key, value in call.request.items() if value} for verb, call in first.items()}
    nodes, victims = (
        ("Nodes", "NodeNameToVictims") if form == FULL_NODES else ("NodeNames", "NodeNameToMetaVictims")
    )
    assert sent == {
        "filter": {"Pod", nodes},
        "prioritize": {"Pod", nodes},
        "bind": {"PodName", "PodNamespace", "PodUID", "Node"},
        "preempt": {"Pod", victims},
    }
    save(
        form,
        {f"{verb}.request": call.request for verb, call in first.items()}
        | {f"{verb}.reply": call.reply for verb, call in first.items()}
        | {
            "cluster": {"kind": "List", "items": [*created, first["filter"].request["Pod"] | {"kind": "Pod"}]}
        },
    )
