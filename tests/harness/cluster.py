"""What most end-to-end tests drive: kube-scheduler -> extender -> fault proxy -> API server."""

from contextlib import ExitStack, contextmanager

from tests.harness.extender import Extender
from tests.harness.fault_proxy import FaultProxy
from tests.harness.forking import ForkedProcess
from tests.harness.waiting import wait_until
from tests.harness.wiretap import Wiretap

NAMES, FULL_NODES = (), ("--full-nodes",)
URGENT = {"priorityClassName": "urgent"}
NUDGED = "kube-extender.io/nudged"
CACHED_KINDS = {"nodes": "Node", "pods": "Pod", "poddisruptionbudgets": "PodDisruptionBudget"}


def refusals(filter_reply):
    return filter_reply["FailedNodes"] | filter_reply["FailedAndUnresolvableNodes"]


@contextmanager
def stopped_afterwards(*clusters):
    """For shared extenders, which would otherwise act on other modules' pods. `prepare` restarts one."""
    try:
        yield
    finally:
        for cluster in clusters:
            cluster.extender.process.kill()


class ClusterWithExtender:
    """An extender process on the control plane, and the kube-scheduler that a test starts for it.

    Many tests may share the extender. Each starts its own scheduler, after creating its objects, so the
    scheduler has seen them all before it places a pod.
    """

    def __init__(self, control_plane, certs, *flags, policy=None):
        self.api = control_plane.api
        self.proxy = FaultProxy(control_plane)
        log = control_plane.new_path("extender", ".log")
        self.extender = Extender(
            log, certs, "--kubeconfig", self.proxy.kubeconfig, *flags, policy=policy, launcher=ForkedProcess
        )
        self.scheduler = None
        self._plane = control_plane
        self._scheduling = ExitStack()

    def __enter__(self):
        self.proxy.__enter__()
        return self

    def __exit__(self, *_):
        self.stop_scheduler()
        self.extender.close()
        self.proxy.__exit__()

    def prepare(self):
        if not self.extender.process.running:
            self.extender.start()
        self.catch_up()
        return self

    def tidy(self):
        self.stop_scheduler()
        self._plane.reset()
        self.proxy.heal()

    def given(self, *objects):
        """Create the objects, and return them once the extender has seen them."""
        created = self.api.create_all(objects)
        self.catch_up()
        return created

    def catch_up(self):
        """Wait until the extender caches as many objects as exist. It says nothing about updates."""

        def differences():
            cached = {name: self.extender.metric("cache_objects", kind=name) for name in CACHED_KINDS}
            real = {name: self.api.count(kind) for name, kind in CACHED_KINDS.items()}
            return {name: (cached[name], real[name]) for name in real if cached[name] != real[name]}

        wait_until(lambda: not differences(), lambda: f"the cache to catch up: {differences()}")

    def config(self, *flags):
        return self.extender.scheduler_config("--profile", "default-scheduler", *flags)

    def start_scheduler(self, *flags, config=None):
        """Run kube-scheduler with `config`, or else with what `scheduler-config FLAGS` prints."""
        process = self._plane.start_scheduler(self.config(*flags) if config is None else config)
        self._scheduling.callback(process.kill)
        self.scheduler = process

    def start_stock_scheduler(self):
        self.start_scheduler(config={})

    def start_tapped_scheduler(self, *flags, config=None):
        config = config or self.config(*flags)
        tap = self._scheduling.enter_context(Wiretap(self.extender))
        config["extenders"][0]["urlPrefix"] = tap.url
        self.start_scheduler(config=config)
        return tap

    def stop_scheduler(self):
        self._scheduling.close()

    def place(self, pod):
        """Create the pod and return the node that it is bound to."""
        self.api.create(pod)
        return self.api.wait_bound(pod["metadata"]["name"])

    def stock_choice(self, pod):
        """The control run: where the pod goes with no extender."""
        self.start_stock_scheduler()
        node = self.place(pod)
        self.stop_scheduler()
        self.api.delete("Pod", pod["metadata"]["name"])
        self.catch_up()
        return node

    def wait_all_bound(self, count):
        """Placements by pod name, once `count` pods exist and each has a node."""

        def done():
            return self.api.count("Pod", fieldSelector="spec.nodeName!=") == count == self.api.count("Pod")

        wait_until(done, lambda: f"{count} pods to be bound: {self.api.placements()}")
        return self.api.placements()

    def wait_passes(self, pod, node):
        wait_until(
            lambda: self.extender.filter(pod, [node])["NodeNames"] == [node],
            lambda: f"{node} to pass: {self.extender.filter(pod, [node])}",
        )

    def wait_no_holds(self, **labels):
        wait_until(lambda: self.extender.metric("holds", **labels) == 0, "the holds to be released")
