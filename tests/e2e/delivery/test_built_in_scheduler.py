"""The chart's values and rights for the built-in scheduler and the rescue."""

import pytest

from tests.e2e.delivery.node import ProcessKubelet, bind
from tests.e2e.delivery.support import Release, container_of, rights
from tests.harness import builders as build
from tests.harness.builders import mounting
from tests.harness.process import Failed

NAME = "kube-extender"
NO_CERTIFICATES = {"tls": {"source": "certManager"}}
ON = {"enabled": True}


def render(helm, built_in, **values):
    return helm.render(NO_CERTIFICATES | {"builtInScheduler": built_in} | values, namespace="lab")


def flags(objects):
    arguments = container_of(objects["Deployment", NAME])["args"]
    return [
        each for each in arguments if each.startswith(("--scheduler-name", "--rescue", "--no-preemption"))
    ]


@pytest.mark.parametrize(
    ("built_in", "expected", "deletes"),
    [
        ({}, "", False),
        (ON, "--scheduler-name=kube-extender-built-in", True),
        (ON | {"name": "solo", "preemption": False}, "--scheduler-name=solo --no-preemption", False),
        ({"rescue": ON}, "--rescue-scheduler=kube-extender --rescue-lease=lab/kube-extender-scheduler", True),
        (
            {"rescue": ON | {"schedulerName": "default-scheduler"}, "preemption": False},
            "--rescue-scheduler=default-scheduler --rescue-lease=kube-system/kube-scheduler --no-preemption",
            False,
        ),
    ],
    ids=["off by default", "on", "without preemption", "rescuing the chart's", "rescuing the cluster's"],
)
def test_the_flags_and_the_right_to_delete_pods_follow_the_values(helm, built_in, expected, deletes):
    objects = render(helm, built_in)

    assert flags(objects) == expected.split()
    assert (("delete", "pods") in rights(objects)) == deletes
    alone = render(helm, built_in, planAhead={"enabled": False})
    assert (("patch", "pods/status") in rights(alone)) == bool(expected)


@pytest.mark.parametrize(
    ("built_in", "scheduler", "cause"),
    [
        (ON | {"name": NAME}, {}, "already named kube-extender"),
        (ON | {"name": "b"}, {"extraConfig": {"profiles": [{"schedulerName": "b"}]}}, "already named b"),
        (ON | {"name": "default-scheduler"}, {"enabled": False}, "already named default-scheduler"),
        (ON | {"name": NAME, "rescue": ON}, {"enabled": False}, "not the built-in one"),
        ({"rescue": ON | {"schedulerName": "batch"}}, {}, "give the Lease of batch"),
        ({"rescue": ON | {"lease": "kube-scheduler"}}, {}, "lease"),
    ],
)
def test_a_clash_of_names_or_an_unknown_lease_is_refused(helm, built_in, scheduler, cause):
    with pytest.raises(Failed, match=cause):
        render(helm, built_in, scheduler=scheduler)


def test_alone_it_may_take_the_usual_name_and_no_alert_expects_calls(helm):
    objects = render(
        helm, ON | {"name": NAME}, scheduler={"enabled": False}, monitoring={"prometheusRule": ON}
    )

    assert flags(objects) == ["--scheduler-name=kube-extender"]
    alerts = {rule["alert"] for rule in objects["PrometheusRule", NAME]["spec"]["groups"][0]["rules"]}
    assert alerts & {"KubeExtenderNoCalls", "KubeExtenderNoLeader"} == {"KubeExtenderNoLeader"}


@pytest.fixture
def kubelet(helm, control_plane, api, controller_manager):
    """Runs a release whose only scheduler is the built-in one, beside a kube-scheduler that has died."""
    api.create_all([build.node("system"), build.gpu_node("gpu")])
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1}
    api.create({"kind": "Lease", "metadata": {"name": "batch", "namespace": "kube-system"}, "spec": spec})
    rescue = ON | {"schedulerName": "batch", "lease": "kube-system/batch"}
    values = {
        "replicaCount": 1,
        "scheduler": {"enabled": False},
        "builtInScheduler": ON | {"name": "solo", "rescue": rescue},
    }
    with (
        Release(helm, control_plane, "solo", "solo") as release,
        ProcessKubelet(control_plane, "solo") as kubelet,
    ):
        release.install(values)
        (own,) = kubelet.until(lambda: api.list("Pod", "solo"), "the extender's pod")
        bind(api, own, "system")
        yield kubelet
    control_plane.reset(("persistentvolumeclaims", "storageclasses"))


def test_the_rendered_account_can_preempt_provision_report_and_rescue(kubelet, api):
    late = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    size = {"requests": {"storage": "1Gi"}}
    claim = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": size}
    volumes = mounting("data")
    api.create(build.priority_class("solo-urgent", 100))
    api.create_all(
        [
            {"kind": "StorageClass", "metadata": {"name": "late"}, **late},
            {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
            build.pod("db", schedulerName="solo", volumes=volumes),
            build.pod("victim", gpus=8, node="gpu"),
            build.pod("urgent", gpus=8, schedulerName="solo", priorityClassName="solo-urgent"),
            build.pod("rescued", schedulerName="batch"),
        ]
    )

    def scheduled():
        return {
            each["involvedObject"]["name"] for each in api.list("Event", fieldSelector="reason=Scheduled")
        }

    kubelet.until(lambda: scheduled() == {"urgent", "rescued"}, lambda: f"two binds: {api.placements()}")

    assert "victim" not in api.placements()
    annotations = api.get("PersistentVolumeClaim", "data")["metadata"]["annotations"]
    assert annotations["volume.kubernetes.io/selected-node"] == "system"
    assert kubelet.refusals() == []
