"""Describes the checkout that it runs in. The same code records a release and checks today's code.

Each part of the surface is a list of one-line facts, so "still offers everything" is a subset test.
`python -m tests.release.surface RECORDING` prints them, with the files in RECORDING as the commands' input.
"""

import dataclasses
import importlib
import inspect
import json
import sys
import tomllib
from pathlib import Path
from unittest.mock import MagicMock

import typer
import yaml
from prometheus_client.metrics import MetricWrapperBase
from typer.testing import CliRunner

import extender
from extender import plugins
from extender.model.node_annotations.departures import DEPARTURES, UNHELPFUL_MOVES
from extender.model.node_annotations.reservations import RESERVATIONS
from extender.model.policy import read_policy
from extender.placement.plugin_host import ENTRY_POINT_GROUP
from extender.server.app import create_app
from extender.server.ops import create_ops_app
from extender.telemetry.metrics import Metrics
from tests.harness.paths import ROOT

ANNOTATIONS = {"reservations": RESERVATIONS, "departures": DEPARTURES, "unhelpful-moves": UNHELPFUL_MOVES}


def describe(recording):
    parts = {
        "commands": (fact for name, app in programs().items() for fact in command_facts(name, app)),
        "routes": route_facts(),
        "metrics": metric_facts(),
        "json": json_facts(recording),
        "chart": key_paths(yaml.safe_load((ROOT / "charts/kube-extender/values.yaml").read_text())),
        "python": python_facts(),
    }
    return {part: sorted(set(facts)) for part, facts in parts.items()}


def console_scripts():
    """Each script's module and the name of its function."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    targets = {name: target.split(":") for name, target in scripts.items()}
    return {name: (importlib.import_module(module), main) for name, (module, main) in targets.items()}


def programs():
    return {name: typer.main.get_command(module.app) for name, (module, _) in console_scripts().items()}


def command_facts(path, command):
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments, 1):
        yield f"{path} argument {position}"
        if not argument.required:
            yield f"{path} argument {position} is optional"
    for option in command.params:
        if option not in arguments:
            yield from (f"{path} {option.opts[0]} {fact}" for fact in option_facts(option))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(f"{path} {name}", subcommand)


def option_facts(option):
    yield "is a switch" if option.is_flag else "takes a value"
    yield from (f"is also {name}" for name in [*option.opts[1:], *option.secondary_opts])
    variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or []
    yield from (f"reads ${name}" for name in variables)
    if option.multiple:
        yield "is repeatable"
    if not option.required:
        yield f"defaults to {json.dumps(option.default, default=str)}"
    if isinstance(option.show_default, str):  # the command works this default out when it runs
        yield f"shows the default {option.show_default}"


def route_facts():
    """The rebalancer's only port is the same app as serve's ops port."""
    apps = {"main": create_app(MagicMock()), "ops": create_ops_app(MagicMock(), MagicMock(), MagicMock())}
    for port, app in apps.items():
        yield from (f"{port} {method} {route.path}" for route in app.routes for method in route.methods)


def metric_facts():
    """One registry for serve and the rebalancer. A scrape would hide the labels of a metric never set."""
    for collector in Metrics().registry._collector_to_names:
        if isinstance(collector, MetricWrapperBase):  # the process_* metrics depend on the platform
            (family,) = collector.describe()
            name = f"{family.name}_total" if family.type == "counter" else family.name
            yield f"{name} is a {family.type}"
            yield from (f"{name} has the label {label}" for label in collector._labelnames)


def json_facts(recording):
    simulate = ["simulate", "--seeds=1", "--processes=1"]
    runs = [
        # Between them, these pods fill every list of an explanation.
        *(("explain", ["explain", pod]) for pod in ("default/small", "default/train", "default/urgent")),
        ("top", ["top"]),
        ("doctor", ["doctor"]),
        ("snapshot", ["snapshot"]),
        ("schedule", ["schedule"]),
        ("rebalance", ["rebalance", f"--policy={recording / 'rebalance-policy.yaml'}"]),
        ("simulate", simulate),
        ("simulate --churn", [*simulate, "--churn", "--policies=kube-extender"]),
    ]
    for name, words in runs:
        yield from (f"{name} {path}" for path in key_paths(printed_json(words, recording)))


def printed_json(words, recording):
    app = console_scripts()["kube-extender"][0].app
    arguments = [*words, "--json", f"--snapshot={recording / 'snapshot.yaml'}"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.stdout, f"{' '.join(words)} printed nothing: {result.stderr}"
    return json.loads(result.stdout)


def key_paths(value, path=""):
    """{"a": [{"b": 1}]} has the paths .a and .a[].b."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def python_facts():
    yield f"extender.__version__ is a {type(extender.__version__).__name__}"
    yield f"entry point group {ENTRY_POINT_GROUP}"
    for name, (module, main) in console_scripts().items():
        if callable(getattr(module, main, None)):
            yield f"console script {name}"
    for name in plugins.__all__:
        yield f"extender.plugins.{name}"
        yield from (f"extender.plugins.{name}.{fact}" for fact in member_facts(getattr(plugins, name)))


def member_facts(public):
    """Positions count, since a plugin may pass arguments without their names."""
    if dataclasses.is_dataclass(public):
        for position, field in enumerate(dataclasses.fields(public), 1):
            yield f"{field.name} is field {position}"
            if field.default is not dataclasses.MISSING:
                yield f"{field.name} defaults to {field.default!r}"
    for name, method in inspect.getmembers(public, inspect.isfunction):
        if not name.startswith("_") or name == "__len__":
            # Without the types, whose text differs between releases of Python and of NumPy.
            parameters = inspect.signature(method).parameters.values()
            yield f"{name}({', '.join(str(each.replace(annotation=each.empty)) for each in parameters)})"


def policy_values(path):
    return read_policy(path).model_dump(mode="json", by_alias=True)


if __name__ == "__main__":
    print(json.dumps(describe(Path(sys.argv[1])), indent=2))
