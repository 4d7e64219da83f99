"""One or two replicas, each behind a fault proxy of its own, and a real kube-scheduler."""

import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx

from tests.harness.builders import pod
from tests.harness.cluster import ClusterWithExtender
from tests.harness.extender import tls_context
from tests.harness.leader_service import LeaderService
from tests.harness.waiting import wait_until


class ExtenderReplicas:
    """A context manager. With `lease_seconds` there are two replicas, named a and b, and a starts first."""

    def __init__(
        self, control_plane, certs, *flags, lease_seconds=None, policy=None, kind=ClusterWithExtender
    ):
        self.plane, self.api = control_plane, control_plane.api
        self.certs = shutil.copytree(certs, control_plane.new_path("certs"))  # a test may rotate them
        self.lease = control_plane.new_path("lease").name
        self.service = None
        self._config_flags = [flag for flag in flags if flag == "--shared-gpus"]
        self._exits = ExitStack()
        election = ("--leader-elect", f"--lease-seconds={lease_seconds}", f"--lease-name={self.lease}")
        own_flags = {name: (*election, f"--pod-name={name}", "--pod-namespace=default") for name in "ab"}
        self.by_name = {
            name: kind(control_plane, self.certs, *flags, *own, policy=policy)
            for name, own in (own_flags if lease_seconds else {"a": ()}).items()
        }

    def __enter__(self):
        with ExitStack() as exits:
            if len(self.by_name) > 1:
                self.api.create_all([pod(name, schedulerName="nobody") for name in self.by_name])
                ports = {name: urlsplit(each.extender.url).port for name, each in self.by_name.items()}
                self.service = exits.enter_context(LeaderService(self.api, ports))
            for replica in self.by_name.values():
                exits.enter_context(replica).extender.start()
                self.leader()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def running(self):
        return [replica for replica in self.by_name.values() if replica.extender.process.running]

    def leader(self):
        def leading():
            return next((each for each in self.running() if each.extender.metric("leader")), None)

        return wait_until(leading, "a leader")

    def other_than(self, replica):
        return next(each for each in self.by_name.values() if each is not replica)

    def name_of(self, replica):
        return next(name for name, each in self.by_name.items() if each is replica)

    def lease_holder(self):
        return self.api.get("Lease", self.lease)["spec"]["holderIdentity"].split("_")[0]

    def wait_label_on(self, replica):
        expected = [self.name_of(replica)]
        wait_until(lambda: self.service.labelled() == expected, f"only {expected} to have the leader label")

    def start_scheduler(self):
        first = self.by_name["a"]
        # The default backoff of up to 10 s would be most of a test's time.
        config = first.config(*self._config_flags) | {"podMaxBackoffSeconds": 2}
        if self.service:
            config["extenders"][0]["urlPrefix"] = self.service.url
        first.start_scheduler(config=config)

    def binds_sent(self):
        return sum(binds_sent_by(replica) for replica in self.by_name.values())


def binds_sent_by(replica):
    return replica.proxy.seen["write", "pods/binding"]


def wait_binds(replica, more):
    """Until the replica has bound so many further pods."""
    goal = replica.extender.metric("binds_total", outcome="bound") + more
    wait_until(lambda: replica.extender.metric("binds_total", outcome="bound") >= goal, f"{more} binds")


def wait_leads(replica):
    wait_until(lambda: replica.extender.metric("leader") == 1, "the replica to lead")


def post(extender, verb, body):
    """The whole response, whatever its status, over a new connection."""
    with httpx.Client(verify=tls_context(extender.certs / "client"), timeout=30, trust_env=False) as client:
        return client.post(f"{extender.url}/{verb}", json=body)


def assert_stands_by(replica):
    reply = post(replica.extender, "filter", {"Pod": pod("probe"), "NodeNames": []})
    assert (reply.status_code, reply.headers.get("Connection")) == (503, "close")
