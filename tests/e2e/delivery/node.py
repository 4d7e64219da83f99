"""Stand-ins for the kubelet and kube-proxy, which run a pod's container as a process on loopback.

Only addresses and paths are changed: mounts become directories, ports become free ones, and the
ServiceAccount's token goes into a kubeconfig.
"""

import contextlib
import re
import select
import socket
import socketserver
import threading
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import yaml

from tests.e2e.delivery.support import files_of, write_files
from tests.harness.api import ApiError, path_of
from tests.harness.extender import COMMAND
from tests.harness.forking import ForkedProcess
from tests.harness.process import LOOPBACK, Process, free_port, tail
from tests.harness.waiting import wait_until

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def redirected(config, url):
    """A scheduler's configuration that dials `url`, and still expects the name it had."""
    (extender,) = config["extenders"]
    tls = {"serverName": urlsplit(extender["urlPrefix"]).hostname} | extender["tlsConfig"]
    return config | {"extenders": [extender | {"urlPrefix": url, "tlsConfig": tls}]}


@contextlib.contextmanager
def _unless_missing():
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


class RunningPod:
    """`mounts` maps each mount path of the container to the file or directory that stands in for it."""

    def __init__(self, plane, pod, mounts, kubeconfig, extender_url):
        self.container = pod["spec"]["containers"][0]
        self._mounts = mounts
        self._ports = {}
        words = [
            self._local(word) for word in self.container.get("command", []) + self.container.get("args", [])
        ]
        if words[0] == "kube-scheduler":
            launcher, command = Process, self._scheduler_command(plane, words[1:], kubeconfig, extender_url)
        else:
            launcher = ForkedProcess
            command = [*COMMAND, *words, f"--kubeconfig={kubeconfig}", f"--host={LOOPBACK}"]
        env = {
            variable["name"]: pod["metadata"][variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")[1]]
            for variable in self.container.get("env", [])
        }
        self.process = launcher(command, plane.new_path(pod["metadata"]["name"], ".log"), env).start()

    def port(self, name_or_number):
        named = {port["name"]: port["containerPort"] for port in self.container.get("ports", [])}
        number = int(named.get(name_or_number, name_or_number))
        return self._ports.setdefault(number, free_port())

    def passes(self, probe):
        get = self.container[probe]["httpGet"]
        url = f"{get.get('scheme', 'HTTP').lower()}://{LOOPBACK}:{self.port(get['port'])}{get['path']}"
        try:
            # The kubelet does not verify certificates either.
            return httpx.get(url, verify=False, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def passes_all(self):
        return all(self.passes(probe) for probe in PROBES if probe in self.container)

    def _local(self, text):
        for inside, outside in self._mounts.items():
            text = text.replace(inside, str(outside))
        return re.sub(r"(?<=port=)\d+", lambda number: str(self.port(number[0])), text)

    def _scheduler_command(self, plane, flags, kubeconfig, extender_url):
        (path,) = (Path(flag.removeprefix("--config=")) for flag in flags if flag.startswith("--config="))
        config = redirected(yaml.safe_load(self._local(path.read_text())), extender_url)
        defaults = [f"--secure-port={self.port(10259)}"]
        if kubeconfig:
            config["clientConnection"] = {"kubeconfig": str(kubeconfig)}
            defaults += [f"--{use}-kubeconfig={kubeconfig}" for use in ("authentication", "authorization")]
        path.write_text(yaml.safe_dump(config))
        return [plane.tools.path("kube-scheduler"), *defaults, *flags, f"--bind-address={LOOPBACK}"]


class ProcessKubelet:
    """Runs the bound pods of one namespace. It acts only inside `until`."""

    def __init__(self, plane, namespace):
        self._plane = plane
        self._api = plane.api
        self.namespace = namespace
        self.pods = {}
        self._logs = []
        self.extender_url = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self.pods.values():
            running.process.kill()

    def until(self, condition, what, timeout=90):
        return wait_until(lambda: self._sync() or condition(), what, timeout)

    def refusals(self):
        """Each line in which a pod has logged that it lacks a right."""
        lines = (line for log in self._logs for line in log.read_text().splitlines())
        return [line for line in lines if "forbidden" in line.lower()]

    def mount(self, volume):
        if "secret" in volume:
            kind, name = "Secret", volume["secret"]["secretName"]
        else:
            kind, name = "ConfigMap", volume["configMap"]["name"]
        return write_files(
            self._plane.new_path("volume"), files_of(self._api.get(kind, name, self.namespace))
        )

    def _sync(self):
        for pod in self._api.list("Pod", self.namespace, fieldSelector="spec.nodeName!="):
            name = pod["metadata"]["name"]
            if "deletionTimestamp" in pod["metadata"]:
                if name in self.pods:
                    self.pods.pop(name).process.stop()
                self._api.delete("Pod", name, self.namespace)
            elif name not in self.pods:
                # As a kubelet waits for a missing Secret, which `helm uninstall` may have removed already.
                with _unless_missing():
                    self.pods[name] = self._start(pod)
                    self._logs.append(self.pods[name].process.log)
            elif pod["spec"]["restartPolicy"] == "Always":
                process = self.pods[name].process
                assert process.running, f"{name} ended:\n{tail(process.log)}"
                if pod["status"]["phase"] == "Pending" and self.pods[name].passes_all():
                    with _unless_missing():
                        self._api.mark_ready(name, self.namespace)

    def _start(self, pod):
        spec = pod["spec"]
        volumes = {volume["name"]: self.mount(volume) for volume in spec["volumes"]}
        mounts = {
            mount["mountPath"]: volumes[mount["name"]] for mount in spec["containers"][0]["volumeMounts"]
        }
        token = self._api.token_for(spec["serviceAccountName"], self.namespace)
        return RunningPod(
            self._plane, pod, mounts, self._plane.write_kubeconfig(token=token), self.extender_url
        )


class ServiceProxy(socketserver.ThreadingTCPServer):
    """Passes each connection to a running pod that the Service selects at that moment."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, api, kubelet, name):
        super().__init__((LOOPBACK, 0), None)
        self.port = self.server_address[1]
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._api = api
        self._kubelet = kubelet
        self._name = name

    def take_the_api_servers_calls(self):
        lead_to_loopback(self._api, self._name, self._kubelet.namespace)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        service = self._api.get("Service", self._name, self._kubelet.namespace)
        names = selected(self._api, service, fieldSelector="status.phase=Running")
        pods = (self._kubelet.pods.get(name) for name in names)
        if not (pod := next(filter(None, pods), None)):
            return
        address = (LOOPBACK, pod.port(service["spec"]["ports"][0]["targetPort"]))
        with contextlib.suppress(OSError), socket.create_connection(address) as backend:
            other = {request: backend, backend: request}
            while readable := select.select(list(other), [], [], 120)[0]:
                if not (data := readable[0].recv(65536)):
                    return
                other[readable[0]].sendall(data)


def lead_to_loopback(api, service, namespace):
    """The API server would dial the cluster address. It still expects the Service's name and port."""
    api.patch("Service", service, {"spec": {"type": "ExternalName", "externalName": LOOPBACK}}, namespace)


def bind(api, pod, node):
    metadata = pod["metadata"]
    binding = {"metadata": {"name": metadata["name"]}, "target": {"name": node}}
    api.request("POST", path_of("Pod", metadata["namespace"], metadata["name"], "binding"), json=binding)


def selected(api, service, **params):
    """The names of the pods that a Service's selector matches."""
    selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
    pods = api.list("Pod", service["metadata"]["namespace"], labelSelector=selector, **params)
    return [pod["metadata"]["name"] for pod in pods]
