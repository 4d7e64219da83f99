"""`--mode decide`, and the policy switches that need no restart, behind the real scheduler."""

from tests.harness.builders import HOSTNAME, WEB, capped, gpu_node, pod
from tests.harness.cluster import FULL_NODES
from tests.harness.waiting import wait_until

NAMES = ["busy", "idle-1", "idle-2"]


def given_one_busy_node(cluster):
    cluster.given(*map(gpu_node, NAMES), pod("resident", gpus=1, cpu=16, node="busy", labels=WEB))


def passed_by_last_filter(tap):
    reply = tap.calls("filter")[-1].reply
    return sorted(reply["NodeNames"] or [node["metadata"]["name"] for node in reply["Nodes"]["items"]])


def test_decide_returns_only_the_winner_unless_the_scheduler_knows_more_than_we_do(serving):
    cluster = serving("--mode=decide")
    given_one_busy_node(cluster)
    tap = cluster.start_tapped_scheduler()

    assert cluster.place(pod("plain", gpus=1)) == "busy"
    assert passed_by_last_filter(tap) == ["busy"]
    assert tap.calls("prioritize") == []

    # Asked directly, because a claim needs a driver before kube-scheduler would offer any node.
    claiming = pod("claiming", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    assert cluster.extender.filter(claiming, NAMES)["NodeNames"] == NAMES

    cluster.stop_scheduler()
    tap = cluster.start_tapped_scheduler(*FULL_NODES)
    assert cluster.place(pod("sent-whole", gpus=1)) == "busy"
    assert passed_by_last_filter(tap) == NAMES


def test_shadow_and_pass_through_take_effect_without_a_restart_and_still_bind(serving):
    cluster = serving()
    extender, api = cluster.extender, cluster.api
    given_one_busy_node(cluster)
    cluster.start_scheduler()
    forbidden = {"nodeSelector": {HOSTNAME: "busy"}, **capped(WEB, 1)}

    def switch(enforcement):
        reloads = extender.process.log.read_text().count('"reloaded"')
        extender.write_policy({"enforcement": enforcement})
        wait_until(lambda: extender.process.log.read_text().count('"reloaded"') > reloads, "the reload")

    def shadow_counts():
        return [
            extender.metric("shadow_decisions_total", outcome=o) for o in ("agreed", "differed", "refused")
        ]

    api.create(pod("waiting", **forbidden))
    api.wait_refused("waiting", "maxPerDomain")

    switch("shadow")
    assert api.wait_bound("waiting") == "busy"
    assert cluster.place(pod("unpacked", gpus=1)) != "busy"
    cluster.place(pod("pinned", nodeSelector={HOSTNAME: "busy"}))
    assert shadow_counts() == [1, 1, 1]
    assert '"would_choose": "busy"' in extender.process.log.read_text()

    switch("passThrough")
    assert cluster.place(pod("waved-on", **forbidden)) == "busy"
    assert shadow_counts() == [1, 1, 1]
    wait_until(lambda: extender.metric("binds_total", outcome="bound") == 4, "all four binds to be ours")

    switch("active")
    api.create(pod("refused-again", **forbidden))
    api.wait_refused("refused-again", "maxPerDomain")
