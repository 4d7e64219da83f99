"""A small Kubernetes client that speaks plain dicts and shares no code with the product."""

import asyncio
import contextlib
import json
import ssl
import time

import aiohttp
import httpx

from tests.harness.waiting import DEFAULT_TIMEOUT, wait_until

# kind: (group and version, plural, namespaced)
KINDS = {
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    "ConfigMap": ("v1", "configmaps", True),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions", False),
    "Deployment": ("apps/v1", "deployments", True),
    "DeviceClass": ("resource.k8s.io/v1", "deviceclasses", False),
    "Event": ("v1", "events", True),
    "Job": ("batch/v1", "jobs", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "LimitRange": ("v1", "limitranges", True),
    "ValidatingAdmissionPolicy": ("admissionregistration.k8s.io/v1", "validatingadmissionpolicies", False),
    "ValidatingAdmissionPolicyBinding": (
        "admissionregistration.k8s.io/v1",
        "validatingadmissionpolicybindings",
        False,
    ),
    "MutatingWebhookConfiguration": (
        "admissionregistration.k8s.io/v1",
        "mutatingwebhookconfigurations",
        False,
    ),
    "Namespace": ("v1", "namespaces", False),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies", True),
    "Node": ("v1", "nodes", False),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "Pod": ("v1", "pods", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "PodGroup": ("scheduling.x-k8s.io/v1alpha1", "podgroups", True),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "ResourceClaim": ("resource.k8s.io/v1", "resourceclaims", True),
    "ResourceClaimTemplate": ("resource.k8s.io/v1", "resourceclaimtemplates", True),
    "ResourceSlice": ("resource.k8s.io/v1", "resourceslices", False),
    "ResourceQuota": ("v1", "resourcequotas", True),
    "Role": ("rbac.authorization.k8s.io/v1", "roles", True),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", "rolebindings", True),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "Secret": ("v1", "secrets", True),
    "Service": ("v1", "services", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
}
# For a list that is polled. It may lag, but the API server need not decode every object from etcd.
CACHED = {"resourceVersion": "0"}


class ApiError(Exception):
    def __init__(self, method, path, status, text):
        super().__init__(f"{method} {path}: {text}")
        self.status = status


def path_of(kind, namespace=None, name=None, subresource=None):
    version, plural, namespaced = KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"namespaces/{namespace}" if namespaced and namespace else None
    return "/".join(part for part in (root, scope, plural, name, subresource) if part)


def _collection_of(obj):
    return path_of(obj["kind"], obj["metadata"].get("namespace", "default"))


def _is_allocated_claim(obj):
    return obj["kind"] == "ResourceClaim" and "status" in obj


class Api:
    def __init__(self, url, ca_file, token):
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}"}
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._http = httpx.Client(
            base_url=url,
            headers=self._headers,
            verify=self._tls,
            timeout=30,
            trust_env=False,
        )

    def close(self):
        self._http.close()

    def send(self, method, path, **options):
        response = self._http.request(method, path, **options)
        if response.is_error:
            raise ApiError(method, path, response.status_code, response.text)
        return response

    def request(self, method, path, **options):
        return self.send(method, path, **options).json()

    def answers(self, path):
        try:
            return self._http.get(path).is_success
        except httpx.TransportError:
            return False

    def create(self, obj):
        created = self.request("POST", _collection_of(obj), json=obj)
        return self.write_claim_status(obj) if _is_allocated_claim(obj) else created

    def create_all(self, objects):
        """Create the objects in parallel, so in no particular order. Claims get their status afterwards."""
        objects = list(objects)
        created = asyncio.run(self._create_all(objects))
        return [
            self.write_claim_status(sent) if _is_allocated_claim(sent) else stored
            for sent, stored in zip(objects, created, strict=True)
        ]

    async def _create_all(self, objects):
        # httpx would spend more CPU on each request than the API server does.
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=16)
        async with aiohttp.ClientSession(self._url, connector=connector, headers=self._headers) as session:

            async def create(obj):
                path = _collection_of(obj)
                async with session.post(path, json=obj) as reply:
                    if not reply.ok:
                        raise ApiError("POST", path, reply.status, await reply.text())
                    return await reply.json()

            return await asyncio.gather(*map(create, objects))

    def get(self, kind, name, namespace="default"):
        return self.request("GET", path_of(kind, namespace, name))

    def list(self, kind, namespace=None, **params):
        return self.request("GET", path_of(kind, namespace), params=params)["items"]

    @contextlib.contextmanager
    def watch_lines(self, kind, seconds, **params):
        """One unparsed, metadata-only line per change from now on: the cheapest way to time events."""
        version = self.request("GET", path_of(kind), params={"limit": 1})["metadata"]["resourceVersion"]
        params |= {"watch": 1, "resourceVersion": version, "timeoutSeconds": seconds}
        headers = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
        give_up_at = time.monotonic() + seconds

        def lines():
            line = None
            while time.monotonic() < give_up_at:  # the API server hangs up on a watcher that falls behind
                with self._http.stream(
                    "GET", path_of(kind), params=params, headers=headers, timeout=seconds
                ) as reply:
                    for line in reply.raise_for_status().iter_lines():
                        yield line
                if line:
                    params["resourceVersion"] = json.loads(line)["object"]["metadata"]["resourceVersion"]

        with contextlib.closing(lines()) as changes:
            yield changes

    def count(self, kind, namespace=None, **params):
        if params:
            headers = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
            return len(
                self.request("GET", path_of(kind, namespace), params=params, headers=headers)["items"] or ()
            )
        page = self.request("GET", path_of(kind, namespace), params={"limit": 1})
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def patch(self, kind, name, changes, namespace="default", subresource=None):
        path = path_of(kind, namespace, name, subresource)
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.request("PATCH", path, json=changes, headers=headers)

    def delete(self, kind, name, namespace="default", grace=0):
        return self.request("DELETE", path_of(kind, namespace, name), json={"gracePeriodSeconds": grace})

    def token_for(self, service_account, namespace="default"):
        path = path_of("ServiceAccount", namespace, service_account, "token")
        return self.request("POST", path, json={"spec": {}})["status"]["token"]

    def mark_ready(self, name, namespace="default"):
        """Do what a kubelet would once the pod's containers run."""
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return self.patch("Pod", name, {"status": status}, namespace, "status")

    def write_claim_status(self, claim):
        """Do what kube-scheduler does when it allocates. The pods in `reservedFor` must exist."""
        name, namespace = claim["metadata"]["name"], claim["metadata"]["namespace"]
        users = [
            user | {"uid": self.get("Pod", user["name"], namespace)["metadata"]["uid"]}
            for user in claim["status"].get("reservedFor", ())
        ]
        status = claim["status"] | {"reservedFor": users}
        return self.patch("ResourceClaim", name, {"status": status}, namespace, "status")

    def placements(self, **params):
        """Each pod's node by pod name; None while it is unbound."""
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in self.list("Pod", **params)}

    def nominations(self):
        """The nominated node of each pod that has one, by name."""
        nodes = {
            each["metadata"]["name"]: each["status"].get("nominatedNodeName") for each in self.list("Pod")
        }
        return {name: node for name, node in nodes.items() if node}

    def decision(self, name, namespace="default"):
        return json.loads(
            self.get("Pod", name, namespace)["metadata"]["annotations"]["kube-extender.io/decision"]
        )

    def refusal(self, name, namespace="default"):
        """Why the scheduler last failed to place the pod, or "" if it has not failed."""
        conditions = self.get("Pod", name, namespace)["status"].get("conditions", [])
        return next((c.get("message", "") for c in conditions if c["type"] == "PodScheduled"), "")

    def wait_bound(self, name, namespace="default", timeout=DEFAULT_TIMEOUT):
        """Return the pod's node."""
        return wait_until(
            lambda: self.get("Pod", name, namespace)["spec"].get("nodeName"),
            lambda: f"{name} to be bound; last refusal: {self.refusal(name, namespace)!r}",
            timeout,
        )

    def wait_refused(self, name, containing="", namespace="default"):
        """Return the scheduler's message once it contains the given text."""

        def message():
            text = self.refusal(name, namespace)
            return containing in text and text

        def describe():
            pod = self.get("Pod", name, namespace)
            return f"{name} to be refused with {containing!r}: {pod['spec'].get('nodeName')}, {pod['status']}"

        return wait_until(message, describe)
