"""The package installed as a user installs it, away from the checkout."""

import shutil
import sys

import httpx
import pytest

from extender import __version__
from tests.e2e.delivery.support import program
from tests.harness.browser import running_ui
from tests.harness.extender import COMMAND
from tests.harness.paths import ROOT
from tests.harness.process import Process, run


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold, so that a file which git ignores is missed."""
    git, directory = program("git"), tmp_path_factory.mktemp("repository")
    run(git, "init", "--quiet", directory)
    scope = (f"--git-dir={directory / '.git'}", f"--work-tree={ROOT}")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run(git, *scope, "add", "--all", cwd=ROOT)
    run(git, *scope, *identity, "commit", "--quiet", "--no-verify", "--message=test", cwd=ROOT)
    run(git, "checkout", "--quiet", "--", ".", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def offline(wheelhouse):
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheelhouse)}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """The tests share it, so only the first pays for installing and compiling the dependencies."""
    directory = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    yield directory
    shutil.rmtree(directory)


def demo_after_installing(source, venv, offline):
    command = venv / "bin" / "kube-extender"
    replacing = ("--force-reinstall", "--no-deps") if command.exists() else ()
    pip = (sys.executable, "-m", "pip", f"--python={venv}", "--quiet")
    run(*pip, "install", "--no-compile", *replacing, source, env=offline, cwd=venv)
    return run(command, "demo", env={"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}, cwd=venv).lower()


def shows_every_verb(printed):
    return all(verb in printed for verb in ("filter", "prioritize", "bind", "preempt"))


def test_the_demo_and_the_web_view_run_from_a_wheel(repository, venv, offline, tmp_path):
    flags = ("--quiet", "--no-deps", f"--wheel-dir={tmp_path}")
    run(sys.executable, "-m", "pip", "wheel", *flags, repository, env=offline)
    (wheel,) = tmp_path.glob("*.whl")

    assert shows_every_verb(demo_after_installing(wheel, venv, offline))

    def installed(command, log):
        return Process([venv / "bin/kube-extender", *command[len(COMMAND) :]], log, {"PYTHONPATH": ""})

    with running_ui(tmp_path / "ui.log", "--sample", launcher=installed) as ui:
        for path in ("/", "/static/live.js"):
            assert httpx.get(ui.url + path, trust_env=False).is_success


def test_pip_install_in_a_checkout_gives_the_kubectl_plugin_and_its_completion(
    repository, venv, offline, tools
):
    assert shows_every_verb(demo_after_installing(repository, venv, offline))
    kubectl, found = tools.path("kubectl"), {"PATH": str(venv / "bin"), "HOME": str(venv)}

    assert run(kubectl, "extender", "version", env=found).strip() == __version__
    assert run(kubectl, "__complete", "extender", "sna", env=found).split() == ["snapshot", ":0"]


@pytest.mark.long
def test_the_demo_runs_from_a_git_url(repository, venv, offline):
    assert shows_every_verb(demo_after_installing(f"git+{repository.as_uri()}", venv, offline))
