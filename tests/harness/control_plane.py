"""etcd and kube-apiserver on loopback, and the components that can be started against them."""

import itertools
import json
import secrets

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.api import Api
from tests.harness.etcd import delete_under
from tests.harness.process import LOOPBACK, Process, free_port

CONTROLLERS = "deployment,replicaset,statefulset,job,disruption"
# Makes a claim for each pod that names a template, and releases claims when their pods end.
CLAIM_CONTROLLER = "resourceclaim-controller"
GARBAGE_COLLECTOR = "garbage-collector-controller"
# Alpha in Kubernetes 1.34.
DRA_GATES = ("DRAPartitionableDevices", "DRAConsumableCapacity", "DRADeviceTaints", "DRAExtendedResource")

# Storage prefixes of what `reset` removes, owners before what they own.
WORKLOAD_PREFIXES = (
    "deployments",
    "replicasets",
    "statefulsets",
    "jobs",
    "poddisruptionbudgets",
    "pods",
    "resourceclaimtemplates",
    "resourceclaims",
    "resourceslices",
    "deviceclasses",
    "minions",
    "events",
)


class ControlPlane:
    """A context manager. Logs, keys and kubeconfigs go in `directory`; `api` acts as a cluster admin.

    The feature `gates` are turned on in the API server, and in each scheduler and controller manager.
    """

    def __init__(self, tools, directory, gates=()):
        self.tools = tools
        self.directory = directory
        self.api = None
        self.ca_file = directory / "apiserver" / "apiserver.crt"
        self.key_file = self.ca_file.with_suffix(".key")
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.etcd_url = f"http://{LOOPBACK}:{free_port()}"
        self._token = secrets.token_hex(16)
        self._serial = itertools.count(1)
        self._processes = []
        self._gates = gates

    def __enter__(self):
        try:
            self.spawn("etcd", self._etcd_flags())
            self.apiserver = self.spawn("kube-apiserver", self._apiserver_flags())
            self.apiserver.wait_until(
                lambda: self.key_file.exists() and self.key_file.stat().st_size, "the API server's key"
            )
            self.api = Api(self.url, self.ca_file, self._token)
            self.kubeconfig = self.write_kubeconfig()
            self._wait_for_apiserver()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
        if self.api:
            self.api.close()

    def new_path(self, stem, suffix=""):
        return self.directory / f"{stem}-{next(self._serial)}{suffix}"

    def write_kubeconfig(self, *, server=None, token=None, **context):
        """Return the path of a new kubeconfig, by default for the admin and straight to the API server."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token or self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", **context}}],
            "current-context": "test",
        }
        path = self.new_path("kubeconfig", ".json")
        path.write_text(json.dumps(config))
        return path

    def spawn(self, program, flags):
        """Start one of the fetched programs. It ends with the control plane at the latest."""
        if program.startswith("kube-"):
            flags = [*(f"--feature-gates={gate}=true" for gate in self._gates), *flags]  # the last one wins
        process = Process([self.tools.path(program), *flags], self.new_path(program, ".log"))
        self._processes.append(process)
        return process.start()

    def start_scheduler(self, config=None, *, kubeconfig=None, flags=("--secure-port=0",)):
        """Start kube-scheduler from a KubeSchedulerConfiguration, changing only how it connects.

        Given no `kubeconfig` it runs as the admin, unthrottled and without a Lease to wait for.
        """
        config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"} | (
            config or {}
        )
        if kubeconfig:
            config["clientConnection"] = config.get("clientConnection", {}) | {"kubeconfig": str(kubeconfig)}
        else:
            config["clientConnection"] = {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000}
            config["leaderElection"] = {"leaderElect": False}
        path = self.new_path("scheduler-config", ".json")
        path.write_text(json.dumps(config))
        return self.spawn("kube-scheduler", [f"--config={path}", f"--bind-address={LOOPBACK}", *flags])

    def start_controller_manager(self, controllers=CONTROLLERS):
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={controllers}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]
        return self.spawn("kube-controller-manager", flags)

    def restart_apiserver(self):
        self.apiserver.kill()
        self.apiserver.start()
        self._wait_for_apiserver()

    def reset(self, prefixes=WORKLOAD_PREFIXES):
        """Remove all nodes and workloads. Stop the controller manager first, or it may recreate some."""
        delete_under(self.etcd_url, prefixes)

    def _wait_for_apiserver(self):
        self.apiserver.wait_until(
            lambda: self.api.answers("/readyz") and self.api.answers("/api/v1/namespaces/default"),
            "the API server to be ready",
        )

    def _etcd_flags(self):
        peer_url = f"http://{LOOPBACK}:{free_port()}"
        return [
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",
            "--log-level=warn",
        ]

    def _apiserver_flags(self):
        tokens = self.directory / "tokens.csv"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        signing_key = self.directory / "service-accounts.key"
        signing_key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        return [
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            f"--cert-dir={self.ca_file.parent}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            # An Endpoints object may not hold a loopback address.
            "--endpoint-reconciler-type=none",
            # Nothing here would create default ServiceAccounts or lift a new node's not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            # With this gate, kube-scheduler does nothing until it has listed DeviceTaintRules.
            *(["--runtime-config=resource.k8s.io/v1alpha3=true"] if "DRADeviceTaints" in self._gates else []),
        ]
