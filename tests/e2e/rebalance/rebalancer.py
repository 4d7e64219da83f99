"""Runs the rebalancer: in this process where that shows the same, since a child costs over a second."""

import asyncio
import json
from contextlib import ExitStack
from pathlib import Path

import httpx
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from extender.cli.installed import Settings
from extender.cli.plan_view import outcome_fields
from extender.cli.rebalancing import RebalanceSettings, Repetition, run_once, run_until_signalled
from extender.model.policy import Policy
from extender.placement.profiles import OurSchedulers
from extender.rebalance.execution.mover import Pace
from extender.rebalance.policy.loading import read_rebalance_policy
from tests.e2e.rebalance.cluster import STEERED
from tests.harness.extender import COMMAND
from tests.harness.in_process.cli import invoke
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK, Process, free_port
from tests.harness.rebalance_policies import policy_document
from tests.harness.waiting import wait_until

EXAMPLES = ROOT / "examples" / "rebalance"
DEFRAGMENT, UTILIZATION = EXAMPLES / "defragment.yaml", EXAMPLES / "utilization.yaml"
PLANNED = ("pod", "from", "to", "reason", "steered")
_PACE = Pace(parallel_moves=10, ready_seconds=30, remember_seconds=3600, acknowledge_seconds=30)


def evict_all(states=("Running",), evictor=None, **top_level):
    return policy_document({"PodLifeTime": {"states": states}, "DefaultEvictor": evictor or {}}, **top_level)


def results(moves):
    return [move["result"] for move in moves]


def name_of(move):
    return move["pod"].removeprefix("default/")


def assert_as_planned(moves, planned):
    assert [{key: move[key] for key in PLANNED} for move in moves] == planned
    assert [(move["result"], move["landedOn"]) for move in moves] == [
        ("moved", move["to"]) for move in planned
    ]


class Meters:
    """The ops port of a rebalancer that keeps running."""

    def __init__(self, http):
        self.port = free_port()
        self._http = http

    def read(self, name, **labels):
        """The sum of the matching samples; 0 until the port is open."""
        try:
            text = self._http.get(f"http://{LOOPBACK}:{self.port}/metrics").text
        except httpx.TransportError:
            return 0
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"kube_extender_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_for_rounds(self, count):
        wanted = self.read("rebalance_rounds_total", outcome="done") + count
        wait_until(lambda: self.read("rebalance_rounds_total", outcome="done") >= wanted, f"{count} rounds")


class Rebalancer:
    """A policy is a path or a document. Each call starts afresh, as a new process would."""

    def __init__(self, control_plane):
        self.kubeconfig = control_plane.kubeconfig
        self._plane = control_plane
        self._lease = control_plane.new_path("lease").name
        self._stack = ExitStack()
        self._http = self._stack.enter_context(httpx.Client(verify=False, trust_env=False))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def plan(self, policy):
        return self._command(policy)

    def apply(self, policy, *flags, exit_code=0):
        return self._command(policy, "--apply", "--ready-timeout=30s", *flags, exit_code=exit_code)["moves"]

    def apply_with(self, policy, after_planning, watch_seconds=30, **pace):
        """One round, with something done between the plan and its execution."""
        settings = self._settings(policy, watch_seconds, **pace)
        _, outcomes = uvloop.run(run_once(settings, after_planning, lambda _: None))
        return [outcome_fields(outcome) for outcome in outcomes]

    def repeat(self, policy, rounds=20):
        """Applies the policy at least so many times, as `--interval` does."""
        meters, path = Meters(self._http), self._file(policy)
        every = Repetition(0.01, path, None, LOOPBACK, meters.port, "default", self._lease, 30)

        async def run():
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(run_until_signalled(self._settings(path), every))
                await asyncio.to_thread(meters.wait_for_rounds, rounds)
                running.cancel()

        uvloop.run(run())

    def start(self, policy, *flags):
        """A process of its own, with `--apply` and `--interval`."""
        meters = Meters(self._http)
        source = ["--policy", self._file(policy), "--kubeconfig", self.kubeconfig, "--apply"]
        every = [
            "--interval=100ms",
            f"--host={LOOPBACK}",
            f"--ops-port={meters.port}",
            f"--lease-name={self._lease}",
        ]
        log = self._plane.new_path("rebalancer", ".log")
        process = Process([*COMMAND, "rebalance", *source, *every, *flags], log)
        self._stack.callback(process.kill)
        return process.start(), meters

    def _command(self, policy, *flags, exit_code=0):
        done = invoke(
            "rebalance", "--policy", self._file(policy), "--kubeconfig", self.kubeconfig, "--json", *flags
        )
        assert done.exit_code == exit_code, done.output
        return json.loads(done.stdout)

    def _settings(self, policy, watch_seconds=30, **pace):
        return RebalanceSettings(
            policy=read_rebalance_policy(self._file(policy)),
            engine=Settings(Policy()).engine(),
            schedulers=OurSchedulers((STEERED,)),
            pace=_PACE._replace(**pace),
            applies=True,
            sets_deletion_costs=False,
            kubeconfig=self.kubeconfig,
            watch_seconds=watch_seconds,
        )

    def _file(self, policy):
        if isinstance(policy, Path):
            return policy
        path = self._plane.new_path("policy", ".json")
        path.write_text(json.dumps(policy))
        return path


def logged_moves(process):
    entries = map(json.loads, process.log.read_text().splitlines())
    return [entry for entry in entries if entry["message"] == "move"]
