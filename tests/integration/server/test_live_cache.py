"""The process against an API server that is slow or behind."""

from tests.harness.builders import gpu_node, pod
from tests.harness.extender import Extender
from tests.harness.waiting import wait_until


def later_pages(mock):
    return sum("continue" in query for query in mock.lists_of("pods"))


def test_probes_and_verbs_are_answered_during_a_slow_list_and_a_slow_relist(mock, certs, tmp_path):
    tenant, small = pod("tenant", gpus=8, node="n"), pod("small", gpus=1)
    crowd = [pod(f"p{n}", node="n") for n in range(1100)]
    mock.objects = {"nodes": [gpu_node("n")], "pods": [*crowd, tenant]}
    mock.later_pages.clear()
    flags = "--kubeconfig", mock.kubeconfig(tmp_path)
    served = Extender(tmp_path / "log", certs, *flags, policy={"recheckStockRules": True})
    try:
        served.start(until="/livez")
        wait_until(lambda: later_pages(mock), "the first list to stall")
        assert served.probe("/readyz") == 503
        assert "not finished reading" in served.filter(small, ["n"])["Error"]
        mock.later_pages.set()
        wait_until(lambda: served.probe("/readyz") == 200, "readiness")

        before, mock.objects["pods"] = later_pages(mock), crowd
        mock.later_pages.clear()
        mock.play("pods", 410)
        wait_until(lambda: later_pages(mock) > before, "the relist to stall")
        assert (served.probe("/livez"), served.probe("/readyz")) == (200, 200)
        assert list(served.filter(small, ["n"])["FailedNodes"]) == ["n"]

        mock.later_pages.set()
        wait_until(lambda: served.filter(small, ["n"])["NodeNames"], "the relist to drop the tenant")
    finally:
        served.close()


def test_an_unknown_name_is_read_through_or_refused_as_not_yet_known(mock, certs, tmp_path):
    mock.unlisted_nodes["new"] = gpu_node("new")
    with Extender(tmp_path / "log", certs, "--kubeconfig", mock.kubeconfig(tmp_path)) as served:

        def answer():  # a busy machine can miss the read's deadline
            reply = served.filter(pod("p", gpus=1), ["new", "ghost"])
            return reply["NodeNames"] and reply

        reply = wait_until(answer, "the node to be read")

    assert reply["NodeNames"] == ["new"]
    assert "not yet known" in reply["FailedAndUnresolvableNodes"]["ghost"]
