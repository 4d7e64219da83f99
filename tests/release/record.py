"""Records the checkout that it runs in: `python -m tests.release.record tests/fixtures/release`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

import extender
from tests.harness.control_plane import ControlPlane
from tests.harness.paths import ROOT
from tests.harness.process import clean_environment
from tests.harness.tools import fetch
from tests.release import samples, surface


def record(directory):
    directory.mkdir(parents=True)  # an existing recording is never overwritten
    annotations = written_annotations()
    write_json(directory / "annotations.json", annotations)
    save_policy(directory)
    (directory / "rebalance-policy.yaml").write_text(
        (ROOT / "examples/rebalance/defragment.yaml").read_text()
    )
    save_snapshot(directory / "snapshot.yaml", annotations)
    write_json(directory / "surface.json", surface.describe(directory))


def written_annotations():
    annotations = {}
    for name, codec in surface.ANNOTATIONS.items():
        records = codec.read({f"kube-extender.io/{name}": json.dumps(samples.NODE_RECORDS[name])})
        assert records[0].model_fields_set == set(type(records[0]).model_fields), (
            f"{name}: a field has no sample"
        )
        annotations |= codec.as_annotation(records)
    return annotations


def save_policy(directory):
    (directory / "policy.yaml").write_text(yaml.safe_dump(samples.POLICY, sort_keys=False))
    values = surface.policy_values(directory / "policy.yaml")
    unused = set(surface.key_paths(values)) - set(surface.key_paths(samples.POLICY))
    assert not unused, f"policy keys with no sample: {sorted(unused)}"
    write_json(directory / "policy-values.json", values)


def save_snapshot(path, annotations):
    with tempfile.TemporaryDirectory() as scratch, ControlPlane(fetch(), Path(scratch)) as plane:
        samples.fill_cluster(plane.api, annotations)
        flags = [f"--kubeconfig={plane.kubeconfig}", f"--out={path}"]
        command = [sys.executable, "-m", "extender", "snapshot", *flags]
        subprocess.run(command, env=clean_environment(), check=True, timeout=120)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]) / extender.__version__)
