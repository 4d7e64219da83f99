"""Each view of a snapshot, in a real browser."""

import json

from playwright.sync_api import expect

from tests.harness import builders as build
from tests.harness.share_builders import shared_node, tenant
from tests.harness.team_builders import team, teams

PATHS = "/", "/nodes/a100-1", "/waiting", "/teams", "/pods/research/ablation-1", "/what-if"
MARKUP = "<img src=x onerror=alert(1)>'\"&amp;{{7*7}}"


def try_manifest(page, url, *objects):
    page.goto(f"{url}/what-if")
    page.get_by_label("Manifest").fill("\n".join(map(json.dumps, objects)))
    page.get_by_role("button").click()
    return page.locator("#answer")


def test_from_the_fleet_to_a_node_and_to_why_a_pod_is_there(sample, page):
    page.goto(sample)
    expect(page.locator("#stranded")).to_have_text("4")
    expect(page.locator(".tile")).to_have_count(32)

    page.get_by_label("With a card that is").select_option("stranded")
    expect(page.locator(".tile")).to_have_count(1)
    assert page.url == f"{sample}/?state=stranded"
    page.locator(".tile").click()
    expect(page.get_by_role("img", name="4 used, 4 stranded")).to_be_visible()
    expect(page.locator(".facts")).to_contain_text("Insufficient cpu")

    page.get_by_role("link", name="speech/align-0").click()
    expect(page.locator("#decision")).to_contain_text("scored best")


def test_a_waiting_gang_shows_its_nearest_miss_and_the_room_that_is_held(sample, page):
    page.goto(f"{sample}/waiting")
    jobs = page.locator(".line > li")
    expect(jobs.locator("h2")).to_have_text(["research/long-context", "speech/distil", "research/try-b200-0"])
    for text in ("Waited 38 min", "Nearest miss", "needs 3 pods at once; 2 fit", "short by 3", "Fix"):
        expect(jobs.first).to_contain_text(text)
    expect(jobs.nth(1)).to_contain_text("would pass its cap of 48")

    jobs.first.get_by_role("link", name="h100-15").click()
    expect(page.get_by_role("region", name="Promised room")).to_contain_text("research/long-context")


def test_teams_lead_to_their_nodes(sample, page):
    page.goto(f"{sample}/teams")
    expect(page.locator("tbody tr").first.locator(".n")).to_have_text(["73", "64", "9", "112", "24"])

    page.get_by_role("link", name="serving").first.click()
    expect(page.locator(".tile")).to_have_count(5)


def test_a_namespaces_own_gpus_are_told_from_its_neighbours(ui, page):
    ours = (
        build.pod(name, gpus=gpus, node=on, namespace="ml")
        for name, gpus, on in [("a", 1, "a"), ("b", 4, None)]
    )
    url = ui(build.gpu_node("a"), *ours, build.pod("c", gpus=6, node="a"), build.pod("d", gpus=8)).url

    page.goto(f"{url}/?namespace=ml")

    expect(page.locator("#theirs b, #used, #wanted")).to_have_text(["1", "7", "4"])


def test_a_failed_pod_keeps_its_decision_and_a_share_names_its_card(ui, page):
    decision = build.annotations(decision=json.dumps({"version": 1, "node": "a", "how": "only"}))
    failed = build.pod("failed", gpus=1, node="a", **decision) | {"status": {"phase": "Failed"}}
    url = ui(shared_node("a"), failed, tenant("small", "a-0", 4000)).url

    page.goto(f"{url}/pods/default/failed")
    expect(page.locator(".tags")).to_contain_text("Failed")
    expect(page.locator("#decision")).to_contain_text("a was the only node")
    for path in ("/nodes/a", "/pods/default/small"):
        page.goto(url + path)
        expect(page.locator("main")).to_contain_text("4,000 MiB of a-0")


def test_a_what_if_answers_and_leaves_nothing_behind(ui, page):
    url = ui(build.gpu_node("a"), build.pod("low", gpus=8, node="a")).url
    urgent = build.pod("next", gpus=8, priorityClassName="urgent")

    expect(try_manifest(page, url, build.pod("next", gpus=1))).to_contain_text("short by 1")
    with_its_class = try_manifest(page, url, build.priority_class("urgent", 5), urgent, build.gpu_node("b"))
    expect(with_its_class).to_contain_text("would preempt default/low on a")
    expect(with_its_class).to_contain_text("skipped node/b")
    expect(try_manifest(page, url, urgent).get_by_role("alert")).to_contain_text("PriorityClass 'urgent'")
    assert json.loads(page.get_by_label("Manifest").input_value()) == urgent


def test_by_keyboard_alone(sample, page):
    page.goto(sample)
    page.keyboard.press("/")
    page.keyboard.type("ablation-2")
    expect(page.locator(".tile")).to_have_count(1)
    for _ in range(12):
        if not page.locator(".tile:focus").count():
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="research/ablation-2")).to_be_visible()


def test_every_view_fits_a_narrow_window_and_has_a_dark_form(sample, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in PATHS:
        page.goto(sample + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_empty_and_error_states_and_a_command_that_has_ended(ui, page):
    process = ui(build.node("a"))
    states = {
        "/waiting": "Nothing waits",
        "/teams": "The policy has no teams",
        "/nodes/b": "There is no node b",
        "/pods/default/p": "There is no pod default/p",
        "/nothing": "There is no such page",
        "/": "No node has a GPU",
    }
    for path, text in states.items():
        page.goto(process.url + path)
        expect(page.locator(".empty")).to_contain_text(text)

    assert process.stop() == 0
    expect(page.locator("#trouble")).to_contain_text("is not answering")


def test_markup_in_every_text_stays_text(ui, page):
    """A snapshot can hold names that an API server would refuse."""
    node = build.gpu_node(MARKUP, zone=MARKUP, labels={"nvidia.com/gpu.product": MARKUP})
    node["spec"] = {"taints": [{"key": MARKUP, "value": MARKUP, "effect": "PreferNoSchedule"}]}
    decision = {"version": 1, "node": MARKUP, "how": "best", "runnerUp": MARKUP, "reasons": [MARKUP]}
    options = {"namespace": MARKUP, "gpus": 8, "schedulerName": MARKUP}
    running = build.pod(MARKUP, node=MARKUP, **options, **build.annotations(decision=json.dumps(decision)))
    gated = build.pod(f"{MARKUP}\u202e", schedulingGates=[{"name": MARKUP}], **options)
    picky = build.pod("picky", nodeSelector={MARKUP: MARKUP}, **options)
    pods = [build.owned(each, MARKUP, "Job") for each in (running, gated, picky)]
    url = ui(
        node, *pods, policy=teams(team("ml", 1, models=()) | {"name": MARKUP, "namespaceSelector": {}})
    ).url
    seen, queue = set(), ["/"]

    def is_text():
        text = page.locator("main").inner_text()
        return MARKUP in text and "\u202e" not in text and not page.locator("main img").count()

    while queue and len(seen) < 40:
        seen.add(path := queue.pop())
        assert page.goto(url + path).ok, path
        assert path == "/what-if" or is_text(), path
        links = page.locator("a[href^='/']").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        queue = sorted({*queue, *links} - seen)
    assert sum(path.startswith("/pods/") for path in seen) == 3
    expect(try_manifest(page, url, picky | {"note": "</textarea>" + MARKUP})).to_contain_text(MARKUP)
    assert is_text()
