"""Standing in for a kube-scheduler while its Lease has expired."""

from tests.e2e.scheduler.support import bound, condition, wait_event, wait_metric
from tests.harness.builders import node, pod
from tests.harness.waiting import wait_until


def rescuing(lease):
    return "--rescue-scheduler=default-scheduler", f"--rescue-lease=kube-system/{lease}"


def placed_by(api, name):
    return wait_event(api, name, "Scheduled")["reportingComponent"]


def test_the_rescue_starts_when_kube_scheduler_dies_and_stops_when_it_returns(
    own_cluster, control_plane, api
):
    election = {
        "resourceName": "rescued",
        "leaseDuration": "4s",
        "renewDeadline": "3s",
        "retryPeriod": "500ms",
    }
    cluster = own_cluster(*rescuing("rescued"))
    cluster.given(node("a"), pod("before"))
    scheduler = control_plane.start_scheduler(
        {"leaderElection": election}, kubeconfig=control_plane.kubeconfig
    )
    try:
        assert placed_by(api, "before") == "default-scheduler"

        scheduler.kill()
        api.create_all([pod("in-the-outage"), pod("unrelated", schedulerName="another")])
        assert placed_by(api, "in-the-outage") == "kube-extender"
        assert cluster.extender.metric("rescuing") == 1

        scheduler.start()
        wait_metric(cluster.extender, "rescuing", 0)
        api.create(pod("after"))
        assert placed_by(api, "after") == "default-scheduler"
    finally:
        scheduler.kill()
    assert cluster.extender.metric("schedule_attempts_total") == 1
    assert api.placements()["unrelated"] is None


def test_once_the_lease_is_renewed_a_waiting_bind_is_called_off_and_the_pod_left_untouched(own_cluster, api):
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1}
    api.create({"kind": "Lease", "metadata": {"name": "fenced", "namespace": "kube-system"}, "spec": spec})
    cluster = own_cluster(*rescuing("fenced"), "--scheduler-name=always")
    cluster.proxy.faults.throttle = 10**6
    cluster.given(node("a"), pod("contested"))
    wait_metric(cluster.extender, "holds", 1, state="binding")

    api.patch("Lease", "fenced", {"spec": {"leaseDurationSeconds": 3600}}, "kube-system")
    wait_metric(cluster.extender, "rescuing", 0)
    cluster.proxy.heal()

    cluster.wait_no_holds()
    # Conditions are written in order, so any for the contested pod would come before this one.
    api.create(pod("marker", cpu=1000, schedulerName="always"))
    api.wait_refused("marker")
    assert bound(api) == {}
    assert condition(api, "contested") == {}


def test_a_lease_that_does_not_exist_starts_no_rescue(own_cluster, api):
    cluster = own_cluster(*rescuing("misspelt"))
    cluster.given(node("a"), pod("waiting"))

    # More looks than fit in the shortest silence that starts a rescue.
    wait_until(lambda: cluster.proxy.seen["get", "leases"] > 24, "many looks at the Lease")

    assert cluster.extender.metric("rescuing") == 0
    assert bound(api) == {}
