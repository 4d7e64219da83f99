"""Which pods the webhook sends to our scheduler, and what it warns of."""

import asyncio
import base64
import json

import httpx
import pytest

from extender.model.policy import Policy
from extender.model.selectors import selector_from_text
from extender.server.webhook.app import MAX_REVIEW_MIB, create_webhook_app
from extender.server.webhook.routing import Route
from extender.telemetry.metrics import Metrics
from tests.harness import dra_builders as dra
from tests.harness import workloads
from tests.harness.builders import (
    annotations,
    container,
    deployment,
    gang,
    gpu_node,
    in_gang,
    node,
    owned,
    pod,
    with_metadata,
)
from tests.harness.in_process.engine import InProcessEngine

PATCH = [{"op": "add", "path": "/spec/schedulerName", "value": "ours"}]
DEVICES = [node("a"), dra.device_class(), dra.nvidia_slice("a", cards=1), dra.claim_template("one-gpu")]


class Webhook:
    def __init__(self, *objects, policy=None, route=None, **options):
        self.metrics, engine = Metrics(), InProcessEngine(*objects, **options).engine
        engine.policy = Policy.model_validate(policy or {})
        self._app = create_webhook_app(engine, route or Route("ours"), self.metrics)

    def post(self, content):
        async def send():
            transport = httpx.ASGITransport(self._app)
            async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
                return await client.post("/mutate", content=content)

        return asyncio.run(send())

    def review(self, sent, **request):
        request = {"uid": "1", "operation": "CREATE", "namespace": "default", "object": sent} | request
        response = self.post(json.dumps({"request": request})).json()["response"]
        assert (response["uid"], response["allowed"]) == ("1", True)
        return response

    def routes(self, sent, **request):
        patch = self.review(sent, **request).get("patch")
        assert patch is None or json.loads(base64.b64decode(patch)) == PATCH
        return bool(patch)

    def count(self, outcome):
        return self.metrics.registry.get_sample_value(
            "kube_extender_webhook_reviews_total", {"outcome": outcome}
        )


def asking(resource):
    return pod("p", containers=[{"resources": {"limits": {resource: "1"}}}])


@pytest.mark.parametrize(
    "sent",
    [
        pod("p", gpus=1, schedulerName="default-scheduler"),
        pod("p", initContainers=[container(gpus=1)]),
        asking("amd.com/gpu"),
        asking("nvidia.com/mig-1g.10gb"),
        asking("nvidia.com/gpumem"),
        dra.claiming(pod("p"), template="one-gpu"),
        dra.claiming(pod("p"), template="not-applied-yet"),
        pod("launcher", **in_gang("train", 3)),
        pod("head", labels={"ray.io/cluster": "ray"}, **annotations(gang_size="3")),
    ],
)
def test_gpu_pods_and_members_of_gangs_are_sent_to_us(sent):
    assert Webhook(*DEVICES).routes(sent)


@pytest.mark.parametrize(
    "sent",
    [
        pod("p"),
        pod("p", labels={"job-name": "report"}),
        asking("example.com/disk"),
        pod("p", gpus=1, schedulerName="volcano"),
        pod("p", gpus=1, node="a"),
        pod("p", gpus=1, labels={"kube-extender.io/webhook": "ignore"}),
        pod("p", gpus=1, workloadRef={"name": "w", "podGroup": "g"}),
        deployment("web", 1, gpus=1),
    ],
)
def test_everything_else_is_left_alone(sent):
    assert not Webhook(*DEVICES).routes(sent)


@pytest.mark.parametrize("request_", [{"namespace": "kube-system"}, {"operation": "UPDATE"}])
def test_nor_is_a_pod_of_kube_system_or_one_that_exists(request_):
    assert not Webhook().routes(pod("p", gpus=1), **request_)


def test_a_resource_that_the_policy_calls_a_gpu_is_one():
    assert Webhook(policy={"gpu": {"resources": ["example.com/tpu"]}}).routes(asking("example.com/tpu"))


def test_a_claim_counts_only_for_a_gpu_even_where_none_is_published_yet():
    def claiming(device_class):
        requests = [{"name": "one", "exactly": {"deviceClassName": device_class}}]
        template = dra.claim_template("t") | {"spec": {"spec": {"devices": {"requests": requests}}}}
        named = dra.device_class() | {
            "metadata": {"name": device_class},
            "spec": {"selectors": [{"cel": {"expression": "false"}}]},
        }
        return Webhook(*DEVICES, named, template).routes(dra.claiming(pod("p"), template="t"))

    assert (claiming("gpu.amd.com"), claiming("nic.example.com")) == (True, False)


