"""The web view follows the real API server, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.harness import builders as build
from tests.harness import dra_builders as dra
from tests.harness.browser import running_ui
from tests.harness.fault_proxy import FaultProxy
from tests.harness.team_builders import team, teams

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def proxy(control_plane, api):
    with FaultProxy(control_plane) as running:
        yield running


@pytest.fixture
def url(control_plane, proxy, saved):
    policy = saved({"kind": "Policy", **teams(team("default", 4, 16, models=()))})
    flags = "--kubeconfig", proxy.kubeconfig, "--config", policy
    with running_ui(control_plane.new_path("ui", ".log"), *flags) as process:
        yield process.url


def test_each_view_follows_the_cluster_with_no_reload(api, url, page):
    def visit(path):
        page.goto(url + path)
        expect(page.locator("main")).not_to_have_attribute("data-page", "reading")
        page.evaluate("window.isTheSamePage = true")
        return page.locator("main")

    main = visit("/")
    expect(main).to_contain_text("No node has a GPU")
    api.create(build.gpu_node("a"))
    page.locator(".tile").focus()
    decision = json.dumps({"version": 1, "node": "a", "how": "best", "runnerUp": MARKUP, "reasons": [MARKUP]})
    api.create(build.pod("first", gpus=3, node="a", **build.annotations(decision=decision)))
    expect(page.locator("#free")).to_have_text("5")
    expect(page.locator(".tile")).to_be_focused()
    assert page.evaluate("window.isTheSamePage")

    main = visit("/nodes/a")
    api.create(build.pod("second", gpus=2, node="a"))
    expect(main).to_contain_text("5 used, 3 free")

    main = visit("/waiting")
    api.create(build.pod("picky", gpus=1, **build.annotations(gpu_models=MARKUP)))
    expect(main).to_contain_text(MARKUP)

    main = visit("/teams")
    api.delete("Pod", "second")
    expect(main.locator("tbody .n")).to_have_text(["3", "4", "0", "16", "1"])
    assert page.evaluate("window.isTheSamePage")

    main = visit("/pods/default/first")
    expect(page.locator("#decision")).to_contain_text(MARKUP)
    api.delete("Pod", "first")
    expect(main).to_contain_text("There is no pod default/first")

    visit("/what-if")
    page.get_by_label("Manifest").fill(json.dumps(build.pod(MARKUP, restartPolicy="Sometimes")))
    page.get_by_role("button").click()
    expect(page.locator("#answer")).to_contain_text("the API server would refuse it")
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    assert set(api.placements()) == {"picky"}


def test_it_shows_devices_and_says_when_it_has_lost_the_cluster(needs_dra, api, proxy, url, page):
    page.goto(url)
    for each in (build.node("a"), dra.device_class(), dra.nvidia_slice("a", cards=4)):
        api.create(each)
    expect(page.locator("#free")).to_have_text("4")

    proxy.faults.silent = True
    expect(page.locator("#trouble")).to_contain_text("The API server has gone quiet")
    expect(page.locator("#link")).to_have_text("Out of date")
    proxy.heal()
    expect(page.locator("#trouble")).to_be_hidden()


def test_with_few_rights_each_page_says_what_it_cannot_see(needs_dra, control_plane, api, page):
    rule = {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]}
    template = dra.claim_template("eight", dra.request(count=8))
    for each in (*build.account("viewer", rule), build.node("a"), template):
        api.create(each)
    api.create(dra.claiming(build.pod("claims"), template="eight"))
    flags = "--kubeconfig", control_plane.write_kubeconfig(token=api.token_for("viewer"))

    with running_ui(control_plane.new_path("ui", ".log"), *flags) as process:
        page.goto(f"{process.url}/waiting")
        expect(page.locator(".line")).to_contain_text("by the rules that were evaluated")
        expect(page.locator("#blind-spots li")).to_contain_text(
            ["the default policy is used", "resourceslices"]
        )
        assert page.goto(f"{process.url}/pods/default/claims").status == 403
    assert len(process.log.read_text().splitlines()) == 2  # the warning, and the address
