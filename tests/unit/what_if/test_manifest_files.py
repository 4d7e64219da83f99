"""Where -f reads from, and which of the objects count."""

import json

import pytest
import yaml

from extender.model.errors import InvalidInput
from tests.harness import workloads as make
from tests.harness.builders import deployment, gpu_nodes, limit_range, owned, pod, with_metadata
from tests.harness.in_process.cli import invoke
from tests.unit.saving import SAVED


@pytest.fixture
def run(saved):
    cluster = saved(*gpu_nodes("ab"))
    return lambda *flags, **options: invoke("schedule", "--snapshot", cluster, "--json", *flags, **options)


def names(result):
    return [each["pod"] for each in json.loads(result.stdout)["pods"]]


@pytest.mark.parametrize("way", SAVED)
def test_standard_input_gives_what_a_clean_file_does_however_it_was_saved(run, saved, way):
    workload = make.kubeflow_job(2)
    text = f"# Modèle\n{yaml.safe_dump(workload)}"

    assert run("-f", "-", stdin=SAVED[way](text)).stdout == run("-f", saved(workload)).stdout


def test_a_folder_is_read_in_order_and_what_is_left_out_is_named(run, tmp_path):
    (inner := tmp_path / "app" / "inner").mkdir(parents=True)
    folder = inner.parent
    (folder / "b.YML").write_text(yaml.safe_dump(pod("b")))
    (folder / "a.json").write_text(json.dumps(pod("a")))
    (folder / "values.yaml").write_text("replicas: 2")
    (folder / "._a.json").write_bytes(b"\0\5")
    (folder / "README.md").write_text("a: [")
    (inner / "c.yaml").write_text(yaml.safe_dump(pod("c")))
    (inner / "loop").symlink_to(folder)

    flat = run("-f", folder)

    assert names(flat) == ["default/a", "default/b"]
    assert "values.yaml, which holds no Kubernetes object" in flat.stderr
    assert "inner; give -R" in flat.stderr
    assert names(run("-f", folder, "-R")) == ["default/a", "default/b", "default/c"]


def test_a_broken_file_in_a_folder_is_named(run, tmp_path):
    (folder := tmp_path / "app").mkdir()
    (folder / "job.yaml").write_text("kind: [")

    with pytest.raises(InvalidInput, match=r"job\.yaml: not valid"):
        run("-f", folder)


def test_the_output_of_helm_template_counts_only_what_an_install_makes(run):
    def hook(name, when):
        return yaml.safe_dump(pod(name, annotations={"helm.sh/hook": when}))

    parts = [
        "Pulled: registry.example.com/app:1\nDigest: sha256:0\n",
        "# Source: app/templates/off.yaml\n",
        f"# Source: app/templates/web.yaml\n{yaml.safe_dump(deployment('web', 1))}",
        hook("migrate", "pre-install,pre-upgrade"),
        hook("ping", "test"),
    ]

    result = run("-f", "-", stdin="---\n".join(parts))

    assert names(result) == ["default/web-0", "default/migrate"]
    assert "standard input: skipped pod/ping (a test hook)" in result.stderr


def test_the_output_of_kubectl_get_all_counts_each_pod_once(run, saved):
    replica_set = owned(deployment("web-5d", 1) | {"kind": "ReplicaSet"}, "web", "Deployment")
    items = [owned(pod("web-5d-x"), "web-5d"), deployment("web", 1), replica_set]

    assert names(run("-f", saved({"kind": "List", "items": items}))) == ["default/web-0"]


def test_the_namespace_flag_is_for_every_object_that_names_none(run, saved):
    objects = [
        with_metadata(each, namespace=None)
        for each in (pod("a", gpus=8), limit_range("", max={"nvidia.com/gpu": "4"}))
    ]

    found = json.loads(run("-f", saved(*objects, pod("b", gpus=8, namespace="own")), "-n", "ml").stdout)

    assert {each["pod"]: bool(each["node"]) for each in found["pods"]} == {"ml/a": False, "own/b": True}


def test_a_generated_name_stands_for_the_name(run, saved):
    assert names(run("-f", saved(deployment("", 1) | {"metadata": {"generateName": "try-"}}))) == [
        "default/try-0"
    ]