def test_a_claim_is_taken_for_a_gpu_where_devices_cannot_be_read():
    assert Webhook().routes(dra.claiming(pod("p"), claim="any"))


def test_a_job_that_is_no_gang_draws_no_cpu_pod_after_it():
    worker = pod("worker", gpus=1, labels={"job-name": "train"}, schedulerName="ours")

    assert not Webhook(worker).routes(pod("launcher", labels={"job-name": "train"}))


def test_claims_are_kept_from_the_built_in_scheduler():
    webhook = Webhook(*DEVICES, route=Route("ours", places_claims=False))

    assert not webhook.routes(dra.claiming(pod("p"), template="one-gpu"))


@pytest.mark.parametrize(
    ("scheduler", "gpus", "follows"), [("ours", 8, True), ("other", 8, False), ("ours", 0, False)]
)
def test_a_member_that_states_no_size_follows_its_gang(scheduler, gpus, follows):
    workers = gang("train", 3, [None, None], gpus=gpus, schedulerName=scheduler)

    assert Webhook(*workers).routes(pod("launcher", labels={"job-name": "train"})) == follows


@pytest.mark.parametrize(
    ("sent", "warnings"),
    [
        (pod("p", **annotations(gpu_models="H100")), []),
        (pod("p", annotations={"example.com/spread": "1"}), []),
        (
            pod("p", **annotations(gpu_model="H100", min_gpu_memory="lots\n")),
            ["did you mean kube-extender.io/gpu-models?", "expected a size such as 40Gi"],
        ),
        (pod("p", **annotations(gang_size="2")), ["no label that names a job"]),
        (owned(pod("p", **annotations(gang_size="2")), "web"), []),
        (
            pod("p", annotations={"kube_extender.io/gang-size": "2"}),
            ["did you mean kube-extender.io/gang-size?"],
        ),
        (pod("p", labels={"kube-extender.io/gpu-policy": "pack"}), ["no effect as a label"]),
        (deployment("web", 2, **annotations(gang_size="2", gpu_policy="tight")), ["expected pack or spread"]),
        (workloads.jobset(2, **annotations(gangsize="3")), ["did you mean kube-extender.io/gang-size?"]),
        (deployment("web", 1) | {"metadata": annotations(gpu_models="H100")}, ["put it in the pod template"]),
    ],
)
def test_a_mistaken_annotation_is_warned_of(sent, warnings):
    found = Webhook().review(sent).get("warnings", [])

    assert len(found) == len(warnings)
    assert all(
        part in warning and warning.isprintable() for part, warning in zip(warnings, found, strict=True)
    )


def test_whatever_it_cannot_read_is_let_through_and_counted(monkeypatch):
    webhook = Webhook()
    for sent in (pod("p", gpus=1, cpu="lots"), None, deployment("web", "two")):
        assert webhook.review(sent).keys() == {"uid", "allowed"}
    assert webhook.routes(pod("p", gpus=1), dryRun=True)
    monkeypatch.setattr(Route, "takes", lambda *_: 1 / 0)
    assert not webhook.routes(pod("p", gpus=1))

    assert (webhook.count("failed"), webhook.count("routed")) == (4, 0)


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"{", 400), (b"[]", 400), (b'{"request": 1}', 400), (b" " * (MAX_REVIEW_MIB * 2**20 + 1), 413)],
    ids=["not JSON", "a list", "no request", "too large"],
)
def test_what_is_no_review_is_refused(content, status):
    assert Webhook().post(content).status_code == status


def test_a_pod_that_only_suits_nodes_outside_the_pool_is_left_alone():
    ours, theirs = gpu_node("a", labels={"pool": "ours"}), gpu_node("b", labels={"pool": "theirs"})
    tainted = ours | {"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}}

    def routes(*nodes, **spec):
        return Webhook(*nodes, pool=selector_from_text("pool=ours")).routes(pod("p", gpus=1, **spec))

    assert routes(ours, theirs)
    assert not routes(ours, theirs, nodeSelector={"pool": "theirs"})
    assert not routes(tainted, theirs)
    assert routes(node("cpus-while-the-pool-is-scaled-to-zero"))


def test_an_opt_out_in_the_wrong_place_gets_a_warning():
    opt_out = {"kube-extender.io/webhook": "ignore"}

    on_workload = Webhook().review(with_metadata(deployment("web", 1), labels=opt_out))["warnings"]
    as_annotation = Webhook().review(with_metadata(pod("p"), annotations=opt_out))["warnings"]

    assert on_workload[0].endswith("put it in the pod template")
    assert as_annotation[0].endswith("make it a label")
