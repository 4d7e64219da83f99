"""Configurations other than the recommended one, and what each does while the extender is dead."""

from tests.e2e.extender.stack import annotations
from tests.harness.builders import gpu_node, node, pod


def test_a_hand_written_config_with_filter_and_prioritize_only_works(stack):
    client = stack.extender.certs / "client"
    extender = {
        "urlPrefix": stack.extender.url,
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
    stack.given(gpu_node("15-gib", card="T4"), gpu_node("24-gib", card="A10"), gpu_node("80-gib"))
    binds = stack.extender.metric("requests_total", verb="bind")
    stack.start_scheduler(
        config={"profiles": [{"schedulerName": "custom-scheduler"}], "extenders": [extender]}
    )

    def trainer(name, mebibytes):
        needs = {"training.example.com/min-gpu-memory-mib": str(mebibytes)}
        return pod(name, gpus=1, annotations=needs, schedulerName="custom-scheduler")

    assert [stack.place(trainer(f"small-{i}", 16384)) for i in range(4)] == ["24-gib"] * 4
    assert stack.place(trainer("large", 40960)) == "80-gib"
    stack.api.create(trainer("huge", 200_000))
    stack.api.wait_refused("huge", "0/3 nodes are available")

    assert stack.extender.metric("requests_total", verb="bind") == binds


def test_without_a_bind_verb_a_burst_is_still_packed(stack):
    stack.given(*(gpu_node(f"gpu-{i}") for i in range(4)), *(pod(f"small-{i}", gpus=1) for i in range(8)))
    stack.start_scheduler("--no-bind")

    assert len(set(stack.wait_all_bound(8).values())) == 1
    stack.wait_no_holds()


def given_a_dead_extender(new_stack, *flags):
    stack = new_stack()
    stack.api.create_all([node("cpu"), gpu_node("t4", card="T4"), gpu_node("h100", card="H100")])
    stack.start_scheduler(*flags)
    stack.api.create(pod("extender"))
    return stack


def test_by_default_the_extenders_own_pod_would_wait_for_itself(new_stack):
    stack = given_a_dead_extender(new_stack)

    stack.api.wait_refused("extender", "connection refused")


def test_with_gpu_pods_only_the_extender_comes_back_and_gpu_pods_wait_for_it(new_stack):
    stack = given_a_dead_extender(new_stack, "--gpu-pods-only")
    stack.api.create(pod("trainer", gpus=1, **annotations(gpu_models="H100")))

    stack.api.wait_bound("extender")
    stack.api.wait_refused("trainer", "connection refused")

    stack.extender.start()
    assert stack.api.wait_bound("trainer") == "h100"


def test_with_ignorable_the_extender_comes_back_but_its_rules_lapse_meanwhile(new_stack):
    stack = given_a_dead_extender(new_stack, "--ignorable")

    stack.api.wait_bound("extender")
    assert stack.place(pod("trainer", gpus=1, **annotations(gpu_models="B200"))) in ("t4", "h100")
