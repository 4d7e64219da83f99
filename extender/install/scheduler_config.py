"""The KubeSchedulerConfiguration that puts kube-scheduler in front of the extender."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from extender.model import defaults
from extender.model.errors import InvalidInput, excerpt
from extender.model.gpu.shares import SHARE_RESOURCES
from extender.model.parsing.names import EXTENDED_RESOURCE, OBJECT_NAME
from extender.model.pod.record import DEFAULT_SCHEDULER

GPU_RESOURCES = (
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
)

# kube-scheduler's own 50 calls a second would cap its Events, its writes to claims and any binds of its own.
_CLIENT_LIMITS: dict[str, Any] = {"qps": 300, "burst": 600}


@dataclass(frozen=True, kw_only=True)
class SchedulerConfig:
    url: str
    certs: Path | None = None
    server_name: str | None = None
    profile: str = defaults.DEFAULT_PROFILE
    kubeconfig: Path | None = None
    lease_name: str | None = None
    lease_namespace: str = defaults.LEASE_NAMESPACE
    full_nodes: bool = False
    shared_gpus: bool = False
    bind: bool = True
    gpu_pods_only: bool = False
    extra_gpu_resources: Sequence[str] = ()
    ignorable: bool = False
    weight: int = defaults.WEIGHT
    percentage_of_nodes_to_score: int = defaults.PERCENTAGE_OF_NODES_TO_SCORE
    min_candidate_nodes_percentage: int = defaults.MIN_CANDIDATE_NODES_PERCENTAGE
    timeout_seconds: int = defaults.TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        _check_url(self.url)
        if not self._uses_tls and (self.certs or self.server_name):
            raise InvalidInput("--certs and --server-name need an https:// URL")
        names = {
            "profile": self.profile,
            "lease-name": self.lease_name,
            "lease-namespace": self.lease_namespace,
        }
        for flag, name in names.items():
            if name is not None and not OBJECT_NAME.fullmatch(name):
                raise InvalidInput(
                    f"--{flag} {excerpt(name)} must be lower-case letters, digits, '-' and '.'"
                )
        if self.shared_gpus and (self.ignorable or not self.bind):
            raise InvalidInput(
                "--shared-gpus needs the extender's bind, so it excludes --no-bind and --ignorable"
            )
        if self.extra_gpu_resources and not self.gpu_pods_only:
            raise InvalidInput("--gpu-resource has no effect without --gpu-pods-only")
        for resource in self.extra_gpu_resources:
            if not EXTENDED_RESOURCE.fullmatch(resource):
                raise InvalidInput(
                    f"--gpu-resource {excerpt(resource)} must look like nvidia.com/mig-1g.10gb"
                )

    def warnings(self) -> list[str]:
        """Settings that work, but that an operator is likely to regret."""
        found = []
        if self.profile == DEFAULT_SCHEDULER and not (self.gpu_pods_only or self.ignorable):
            found.append(
                "while the extender is down no pod is scheduled, its own included; "
                "add --gpu-pods-only or --ignorable unless it runs outside the cluster"
            )
        if self.full_nodes:
            found.append(
                "with --full-nodes every call carries whole nodes, "
                "and kube-scheduler's own resource scores see every node as empty"
            )
        return found

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.document(), sort_keys=False)

    def document(self) -> dict[str, Any]:
        preemption = {
            "name": "DefaultPreemption",
            "args": {"minCandidateNodesPercentage": self.min_candidate_nodes_percentage},
        }
        ignoring = {"name": "NodeResourcesFit", "args": {"ignoredResources": list(SHARE_RESOURCES)}}
        fit = [ignoring] if self.shared_gpus else []
        kubeconfig = {"kubeconfig": str(self.kubeconfig.absolute())} if self.kubeconfig else {}
        return {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": kubeconfig | _CLIENT_LIMITS,
            "leaderElection": {
                "leaderElect": True,
                "resourceName": self.lease_name or self._usual_lease_name,
                "resourceNamespace": self.lease_namespace,
            },
            "percentageOfNodesToScore": self.percentage_of_nodes_to_score,
            "profiles": [{"schedulerName": self.profile, "pluginConfig": [preemption, *fit]}],
            "extenders": [self._extender()],
        }

    @property
    def _uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @property
    def _usual_lease_name(self) -> str:
        # A second scheduler that shared the stock Lease would wait for it for ever, or take it.
        return "kube-scheduler" if self.profile == DEFAULT_SCHEDULER else f"{self.profile}-scheduler"

    def _extender(self) -> dict[str, Any]:
        extender: dict[str, Any] = {
            "urlPrefix": self.url.rstrip("/"),
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "preemptVerb": "preempt",
            **({"bindVerb": "bind"} if self.bind else {}),
            "weight": self.weight,
            "nodeCacheCapable": not self.full_nodes,
            "ignorable": self.ignorable,
            "httpTimeout": f"{self.timeout_seconds}s",
            "enableHTTPS": self._uses_tls,
        }
        if self._uses_tls:
            # Always name a CA: without one kube-scheduler turns verification off.
            certs = (self.certs or defaults.CLIENT_MOUNT).absolute()
            extender["tlsConfig"] = {
                "caFile": str(certs / "ca.crt"),
                "certFile": str(certs / "tls.crt"),
                "keyFile": str(certs / "tls.key"),
                **({"serverName": self.server_name} if self.server_name else {}),
            }
        if self.gpu_pods_only:
            resources = dict.fromkeys(
                [*GPU_RESOURCES, *self.extra_gpu_resources, *(SHARE_RESOURCES if self.shared_gpus else ())]
            )
            extender["managedResources"] = [{"name": name} for name in resources]
        return extender


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s?#]", url):
        raise InvalidInput(
            f"--url {excerpt(url)} must look like https://kube-extender.kube-extender.svc:8443"
        )
    if parts.path.rstrip("/").endswith(("/filter", "/prioritize", "/preempt", "/bind")):
        raise InvalidInput(f"--url {excerpt(url)} must not end in a verb: kube-scheduler appends it")
