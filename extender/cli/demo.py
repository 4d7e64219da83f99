"""The `demo` command: the real server on a sample cluster, called over mutual TLS as kube-scheduler would."""

import asyncio
import http.client
import ssl
import sys
import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import orjson
import uvloop
from rich.console import Console
from rich.table import Table

from extender.cli.wiring import Running, ServeSettings, running
from extender.install.certificates import write_certificates
from extender.model.parsing.documents import Json, read_documents
from extender.server.tls import TlsSettings

_PLACEMENTS = {
    "gpu-pod": "1 GPU with 16384 MiB. The smallest card that serves should win.",
    "finetune": "1 GPU with 40Gi. It should join the busy H100 node and leave the idle one whole.",
    "web-6": "no GPU, zones at 2/2/1 with maxSkew 1. Only the third zone passes, and its CPU node wins.",
}
_OFFERED_VICTIMS = {"h100-b": ["uid-sweep"], "l4-c": ["uid-transcode"]}


def run_demo() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        as_file(files(__package__) / "sample-cluster.yaml") as sample,
    ):
        write_certificates(Path(scratch), ())
        uvloop.run(_demo(sample, Path(scratch)))
    print(f"\nTo see a sample cluster with jobs and teams in a browser: {sys.argv[0]} ui --sample")


async def _demo(sample: Path, certs: Path) -> None:
    tls = TlsSettings(certs / "server/tls.crt", certs / "server/tls.key", certs / "server/ca.crt")
    objects = read_documents(sample, max_mib=1)[0]["items"]
    pods = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Pod"}
    async with running(ServeSettings(snapshot=sample, port=0, ops_port=0, tls=tls)) as started:
        tour = _Tour(started, certs / "client")
        for name, story in _PLACEMENTS.items():
            await tour.place(pods[name], story)
        await tour.preempt(pods["urgent"])


class _Tour:
    def __init__(self, started: Running, client_certs: Path) -> None:
        self._port = started.port
        self._service = started.service
        self._names = [node.name for node in started.service.engine.cluster.nodes]
        self._tls = ssl.create_default_context(cafile=client_certs / "ca.crt")
        self._tls.load_cert_chain(client_certs / "tls.crt", client_certs / "tls.key")
        self._console = Console(markup=False, highlight=False)
        self._console.print(f"Serving {len(self._names)} sample nodes on https://127.0.0.1:{self._port}")

    async def place(self, pod: Json, story: str) -> None:
        name = pod["metadata"]["name"]
        self._console.print(f"\n{name}: {story}", style="bold")
        filtered = await self._call("filter", {"Pod": pod, "NodeNames": self._names})
        ranked = await self._call("prioritize", {"Pod": pod, "NodeNames": filtered["NodeNames"]})
        ranked.sort(key=lambda entry: -entry["Score"])
        table = Table("node", "filter", "prioritize", "why", box=None)
        for entry, why in zip(ranked, self._reasons(pod, [entry["Host"] for entry in ranked]), strict=True):
            table.add_row(entry["Host"], "passes", str(entry["Score"]), why, style="green")
        for node, reason in (filtered["FailedNodes"] | filtered["FailedAndUnresolvableNodes"]).items():
            table.add_row(node, "refused", "", reason, style="dim")
        self._console.print(table)
        winner = ranked[0]["Host"]
        binding = {
            "PodName": name,
            "PodNamespace": "default",
            "PodUID": pod["metadata"]["uid"],
            "Node": winner,
        }
        reply = await self._call("bind", binding)
        self._console.print(f" bind to {winner}: {reply['Error'] or 'done'}")

    async def preempt(self, pod: Json) -> None:
        story = "7 H100s. Suppose that kube-scheduler offers to evict one pod from either of two nodes."
        self._console.print(f"\n{pod['metadata']['name']}: {story}", style="bold")
        offered = {node: {"Pods": [{"UID": uid} for uid in uids]} for node, uids in _OFFERED_VICTIMS.items()}
        reply = await self._call("preempt", {"Pod": pod, "NodeNameToMetaVictims": offered})
        engine, pod_info = self._service.engine, self._service.read_pod(pod)
        table = Table("node", "offered", "preempt", "why", box=None)
        for node, uids in _OFFERED_VICTIMS.items():
            victims = [each["UID"] for each in reply["NodeNameToMetaVictims"].get(node, {}).get("Pods", ())]
            with engine.cluster.what_if(without=uids):
                refusal = engine.refusal_on(pod_info, node)
            why = f"without {self._pod_names(uids)}: {refusal.reason}" if refusal else ""
            table.add_row(node, self._pod_names(uids), self._pod_names(victims) or "dropped", why)
        self._console.print(table)

    def _reasons(self, pod: Json, nodes: list[str]) -> list[str]:
        """The parts of the score on which these nodes differ."""
        engine = self._service.engine
        parts = engine.score_parts(self._service.read_pod(pod), engine.cluster.nodes.slots_of(nodes))
        telling = [part for part in parts if part.weight >= 1 and len(set(part.points.round())) > 1]
        return [
            ", ".join(f"{part.name} {part.points[row]:.0f}" for part in telling) for row in range(len(nodes))
        ]

    def _pod_names(self, uids: list[str]) -> str:
        return ", ".join(self._service.engine.cluster.pods[uid].name for uid in uids)

    async def _call(self, verb: str, body: Json) -> Any:
        return await asyncio.to_thread(self._post, verb, body)

    def _post(self, verb: str, body: Json) -> Any:
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, timeout=10, context=self._tls)
        try:
            connection.request("POST", f"/{verb}", orjson.dumps(body), {"Content-Type": "application/json"})
            return orjson.loads(connection.getresponse().read())
        finally:
            connection.close()
