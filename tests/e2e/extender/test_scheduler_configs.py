"""Configurations other than the recommended one, and what each does while the extender is dead."""

from tests.harness import dra_builders as dra
from tests.harness.builders import GPU, annotations, gpu_node, node, pod


def test_a_hand_written_config_with_filter_and_prioritize_only_works(cluster):
    client = cluster.extender.certs / "client"
    extender = {
        "urlPrefix": cluster.extender.url,
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "weight": 1,
        "httpTimeout": "2s",
        "nodeCacheCapable": False,
        "ignorable": False,
        "enableHTTPS": True,
        "tlsConfig": {
            "caFile": str(client / "ca.crt"),
            "certFile": str(client / "tls.crt"),
            "keyFile": str(client / "tls.key"),
        },
    }
    cluster.given(gpu_node("15-gib", card="T4"), gpu_node("24-gib", card="A10"), gpu_node("80-gib"))
    binds = cluster.extender.metric("requests_total", verb="bind")
    cluster.start_scheduler(
        config={"profiles": [{"schedulerName": "custom-scheduler"}], "extenders": [extender]}
    )

    def trainer(name, mebibytes):
        needs = {"training.example.com/min-gpu-memory-mib": str(mebibytes)}
        return pod(name, gpus=1, annotations=needs, schedulerName="custom-scheduler")

    assert [cluster.place(trainer(f"small-{i}", 16384)) for i in range(4)] == ["24-gib"] * 4
    assert cluster.place(trainer("large", 40960)) == "80-gib"
    cluster.api.create(trainer("huge", 200_000))
    cluster.api.wait_refused("huge", "0/3 nodes are available")

    assert cluster.extender.metric("requests_total", verb="bind") == binds


def test_without_a_bind_verb_a_burst_is_still_packed(cluster):
    cluster.given(*(gpu_node(f"gpu-{i}") for i in range(4)), *(pod(f"small-{i}", gpus=1) for i in range(8)))
    cluster.start_scheduler("--no-bind")

    assert len(set(cluster.wait_all_bound(8).values())) == 1
    cluster.wait_no_holds()


def given_a_dead_extender(new_cluster, *flags):
    cluster = new_cluster()
    cluster.api.create_all([node("cpu"), gpu_node("t4", card="T4"), gpu_node("h100", card="H100")])
    cluster.start_scheduler(*flags)
    cluster.api.create(pod("extender"))
    return cluster


def test_by_default_the_extenders_own_pod_would_wait_for_itself(new_cluster):
    cluster = given_a_dead_extender(new_cluster)

    cluster.api.wait_refused("extender", "connection refused")


def test_with_gpu_pods_only_the_extender_comes_back_and_gpu_pods_wait_for_it(new_cluster):
    cluster = given_a_dead_extender(new_cluster, "--gpu-pods-only")
    cluster.api.create(pod("trainer", gpus=1, **annotations(gpu_models="H100")))

    cluster.api.wait_bound("extender")
    cluster.api.wait_refused("trainer", "connection refused")

    cluster.extender.start()
    assert cluster.api.wait_bound("trainer") == "h100"


def test_with_gpu_pods_only_a_pod_with_claims_reaches_the_extender_by_asking_for_no_gpus(
    needs_dra, new_cluster
):
    cluster = new_cluster()
    unmarked, marked = (dra.claiming(pod(name), claim=name) for name in ("unmarked", "marked"))
    marked["spec"]["containers"][0]["resources"]["limits"][GPU] = "0"
    devices = [node("dra"), dra.device_class(), dra.nvidia_slice("dra")]
    cluster.api.create_all([*devices, dra.claim("unmarked"), dra.claim("marked"), unmarked, marked])

    cluster.start_scheduler("--gpu-pods-only")

    assert cluster.api.wait_bound("unmarked") == "dra"
    cluster.api.wait_refused("marked", "connection refused")


def test_with_ignorable_the_extender_comes_back_but_its_rules_lapse_meanwhile(new_cluster):
    cluster = given_a_dead_extender(new_cluster, "--ignorable")

    cluster.api.wait_bound("extender")
    assert cluster.place(pod("trainer", gpus=1, **annotations(gpu_models="B200"))) in ("t4", "h100")
