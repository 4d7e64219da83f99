"""The commands in the README run as they are written, and the pages show what the tools print."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.harness.in_process.cli import invoke
from tests.harness.pages import blocks_of, checkout_in
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK, Process, free_port, run


@pytest.mark.parametrize("page", ["README.md", "docs/what-ifs.md"])
def test_a_page_shows_what_the_tools_print(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    shown = [block.removeprefix("$ kube-extender ").partition("\n") for block in blocks_of(page, "console")]
    assert shown
    for command, _, output in shown:
        assert invoke(*command.split()).stdout == output


def test_the_commands_of_the_readme_run(tmp_path):
    """All but `make test`, which runs this. Only the ports are changed, to free ones."""
    making, serving, *calling = blocks_of("README.md", "sh")
    (tmp_path / ".venv").symlink_to(Path(sys.prefix))
    place, port = checkout_in(tmp_path, "extender", "tests"), free_port()
    assert [line.split("#")[0].strip() for line in making.splitlines()] == ["make demo", "make test"]
    # With -o, make takes this environment as it is, whichever command made it.
    assert "bind" in run("make", "demo", f"VENV={sys.prefix}", "-o", f"{sys.prefix}/.runtime", cwd=ROOT)

    ports = {"KUBE_EXTENDER_PORT": str(port), "KUBE_EXTENDER_OPS_PORT": "0"}
    script = f"cd {place}\n" + serving.replace(
        ".venv/bin/kube-extender serve", "exec .venv/bin/kube-extender serve"
    )
    server = Process(["bash", "-ec", script], tmp_path / "serve.log", ports).start()
    try:
        server.wait_until(lambda: '"serving"' in server.log.read_text(), "the server")
        calls = "\n".join(calling).replace(f"{LOOPBACK}:8443", f"{LOOPBACK}:{port}")
        printed = run("bash", "-ec", re.sub(r"(?m)^call (\S+ \S+).*", r"call \1; echo", calls), cwd=place)
    finally:
        server.kill()

    names = re.findall(r"(?m)^call \S+ (\S+)", calls)
    replies = [json.loads((ROOT / f"tests/fixtures/{name}.reply.json").read_text()) for name in names]
    assert list(map(json.loads, printed.splitlines())) == replies
    assert replies[0] == json.loads(blocks_of("README.md", "json")[0])


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
