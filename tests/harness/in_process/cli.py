"""Runs a command in this process, on a cluster that the test names."""

import json

from typer.testing import CliRunner

from extender.cli.app import app


def invoke(*words):
    assert {"--snapshot", "--kubeconfig"} & set(words), "never use an ambient cluster"
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def answer(*words):
    return json.loads(invoke(*words, "--json").stdout)
