"""Runs the chart with every feature on, under churn and failovers, and fails if an invariant is broken."""

import argparse
import contextlib
import math
import random
import shutil
import sys
import time
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import bed
from benchmarks.soak import workload
from benchmarks.soak.checks import GRACE_SECONDS, Checks
from tests.e2e.delivery.installation import running_chart
from tests.e2e.delivery.support import Helm
from tests.harness import builders as build
from tests.harness.control_plane import CLAIM_CONTROLLER, GARBAGE_COLLECTOR
from tests.harness.device_plugin import DevicePlugin
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK

NAME = "kube-extender"
TICK_SECONDS = 0.4
FAILOVER_SECONDS = 90
DRAIN_SECONDS = 600
MOST_GROWTH = 1.05  # of the leader's memory, over the last third
# A run in which one of these never happened has not tested it.
MUST_HAPPEN = (
    "pods bound to plugin nodes",
    "pods bound to dra nodes",
    "pods bound to shared nodes",
    "pods preempted",
    "pods reclaimed",
    "records of held-room",
    "records of reservations",
    "binds that reached a cap",
    "moves by the rebalancer",
    "nominations followed by the last leader",
)


def values(webhook_port):
    moves = yaml.safe_load((ROOT / "examples/rebalance/defragment.yaml").read_text())["profiles"]
    return {
        "nodeSelector": {build.HOSTNAME: "system"},
        "policy": workload.policy(),
        "planAhead": {"enabled": True, "minNodes": 0},
        "evictFor": ["gangs", "claims", "teams"],
        "sharedGpus": {"enabled": True, "preemption": True},
        "webhook": {"enabled": True, "namespaces": list(workload.TEAMS), "port": webhook_port},
        "rebalancer": {
            "enabled": True,
            "kind": "Deployment",
            "interval": "20s",
            "apply": True,
            "policy": {"profiles": moves},
        },
    }


class Soak:
    def __init__(self, installed, checks, dice):
        self.installed, self.checks = installed, checks
        self.users = workload.Users(installed.api, dice)
        self.replica_lost_at = -math.inf

    def run(self, seconds):
        """The extender fails over only in the first half, so that one process lives long enough to leak."""
        began, memory = time.monotonic(), []
        failovers = 0
        while (now := time.monotonic() - began) < seconds:
            for name in self.users.submit():
                self.checks.missed_the_webhook(name, time.monotonic() - self.replica_lost_at)
            self.tick()
            if now > (failovers + 0.5) * FAILOVER_SECONDS:
                self.fail_over(now < seconds / 2 and failovers % 3 < 2, is_killed=failovers % 2 == 0)
                failovers += 1
            if now > seconds * 2 / 3:
                memory.append((self.leader().process.pid, bed.memory_mib(self.leader().process)))
        (first, before), (last, after) = memory[0], memory[-1]
        if first != last or after > before * MOST_GROWTH:
            self.checks.faults.append(
                f"the leader changed, or its memory grew from {before:.0f} to {after:.0f} MiB"
            )
        self.checks.seen["nominations followed by the last leader"] = self.followed()
        return before, after

    def drain(self):
        self.users.stop_serving()
        give_up_at = time.monotonic() + DRAIN_SECONDS
        while not self.users.are_done and time.monotonic() < give_up_at:
            self.tick()
        if not self.users.are_done:
            self.checks.faults.append("some jobs never started")
        for _ in range(int(GRACE_SECONDS / TICK_SECONDS) + 1):  # for the last holds to go
            self.tick()
        self.checks.judge_evictions(self.users.withdrawn)
        (log,) = self.installed.plane.directory.glob("*-rebalancer-*.log")
        self.checks.seen["moves by the rebalancer"] = log.read_text().count('"result": "moved"')

    def tick(self):
        self.users.tend()
        self.checks.poll()
        self.installed.kubelet.until(lambda: True, "the chart's pods")
        time.sleep(TICK_SECONDS)

    def fail_over(self, extender, is_killed):
        installed = self.installed
        name = next(iter(installed.leaders()), None) if extender else self._leading_scheduler()
        if name:
            process = installed.kubelet.pods.pop(name).process
            installed.api.delete("Pod", name, NAME)
            process.kill() if is_killed else process.stop()
            if extender:
                self.replica_lost_at = time.monotonic()
            who = "extender" if extender else "kube-scheduler"
            what = f"{who} leaders {'killed' if is_killed else 'stopped'}"
            self.checks.seen[what] += 1
            print(time.strftime("%X"), what, flush=True)

    def leader(self):
        kubelet = self.installed.kubelet
        return kubelet.pods[kubelet.until(self.installed.leaders, "a leader")[0]]

    def followed(self):
        page = httpx.get(f"http://{LOOPBACK}:{self.leader().port('ops')}/metrics", trust_env=False).text
        samples = (each for family in text_string_to_metric_families(page) for each in family.samples)
        return int(
            sum(
                s.value
                for s in samples
                if s.labels.get("outcome") == "followed" and s.name.endswith("_total")
            )
        )

    def _leading_scheduler(self):
        """All of them have one host name here, so the log tells which one leads."""
        pods = self.installed.kubelet.pods
        return next(
            (
                name
                for name, pod in pods.items()
                if "successfully acquired lease" in pod.process.log.read_text()
            ),
            None,
        )


@contextlib.contextmanager
def installed_chart(plane):
    nodes = [build.node("system"), *workload.fleet()]
    plane.start_controller_manager(f"{CLAIM_CONTROLLER},{GARBAGE_COLLECTOR}")
    with (
        running_chart(plane, nodes, NAME, NAME) as installed,
        installed.as_release(Helm(plane.tools.path("helm"), plane.directory), NAME) as release,
    ):
        plane.api.create_all(map(build.namespace, workload.TEAMS))
        release.install(values(installed.webhook.port))
        installed.webhook.take_the_api_servers_calls()
        installed.settle()
        yield installed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="a folder in which to keep every process's log")
    args = parser.parse_args()
    with bed.control_plane() as plane, contextlib.ExitStack() as stack:
        if args.logs:
            args.logs.mkdir(parents=True, exist_ok=True)
            stack.callback(lambda: [shutil.copy(log, args.logs) for log in plane.directory.glob("*.log")])
        installed = stack.enter_context(installed_chart(plane))
        plugin, checks = stack.enter_context(DevicePlugin(plane.api)), stack.enter_context(Checks(plane.api))
        plugin.paused.add("system")  # its pods are ready only once their probes pass
        plane.api.create_all(workload.standing_objects())
        soak = Soak(installed, checks, random.Random(args.seed))
        before, after = soak.run(60 * args.minutes)
        soak.drain()
        print(f"\n{args.minutes:g} minutes, {soak.users.finished:,} jobs finished. {bed.machine(plane)}\n")
        print(*(f"{count:>6,} {what}" for what, count in sorted(checks.seen.items())), sep="\n")
        print(*(f"Longest, {what}: {seconds:.0f} s" for what, seconds in checks.longest.items()), sep="\n")
        print(f"The leader's memory over the last third: {before:.0f} to {after:.0f} MiB")
        untested = [f"there were no {what}" for what in MUST_HAPPEN if not checks.seen[what]]
        faults = [*checks.faults, *plugin.faults, *installed.kubelet.refusals(), *untested]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
