"""What --help shows on a narrow terminal, and how little it loads."""

import os
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from extender import __version__
from extender.cli.app import app
from extender.cli.commands.serve import demo
from extender.model import defaults
from extender.simulate.jobs.study import QUEUEINGS
from extender.simulate.study import PLACERS


def help_of(*command):
    return " ".join(CliRunner().invoke(app, [*command, "--help"], env={"COLUMNS": "80"}).output.split())


def test_long_flags_are_whole_and_a_switch_shows_no_value():
    text = help_of("scheduler-config")
    assert "--min-candidate-nodes-percentage" in text
    assert "--no-bind Leave binding" in text


def test_the_list_of_commands_has_whole_summaries():
    assert demo.__doc__ in help_of()


COMMANDS = list(typer.main.get_command(app).commands)
REPORT_IMPORTS = """
import atexit, importlib, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
importlib.import_module(sys.argv.pop(1)).main()
"""
HEAVY = ("extender.server", "extender.kube.client", "fastapi", "kubernetes", "aiohttp", "numpy")


def run_lightly(*arguments, program="extender.cli.app", **variables):
    command = [sys.executable, "-c", REPORT_IMPORTS, program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | variables)
    loaded = done.stderr.split()
    assert program in loaded
    assert [name for name in HEAVY if name in loaded] == []
    return done.stdout


@pytest.mark.parametrize("program", ["extender.cli.app", "extender.cli.kubectl"])
def test_help_and_version_load_neither_the_server_nor_the_client(program):
    assert "explain" in run_lightly("--help", program=program)
    assert run_lightly("version", program=program) == f"{__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_nor_does_the_help_of_a_command(command):
    assert f"kube-extender {command}" in run_lightly(command, "--help")


@pytest.mark.parametrize(("words", "offered"), [("sna", "snapshot"), ("serve --ops", "--ops-port")])
def test_nor_does_shell_completion(words, offered):
    line = {"COMP_WORDS": f"kube-extender {words}", "COMP_CWORD": str(len(words.split()))}
    assert run_lightly(_KUBE_EXTENDER_COMPLETE="complete_bash", **line).split() == [offered]


def test_help_names_the_policies_that_can_be_simulated():
    assert (tuple(PLACERS), QUEUEINGS) == (defaults.SIMULATED_PLACERS, defaults.SIMULATED_QUEUEINGS)
