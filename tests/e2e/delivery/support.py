"""Running helm and the other delivery tools."""

import base64
import functools
import json
import os
import shutil

import pytest
import yaml

from tests.harness.paths import ROOT
from tests.harness.process import run

CHART = ROOT / "charts" / "kube-extender"
# Generating certificates takes most of helm's time.
NO_KEYS = {
    "tls": {"source": "existingSecret", "existingSecret": {"server": "our-server", "client": "our-client"}}
}
# A policy without the two features whose rights are granted by default.
NO_JOBS = {"gangs": {"enabled": False}, "queueing": {"holdAfter": "never"}}
DRA_READING = {
    (verb, resource)
    for verb in ("get", "list", "watch")
    for resource in (
        "deviceclasses",
        "resourceslices",
        "resourceclaims",
        "resourceclaimtemplates",
        "devicetaintrules",
    )
}


def not_tested(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(f"NOT TESTED: {reason}")


def program(name):
    return shutil.which(name) or not_tested(f"{name} is not installed; .ci/run shows how to get it")


def download_environment():
    """The proxy settings, which `run` otherwise drops."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


class Helm:
    def __init__(self, binary, home):
        self._binary = binary
        self._env = {f"HELM_{part}_HOME": str(home / part) for part in ("CACHE", "CONFIG", "DATA")}
        self._text_once = functools.cache(lambda values, **options: self.text(json.loads(values), **options))

    def __call__(self, *arguments, values=None):
        given = () if values is None else ("--values=-",)
        return run(self._binary, *arguments, *given, env=self._env, input=json.dumps(values))

    def text(self, values=None, *, release="kube-extender", namespace="kube-extender", version="1.34.3"):
        flags = (f"--namespace={namespace}", f"--kube-version={version}")
        return self("template", release, CHART, *flags, values=values or {})

    def render(self, values=None, **options):
        """Runs helm once for equal arguments, so generated certificates repeat too."""
        return by_name(self._text_once(json.dumps(values or {}), **options))


class Release:
    def __init__(self, helm, control_plane, name, namespace):
        self._helm = helm
        self._api = control_plane.api
        self._flags = (f"--kubeconfig={control_plane.kubeconfig}", f"--namespace={namespace}")
        self.name = name
        self.namespace = namespace

    def __enter__(self):
        # The API server then refuses any pod of the chart that is not locked down.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._api.create({"kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})
        return self

    def __exit__(self, *_):
        self._helm("uninstall", self.name, "--ignore-not-found", *self._flags)

    def install(self, values=None):
        return self._helm("install", self.name, CHART, *self._flags, values=values or {})

    def upgrade(self, values=None):
        return self._helm("upgrade", self.name, CHART, *self._flags, values=values or {})

    def get(self, kind, name):
        return self._api.get(kind, name, self.namespace)


def by_name(manifests):
    """The objects of a YAML stream, by kind and name."""
    objects = [obj for obj in yaml.load_all(manifests, yaml.CSafeLoader) if obj]
    named = {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}
    assert len(named) == len(objects), "two objects share a kind and a name"
    return named


def container_of(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]


def picked(labels, among):
    """The names of the objects that carry all these labels."""
    return [name for name, obj in among.items() if labels.items() <= obj["metadata"]["labels"].items()]


def rights(objects):
    return {
        (verb, resource)
        for (kind, _), role in objects.items()
        if kind == "ClusterRole"
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def files_of(obj):
    """What a Secret or ConfigMap puts in a volume."""
    if obj["kind"] == "ConfigMap":
        return obj["data"]
    return {name: base64.b64decode(content).decode() for name, content in obj["data"].items()}


def write_files(directory, files):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_text(content)
    return directory
