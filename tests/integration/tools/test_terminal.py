"""What reaches the screen."""

import re
import subprocess

import pytest

from tests.harness.builders import gpu_node, node, pod
from tests.harness.extender import COMMAND
from tests.harness.in_process.cli import invoke
from tests.harness.process import clean_environment

ODD = "[blink]:bomb:\x1b[2J\x9b\u202e\r"
SHOWN = r"[blink]:bomb:\x1b[2J\x9b\u202e\r"


@pytest.fixture
def odd_cluster(saved):
    return saved(
        gpu_node(f"a{ODD}", labels={"nvidia.com/gpu.product": ODD}),
        node(f"b{ODD}", resources={"nvidia.com/gpu": 1}, taints=[{"key": ODD, "effect": "NoSchedule"}]),
        pod("p", gpus=1, schedulerName=ODD),
    )


@pytest.mark.parametrize("words", [["top"], ["explain", "p"], ["doctor"]], ids=" ".join)
def test_text_from_the_cluster_stays_text_in_colour(odd_cluster, monkeypatch, words):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    text, colours = re.subn(r"\x1b\[[\d;]*m", "", invoke(*words, "--snapshot", odd_cluster).stdout)
    assert colours
    assert SHOWN in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("words", [["top", "--json"], ["snapshot"], ["snapshot", "--json"]], ids=" ".join)
def test_documents_escape_control_characters(odd_cluster, words):
    text = invoke(*words, "--snapshot", odd_cluster).stdout
    assert "[blink]" in text
    assert text.replace("\n", "").isprintable()


def test_an_ascii_terminal_gets_an_ascii_map(saved):
    command = [
        *COMMAND,
        "top",
        "--snapshot",
        saved(gpu_node("n\u0153ud"), pod("p", gpus=3, node="n\u0153ud")),
    ]
    env = clean_environment() | {"PYTHONIOENCODING": "ascii"}
    assert b"###....." in subprocess.run(command, env=env, capture_output=True, timeout=60, check=True).stdout
