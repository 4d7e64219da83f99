import orjson

from benchmarks.objects import fat_pod
from extender.kube.decoding import decode_pod_page
from extender.model.parsing import object_schema
from extender.model.parsing.conforming import conform
from tests.harness.builders import pod


def page_of(*items):
    return orjson.dumps({"metadata": {"resourceVersion": "7", "continue": "next"}, "items": items})


def test_a_page_keeps_every_field_that_we_read_and_no_other():
    sent = [fat_pod(number, node="a", gpus=number) for number in range(2)]
    page = decode_pod_page(page_of(*sent))

    assert page["metadata"] == {"resourceVersion": "7", "continue": "next"}
    assert page["items"] == [conform(each, object_schema.POD, "Pod") for each in sent]


def test_one_odd_pod_does_not_hide_the_others():
    page = decode_pod_page(page_of(pod("odd", affinity="none"), pod("fine")))
    assert [each["metadata"]["name"] for each in page["items"]] == ["odd", "fine"]
