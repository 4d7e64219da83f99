"""What the web view refuses, and its limits. No browser is needed."""

import json

import httpx
import pytest

from tests.harness import builders as build


def call(url, form=None, **headers):
    return httpx.request(
        "POST" if form else "GET", url, data=form, headers=headers, trust_env=False, timeout=60
    )


@pytest.mark.parametrize("path", ["/", "/state", "/static/live.js", "/nothing"])
def test_only_its_own_host_and_origin_are_answered(sample, path):
    port = sample.rpartition(":")[2]
    strangers = {"Host": f"rebound.example:{port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}

    assert [call(sample + path, **each).status_code for each in strangers] == [403] * 3
    own = call(sample + path, Host=f"localhost:{port}", Origin=f"http://localhost:{port}")
    assert own.status_code != 403
    assert own.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    ("manifest", "error"),
    [
        ("a: [", "line"),
        ("just words", "expected Kubernetes objects"),
        (json.dumps(build.deployment("many", 2001)), "2,000 pods"),
        ("#" + "x" * 2**20, "larger than 1 MiB"),
    ],
    ids=range(4),
)
def test_a_manifest_that_cannot_be_tried_gets_the_cause(sample, manifest, error):
    reply = call(f"{sample}/what-if", {"manifest": manifest})

    assert reply.status_code == 422
    assert error in reply.text


def test_a_large_fleet_comes_in_pages(ui):
    url = ui(*build.gpu_nodes(f"gpu-{n}" for n in range(241))).url

    tiles = [call(f"{url}/?page={page}").text.count('class="panel tile"') for page in ("", 2, 9, "x")]

    assert tiles == [240, 1, 1, 240]
