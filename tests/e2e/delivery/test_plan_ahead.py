"""When the chart plans ahead, and the right that goes with it."""

import pytest

from tests.e2e.delivery.support import NO_KEYS, container_of, rights

OWN_SCHEDULER = {"scheduler": {"enabled": False}, "behindSchedulers": ["default-scheduler"]}
SECOND_EXTENDER = {"extenders": [{"urlPrefix": "https://a"}, {"urlPrefix": "https://b"}]}
CASES = {
    "defaults": ({}, 300),
    "any size": ({"planAhead": {"minNodes": 0}}, 0),
    "off": ({"planAhead": {"enabled": False}}, None),
    "values kept from a release without it": ({"planAhead": None}, None),
    "a scheduler of one's own": (OWN_SCHEDULER, None),
    "the same, when asked for": (OWN_SCHEDULER | {"planAhead": {"enabled": True}}, 300),
    "a further scheduler": ({"behindSchedulers": ["other"]}, None),
    "stock scores are meant to count": ({"scheduler": {"weight": 10}}, None),
    "kube-scheduler 1.32": ({"scheduler": {"image": {"tag": "v1.32.4"}}}, None),
    "other extenders": ({"scheduler": {"extraConfig": SECOND_EXTENDER}}, None),
}


@pytest.mark.parametrize(("values", "min_nodes"), CASES.values(), ids=CASES)
def test_it_is_on_where_it_overrules_no_setting(helm, values, min_nodes):
    objects = helm.render(NO_KEYS | values)

    arguments = container_of(objects["Deployment", "kube-extender"])["args"]
    expected = [] if min_nodes is None else ["--plan-ahead", f"--plan-ahead-min-nodes={min_nodes}"]
    assert [each for each in arguments if each.startswith("--plan-ahead")] == expected
    assert (("patch", "pods/status") in rights(objects)) == bool(expected)
