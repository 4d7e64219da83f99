"""A bind that is held up on its way must not land on room that has been given to another pod."""

import json
import math
import ssl

import httpx

from tests.harness.builders import capped, node, pod
from tests.harness.waiting import wait_until

ONE_PER_NODE = capped({"app": "web"}, 1)


def test_a_late_bind_is_void_once_the_pod_has_changed_and_only_then_is_its_room_free(serving, control_plane):
    cluster = serving("--bind-timeout=1")
    extender, api = cluster.extender, cluster.api
    late, rival, _ = cluster.given(pod("late", **ONE_PER_NODE), pod("rival", **ONE_PER_NODE), node("only"))
    extender.filter(late, ["only"])
    cluster.proxy.faults.write_delay = math.inf
    assert "did not confirm" in extender.bind(late, "only")

    reads = cluster.proxy.seen["get", "pods"]
    wait_until(lambda: cluster.proxy.seen["get", "pods"] > reads + 1, "the hold to be verified twice")
    assert extender.filter(rival, ["only"])["NodeNames"] == []

    api.patch("Pod", "late", {"metadata": {"annotations": {"changed": "yes"}}})
    cluster.wait_passes(rival, "only")
    conflicts = binding_conflicts(control_plane)
    cluster.proxy.heal()
    wait_until(lambda: binding_conflicts(control_plane) > conflicts, "the API server to refuse the late bind")
    assert api.placements() == {"late": None, "rival": None}


def binding_conflicts(control_plane):
    token = json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cafile=control_plane.ca_file)
    headers = {"Authorization": f"Bearer {token}"}
    reply = httpx.get(
        f"{control_plane.url}/metrics", headers=headers, verify=tls, trust_env=False, timeout=30
    )
    lines = reply.raise_for_status().text.splitlines()
    wanted = ('apiserver_request_total{code="409"', 'subresource="binding"')
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))
