"""What --help shows on a narrow terminal."""

from typer.testing import CliRunner

from extender.cli.app import app
from extender.cli.demo import demo


def help_of(*command):
    return " ".join(CliRunner().invoke(app, [*command, "--help"], env={"COLUMNS": "80"}).output.split())


def test_long_flags_are_whole_and_a_switch_shows_no_value():
    text = help_of("scheduler-config")
    assert "--min-candidate-nodes-percentage" in text
    assert "--no-bind Leave binding" in text


def test_the_list_of_commands_has_whole_summaries():
    assert demo.__doc__ in help_of()
