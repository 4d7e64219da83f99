"""Today's code offers everything that each recorded release did, and opens what that release stored."""

import json
import subprocess
import sys
from datetime import datetime

import pytest
import yaml

from tests.harness.paths import ROOT
from tests.harness.process import clean_environment
from tests.release import surface

RECORDINGS = sorted(path for path in (ROOT / "tests/fixtures/release").iterdir() if path.is_dir())


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda path: path.name)
def recording(request):
    return request.param


@pytest.fixture(scope="module")
def offered_today(recording):
    return output_of("tests.release.surface", recording)


def output_of(module, *arguments):
    """In a child, because commands read KUBE_EXTENDER_* variables and reconfigure logging."""
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def recorded(recording, name):
    return json.loads((recording / name).read_text())


def narrowed(found, wanted):
    """`found` without the keys that `wanted` lacks, at any depth, since new keys are welcome."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return {key: narrowed(found[key], wanted[key]) for key in wanted if key in found}
    if isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
        return list(map(narrowed, found, wanted))
    return found


@pytest.mark.parametrize("part", ["commands", "routes", "metrics", "json", "chart", "python"])
def test_nothing_that_the_release_offered_is_lost(recording, offered_today, part):
    released = recorded(recording, "surface.json")[part]
    assert released
    lost = sorted(set(released) - set(offered_today[part]))
    assert not lost, "\n".join(["no longer true:", *lost])


def test_the_policy_opens_with_the_values_that_the_release_read(recording):
    released = recorded(recording, "policy-values.json")
    assert narrowed(surface.policy_values(recording / "policy.yaml"), released) == released


def test_the_snapshot_keeps_every_field_when_it_is_opened_and_saved_again(recording):
    path = recording / "snapshot.yaml"
    released = yaml.safe_load(path.read_text())
    saved = output_of("extender", "snapshot", "--json", f"--snapshot={path}")
    assert set(released.pop("listed")) <= set(saved["listed"])
    assert narrowed(saved, released) == released


@pytest.mark.parametrize("name", surface.ANNOTATIONS)
def test_a_node_annotation_opens_with_every_field(recording, name):
    annotations = recorded(recording, "annotations.json")
    released = json.loads(annotations[f"kube-extender.io/{name}"])
    for record in released:
        record["expires"] = datetime.fromisoformat(record["expires"])
    assert attributes(surface.ANNOTATIONS[name].read(annotations), released) == released


def attributes(found, wanted):
    """The attributes that `wanted` names, read without the serialiser, which could undo a reader's fault."""
    if isinstance(wanted, list):
        return [attributes(*pair) for pair in zip(found, wanted, strict=True)]
    if isinstance(wanted, dict) and not isinstance(found, dict):
        return {name: attributes(getattr(found, name), value) for name, value in wanted.items()}
    return found


@pytest.mark.parametrize("name", surface.ANNOTATIONS)
def test_a_node_annotation_is_written_as_the_release_wrote_it(recording, name):
    """Old and new replicas read each other's annotations during an upgrade."""
    annotations, key = recorded(recording, "annotations.json"), f"kube-extender.io/{name}"
    codec = surface.ANNOTATIONS[name]
    assert codec.as_annotation(codec.read(annotations)) == {key: annotations[key]}
