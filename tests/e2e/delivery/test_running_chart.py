"""The chart installed on the real control plane, with its pods run as processes."""

import pytest
import yaml

from extender.model.node_annotations.held_room import HELD_ROOM
from tests.e2e.delivery.installation import running_chart
from tests.e2e.delivery.node import redirected
from tests.harness import builders as build
from tests.harness import dra_builders as dra
from tests.harness.paths import ROOT

NAME = "scheduler-extender"
NAMESPACE = "scheduler-lab"
# Room is held sooner, and two nodes are enough to plan ahead. The rest is the default.
VALUES = {"fullnameOverride": NAME, "policy": {"queueing": {"holdAfter": "1s"}}, "planAhead": {"minNodes": 2}}


@pytest.fixture(scope="module")
def installed(helm, control_plane):
    nodes = [build.gpu_node("small-cards", card="T4", cpu=256), build.gpu_node("large-cards", cpu=16)]
    with (
        running_chart(control_plane, nodes, NAME, NAMESPACE) as installation,
        installation.as_release(helm, "lab") as release,
    ):
        release.install(VALUES)
        installation.settle()
        yield installation


def test_the_rendered_pods_pass_their_probes_and_schedule_a_pod_with_their_own_rights(installed):
    installed.submit("first")

    assert installed.node_of("first") == "large-cards"
    assert [pod.passes_all() for pod in installed.kubelet.pods.values()] == [True] * 4
    assert installed.kubelet.refusals() == []


def test_a_gang_has_room_held_and_stored_and_then_starts_whole(installed):
    api, until, nodes = installed.api, installed.kubelet.until, ["h100-0", "h100-1"]
    members, ours = ["member-0", "member-1"], {"gpus": 8, "schedulerName": "kube-extender"}
    wanted = build.annotations(gang_size="2", gpu_models="H100")
    taint = {"taints": build.NO_SCHEDULE}  # keeps the other tests' pods away
    api.create_all([build.gpu_node(name, card="H100", **taint) for name in nodes])
    api.create(build.pod("in-the-way", gpus=1, node=nodes[0]))
    ours |= {"labels": {"job-name": "train"}, "tolerations": [{"operator": "Exists"}]}
    api.create_all([build.pod(name, **ours, **wanted) for name in members])

    def held():
        return [n for n in nodes if HELD_ROOM.key in api.get("Node", n)["metadata"].get("annotations", {})]

    until(lambda: held() == nodes, "both nodes to be marked as held")
    until(lambda: api.list("Event", fieldSelector="reason=RoomHeld"), "an Event")
    for name in members:
        api.wait_refused(name)
    assert not any(map(api.placements().get, members))

    api.delete("Pod", "in-the-way")

    assert sorted(map(installed.node_of, members)) == nodes
    until(lambda: not held(), "the room to be released")
    assert installed.kubelet.refusals() == []


def test_the_scheduler_calls_the_extender_for_a_pod_with_only_claims_and_allocates_them(needs_dra, installed):
    api = installed.api
    api.create(build.node("dra", taints=build.NO_SCHEDULE))
    api.create_all([dra.device_class(), dra.nvidia_slice("dra", cards=1), dra.claim("one-gpu")])
    ours = {"schedulerName": "kube-extender", "tolerations": [{"operator": "Exists"}]}
    mistaken = build.pod("mistaken", **ours, **build.annotations(gpu_policy="unheard-of"))

    api.create(dra.claiming(mistaken, claim="one-gpu"))
    api.wait_refused("mistaken", containing="gpu-policy")
    api.delete("Pod", "mistaken")
    api.create(dra.claiming(build.pod("claims-only", **ours), claim="one-gpu"))

    assert installed.node_of("claims-only") == "dra"
    [result] = api.get("ResourceClaim", "one-gpu")["status"]["allocation"]["devices"]["results"]
    assert result["device"] == "gpu-0"
    assert installed.kubelet.refusals() == []


def test_the_service_selects_the_holder_of_the_lease(installed):
    (leader,) = installed.leaders()

    assert installed.release.get("Lease", NAME)["spec"]["holderIdentity"].startswith(leader)


def test_a_hand_written_config_reaches_the_chart_by_its_service_name(installed, control_plane):
    client = installed.kubelet.mount({"secret": {"secretName": f"{NAME}-client-tls"}})
    text = (ROOT / "examples/scheduler/custom-scheduler.yaml").read_text()
    config = yaml.safe_load(text.replace("/etc/extender-client", str(client)))
    port = installed.release.get("Service", NAME)["spec"]["ports"][0]["port"]
    assert config["extenders"][0]["urlPrefix"] == f"https://{NAME}.{NAMESPACE}.svc:{port}"

    scheduler = control_plane.start_scheduler(redirected(config, installed.kubelet.extender_url))
    try:
        installed.submit("by-hand", scheduler="custom-scheduler")
        assert installed.node_of("by-hand") == "large-cards"
    finally:
        scheduler.kill()


def test_it_recovers_unaided_when_every_extender_pod_is_deleted(installed):
    before = installed.replicas()
    for name in before:
        installed.kubelet.pods.pop(name).process.stop()
        installed.api.delete("Pod", name, NAMESPACE)
    installed.submit("in-the-outage")
    installed.api.wait_refused("in-the-outage", containing="/filter")

    installed.settle()

    assert installed.replicas().isdisjoint(before)
    assert installed.node_of("in-the-outage") == "large-cards"


def test_a_rolling_upgrade_completes_and_the_running_scheduler_trusts_the_new_pods(installed):
    before = installed.replicas()
    schedulers = set(installed.kubelet.pods) - before

    installed.release.upgrade(VALUES | {"mode": "decide"})
    installed.settle()
    installed.submit("after-the-upgrade")

    assert installed.replicas().isdisjoint(before)
    assert set(installed.kubelet.pods) - installed.replicas() == schedulers
    assert installed.node_of("after-the-upgrade") == "large-cards"
