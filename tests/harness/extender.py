"""Runs the extender as an operator does: its own process, its own commands, mutual TLS."""

import json
import ssl
import subprocess
import sys

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.process import LOOPBACK, Process, clean_environment, free_port

COMMAND = (sys.executable, "-m", "extender")


def run_command(*arguments):
    """Run `kube-extender ARGUMENTS` to its end and return what it printed."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, env=clean_environment(), capture_output=True, text=True, timeout=60, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def make_certs(directory):
    run_command("certs", "--out", directory, "--host", LOOPBACK)
    return directory


def tls_context(directory, purpose=ssl.Purpose.SERVER_AUTH):
    """A context from the `client/` or `server/` half of what `make_certs` wrote."""
    context = ssl.create_default_context(purpose, cafile=directory / "ca.crt")
    context.load_cert_chain(directory / "tls.crt", directory / "tls.key")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def printed_scheduler_config(url, certs, *flags):
    # Imported here, so that the benchmarks' do-nothing server does not load the product.
    from tests.harness.in_process.cli import scheduler_config_text

    return yaml.safe_load(scheduler_config_text("--url", url, "--certs", certs / "client", *flags))


class Extender:
    """`kube-extender serve FLAGS`, on ports that survive a restart. As a context manager it starts itself.

    `flags` must name the source: `--kubeconfig F`, `--snapshot F` or `--no-cluster`.
    """

    def __init__(self, log, certs, *flags, policy=None, launcher=Process):
        assert {"--kubeconfig", "--snapshot", "--no-cluster"} & set(flags), "never use an ambient cluster"
        self.certs = certs
        self.policy_file = log.with_suffix(".policy.json")
        self.write_policy(policy or {})
        port, ops_port = free_port(), free_port()
        self.url = f"https://{LOOPBACK}:{port}"
        self.ops_url = f"http://{LOOPBACK}:{ops_port}"
        server = certs / "server"
        settings = {
            "--host": LOOPBACK,
            "--port": port,
            "--ops-port": ops_port,
            "--config": self.policy_file,
            "--tls-cert": server / "tls.crt",
            "--tls-key": server / "tls.key",
            "--client-ca": server / "ca.crt",
        }
        options = [f"{name}={value}" for name, value in settings.items()]
        self.process = launcher([*COMMAND, "serve", *options, *flags], log)
        self._http = httpx.Client(verify=tls_context(certs / "client"), timeout=30, trust_env=False)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self, until="/readyz"):
        self.process.start()
        self.process.wait_until(lambda: self.probe(until) == 200, f"the extender's {until}")
        return self

    def restart(self):
        self.process.kill()
        self.start()

    def close(self):
        self.process.kill()
        self._http.close()

    def write_policy(self, settings):
        """Replace the policy file in one step, as the kubelet does."""
        draft = self.policy_file.with_suffix(".draft")
        draft.write_text(json.dumps({"apiVersion": "kube-extender.io/v1", "kind": "Policy", **settings}))
        draft.replace(self.policy_file)

    def scheduler_config(self, *flags):
        """What `scheduler-config FLAGS` prints for this extender."""
        return printed_scheduler_config(self.url, self.certs, *flags)

    def probe(self, path):
        """The status code of a GET on the ops port; None if nothing answers."""
        try:
            return self._http.get(self.ops_url + path).status_code
        except httpx.TransportError:
            return None

    def metric(self, name, **labels):
        """The sum of the samples of `kube_extender_<name>` that have these labels."""
        lines = self._http.get(f"{self.ops_url}/metrics").text.splitlines()
        # Tests poll this, and parsing the whole page would take CPU from what they wait for.
        families = text_string_to_metric_families("\n".join(line for line in lines if name in line))
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"kube_extender_{name}" and labels.items() <= sample.labels.items()
        )

    def call(self, verb, body):
        return self._http.post(f"{self.url}/{verb}", json=body).raise_for_status().json()

    def filter(self, pod, names):
        return self.call("filter", {"Pod": pod, "NodeNames": names})

    def prioritize(self, pod, names):
        """Scores by node name."""
        return {s["Host"]: s["Score"] for s in self.call("prioritize", {"Pod": pod, "NodeNames": names})}

    def bind(self, pod, node):
        """The reply's `Error`."""
        meta = pod["metadata"]
        body = {"PodName": meta["name"], "PodNamespace": meta["namespace"], "PodUID": meta["uid"]}
        return self.call("bind", body | {"Node": node})["Error"]
