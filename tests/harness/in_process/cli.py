"""Runs a command in this process, on a cluster that the test names."""

import json
import os

import yaml
from typer.testing import CliRunner

from extender.cli.app import app


def invoke(*words):
    assert {"--snapshot", "--kubeconfig"} & set(words), "never use an ambient cluster"
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def scheduler_config(*flags):
    """What the command prints. Most end-to-end tests need it, and a new process would cost each seconds."""
    unset = {name: None for name in os.environ if name.startswith("KUBE")}
    result = CliRunner().invoke(
        app, ["scheduler-config", *map(str, flags)], env=unset, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)


def answer(*words):
    return json.loads(invoke(*words, "--json").stdout)
