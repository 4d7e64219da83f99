"""The time from creating one pod to its bind, on an idle cluster, against an earlier commit."""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
import time
from functools import partial

from benchmarks import bed, objects, throughput
from tests.harness import builders
from tests.harness.paths import ROOT
from tests.harness.process import Process

WARM_UP = 5  # pods
REST_SECONDS = 0.3


@contextlib.contextmanager
def checked_out(commit):
    """Gives a launcher that runs the extender of that commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", commit, "extender"], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield partial(Process, env={"PYTHONPATH": folder, "PYTHONSAFEPATH": "1"})


def seconds_to_bind(api, name, profile):
    with api.watch_lines("Pod", 60, fieldSelector=f"spec.nodeName!=,metadata.name={name}") as events:
        began = time.perf_counter()
        api.create(builders.pod(name, gpus=1, schedulerName=profile))
        next(events)
        seconds = time.perf_counter() - began
    api.delete("Pod", name)
    time.sleep(REST_SECONDS)
    return seconds


def measure(nodes, pods, earlier):
    """Each extender has a kube-scheduler of its own, and they take turns pod by pod."""
    arms = {"earlier": ((), earlier), "chart": ((*throughput.CHART, "--behind-scheduler=chart"), Process)}
    with bed.control_plane() as plane, contextlib.ExitStack() as stack:
        plane.api.create_all(map(objects.plain_node, range(nodes)))
        for profile, (flags, launcher) in arms.items():
            server = stack.enter_context(bed.extender(plane, *flags, launcher=launcher))
            plane.start_scheduler(server.scheduler_config("--profile", profile))
        times = {profile: [] for profile in arms}
        for n in range(WARM_UP + pods):
            for profile in sorted(arms, reverse=n % 2):
                times[profile].append(seconds_to_bind(plane.api, f"{profile}-{n}", profile))
    return [1000 * statistics.median(each[WARM_UP:]) for each in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="1aa4eb9", help="a commit; the default is release 0.1.0")
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000, 5000])
    parser.add_argument("--pods", type=int, default=60)
    args = parser.parse_args()
    print(f"| nodes | {args.against} (ms) | the chart's default (ms) | ratio |\n|---|---|---|---|")
    with checked_out(args.against) as earlier:
        for nodes in args.nodes:
            before, now = measure(nodes, args.pods, earlier)
            print(f"| {nodes:,} | {before:.1f} | {now:.1f} | {now / before:.2f} |")


if __name__ == "__main__":
    main()
