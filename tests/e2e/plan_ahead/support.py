"""A cluster whose kube-scheduler can be held up, so that pods queue and are nominated."""

import os
import signal
from contextlib import contextmanager

from tests.e2e.jobs.support import BEHIND, JobsCluster
from tests.harness.builders import pod
from tests.harness.waiting import wait_until

FLAGS = (*BEHIND, "--plan-ahead")
SETTLE_SECONDS = 1.5  # several times what a nomination takes
URGENT, LOW = {"priorityClassName": "ahead-urgent"}, {"priorityClassName": "ahead-low"}
POLITE = {"priorityClassName": "ahead-polite"}  # the usual priority, but it never preempts


def trainers(count, name="p", gpus=1, **options):
    return [pod(f"{name}-{n:03}", gpus=gpus, **options) for n in range(count)]


class PlanningCluster(JobsCluster):
    def queue(self, *pods):
        """In this order."""
        for each in pods:
            self.api.create(each)

    def wait_nominated(self, count):
        def found():
            return len(nominated := self.api.nominations()) == count and (nominated,)

        return wait_until(found, lambda: f"{count} nominations, not {self.api.nominations()}")[0]

    def outcomes(self, outcome):
        return self.extender.metric("nominations_total", outcome=outcome)

    def start_ready_scheduler(self, *flags, config=None):
        """Returns once it has placed a pod, and so takes later ones in the order of their arrival."""
        self.start_scheduler(*flags, config=config)
        self.place(pod("ready", cpu="1m"))
        self.end("ready")

    @contextmanager
    def scheduler_held_up(self):
        self.scheduler.signal(signal.SIGSTOP)
        try:
            # On a busy machine its threads run on for a moment, and could take the first pod.
            wait_until(lambda: os.waitpid(self.scheduler.pid, os.WUNTRACED | os.WNOHANG)[0], "it to stop")
            yield
        finally:
            self.scheduler.signal(signal.SIGCONT)

    def log(self):
        return self.extender.process.log.read_text()
