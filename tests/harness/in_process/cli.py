"""Runs a command in this process, on a cluster that the test names."""

import json
import os

from typer.testing import CliRunner

from extender.cli.app import app
from tests.harness.process import clean_environment


def invoke(*words, stdin=None):
    assert {"--snapshot", "--kubeconfig"} & set(words), "never use an ambient cluster"
    return CliRunner().invoke(app, [str(word) for word in words], input=stdin, catch_exceptions=False)


def scheduler_config_text(*flags):
    """Most end-to-end tests need it, and a new process would cost each of them seconds."""
    environment = dict.fromkeys(os.environ) | clean_environment()  # None unsets a variable
    words = ["scheduler-config", *map(str, flags)]
    result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def answer(*words):
    return json.loads(invoke(*words, "--json").stdout)
