"""The protocol's edges: spellings, nulls, odd objects and bad requests."""

import json
import re

import pytest
from fastapi.openapi.models import OpenAPI

from tests.harness.builders import gpu_node, node, pod
from tests.harness.in_process.extender import InProcessExtender
from tests.unit.saving import SAVED

POD, NODE = pod("p", gpus=1), gpu_node("n")
MIB = 2**20


@pytest.fixture
def extender():
    return InProcessExtender(NODE, node("cpu"), POD)


def respelled(value, spell, is_field=True):
    """Go matches field names in any case, but not the keys of maps."""
    if isinstance(value, list):
        return [respelled(item, spell) for item in value]
    if not isinstance(value, dict) or not is_field:
        return value
    maps = ("labels", "requests", "limits", "allocatable", "capacity")
    return {spell(key): respelled(item, spell, key not in maps) for key, item in value.items()}


def test_a_cpu_pod_is_answered_in_the_callers_form(extender):
    nodes = {"metadata": {}, "items": [node("cpu") | {"future": {"field": [1, None]}}]}
    rest = {"FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": ""}

    by_name = extender.call("filter", {"Pod": pod("p"), "NodeNames": ["cpu"]})
    assert by_name == {"Nodes": None, "NodeNames": ["cpu"], **rest}
    assert extender.call("filter", {"Pod": pod("p"), "Nodes": nodes}) == {
        "Nodes": nodes,
        "NodeNames": None,
        **rest,
    }
    assert extender.post("filter", {"Pod": pod("p")}) == (
        400,
        {"Error": "the request has neither Nodes nor NodeNames"},
    )


@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_keys_are_accepted_in_any_case(given, spell):
    extender = given(NODE, node("cpu"), POD)
    binding = {"PodName": "p", "PodNamespace": "default", "PodUID": "p", "Node": "n"}
    preemption = {"Pod": POD, spell("NodeNameToMetaVictims"): {"n": {spell("Pods"): [{"uid": "x"}]}}}

    assert list(
        extender.call("filter", respelled(extender.offer(POD), spell))["FailedAndUnresolvableNodes"]
    ) == ["cpu"]
    assert list(extender.call("preempt", preemption)["NodeNameToMetaVictims"]) == ["n"]
    assert extender.call("bind", respelled(binding, spell)) == {"Error": ""}


def test_gos_nulls_are_accepted(extender):
    sparse = {"metadata": {"labels": None}, "spec": {"containers": None, "affinity": None}, "status": None}

    assert extender.call("filter", {"Pod": sparse, "Nodes": None, "NodeNames": ["n"]})["NodeNames"] == ["n"]
    assert extender.call("filter", {"Pod": sparse, "Nodes": {"items": None}})["Nodes"] == {"items": []}
    assert extender.call("prioritize", {"Pod": sparse, "NodeNames": []}) == []
    reply = extender.call("preempt", {"Pod": sparse, "NodeNameToVictims": {"n": None, "cpu": {"Pods": None}}})
    assert reply == {"NodeNameToMetaVictims": {}}


@pytest.mark.parametrize("how", SAVED)
def test_a_body_is_read_however_it_was_saved(extender, how):
    body = SAVED[how](json.dumps(extender.offer(POD), indent=2))
    assert extender.call("filter", body)["NodeNames"] == ["n"]


@pytest.mark.parametrize(
    "odd",
    [
        None,
        "text",
        {},
        {"metadata": {"name": "odd"}},
        {"metadata": {"name": "odd", "labels": ["a"]}},
        {"metadata": {"name": "odd"}, "spec": {"taints": 3}},
        gpu_node("odd", gpus="many"),
    ],
)
def test_an_odd_node_does_not_fail_the_others(extender, odd):
    request = {"Pod": POD, "Nodes": {"items": [odd, NODE]}}

    assert extender.call("filter", request)["Nodes"]["items"] == [NODE]
    assert {"Host": "n", "Score": 10} in extender.call("prioritize", request)


def test_an_odd_victim_costs_only_its_own_node(extender):
    victims = {"cpu": {"Pods": [pod("odd", cpu="lots")]}, "n": {"Pods": [pod("fine")]}}
    reply = extender.call("preempt", {"Pod": pod("p"), "NodeNameToVictims": victims})
    assert list(reply["NodeNameToMetaVictims"]) == ["n"]


@pytest.mark.parametrize(
    ("verb", "body", "cause"),
    [
        ("filter", b"", "not JSON"),
        ("filter", b'{"Pod": ', "not JSON"),
        ("filter", b"\xff\xfe\x00", "not valid utf-16"),
        pytest.param("filter", b"[" * 100_000, "not JSON", id="deep"),
        ("filter", [], "must be a map"),
        ("filter", {"NodeNames": ["n"]}, "Pod: is required"),
        ("prioritize", {"Pod": None, "NodeNames": ["n"]}, "Pod: is required"),
        ("prioritize", {"Pod": POD}, "neither Nodes nor NodeNames"),
        ("filter", {"Pod": POD, "NodeNames": "n"}, "NodeNames"),
        ("filter", {"Pod": POD, "Nodes": NODE}, "Nodes: must be a list of the form"),
        ("filter", {"Pod": {"spec": {"containers": [1]}}, "NodeNames": []}, "Pod.spec.containers[0]"),
        ("filter", {"Pod": pod("p", cpu="lots"), "NodeNames": []}, "'lots' is not a quantity"),
        ("bind", {"PodName": "p"}, "Node: is required"),
        ("preempt", {"Pod": POD}, "neither NodeNameToVictims"),
    ],
)
def test_a_bad_request_gets_a_400_naming_the_cause(extender, verb, body, cause):
    reply = extender.post(verb, body)
    assert reply.status == 400
    assert cause in reply.body["Error"]


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/filter", 405), ("POST", "/score", 404)])
def test_a_wrong_path_or_method_lists_the_verbs(extender, method, path, status):
    reply = extender.send(method, path)
    assert reply.status == status
    assert "/prioritize" in reply.body["Error"]


@pytest.mark.parametrize(("headers", "read"), [([(b"content-length", b"%d" % (64 * MIB))], 0), ([], 9)])
def test_an_oversized_body_gets_413_without_being_read_to_its_end(extender, headers, read):
    chunks = iter([b" " * MIB] * 64)
    reply = extender.send("POST", "/filter", chunks, headers)

    assert (reply.status, 64 - len(list(chunks))) == (413, read)
    assert "--max-body-mib" in reply.body["Error"]


def test_the_openapi_document_is_valid_and_describes_every_verb(extender):
    document = extender.send("GET", "/openapi.json").body
    schemas = document["components"]["schemas"]

    OpenAPI.model_validate(document)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= set(schemas)
    assert set(document["paths"]) == {"/filter", "/prioritize", "/bind", "/preempt"}
    assert set(schemas["BindingArgs"]["properties"]) == {"PodName", "PodNamespace", "PodUID", "Node"}
    assert set(schemas["FilterResult"]["properties"]) == set(extender.call("filter", extender.offer(POD)))
