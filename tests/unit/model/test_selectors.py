import pytest

from extender.model.errors import InvalidInput
from extender.model.selectors import label_selector, matches, node_term, selector_from_text, unknown_operator

LABELS = {"pool": "gpu", "zone": "a", "cards": "10", "empty": ""}


@pytest.mark.parametrize(
    ("key", "operator", "values", "expected"),
    [
        ("zone", "In", ["a", "b"], True),
        ("absent", "In", [""], False),
        ("zone", "NotIn", ["a"], False),
        ("absent", "NotIn", ["a"], True),
        ("empty", "Exists", [], True),
        ("empty", "DoesNotExist", [], False),
        ("cards", "Gt", ["9"], True),
        ("cards", "Gt", ["10"], False),
        ("cards", "Lt", ["11"], True),
        ("zone", "Lt", ["11"], False),
    ],
)
def test_operators(key, operator, values, expected):
    term = node_term({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    assert matches(term.labels, LABELS) is expected


def test_an_absent_selector_matches_nothing_and_an_empty_one_everything():
    assert not matches(label_selector(None), LABELS)
    assert matches(label_selector({}), LABELS)


def test_label_selectors_have_no_numeric_operators():
    selector = label_selector({"matchExpressions": [{"key": "cards", "operator": "Gt", "values": ["99"]}]})
    assert unknown_operator(selector) == "the selector operator 'Gt'"
    assert matches(selector, LABELS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("pool=gpu, zone in (a, b), !spot", True),
        ("pool == gpu,empty=", True),
        ("pool!=gpu", False),
        ("zone notin (a,b)", False),
        ("pool,spot", False),
    ],
)
def test_selectors_as_kubectl_takes_them(text, expected):
    assert matches(selector_from_text(text), LABELS) is expected


@pytest.mark.parametrize("text", ["pool: gpu", "=gpu", "zone in (a", "!pool=gpu"])
def test_a_mistyped_selector_shows_the_form(text):
    with pytest.raises(InvalidInput, match="such as pool=gpu"):
        selector_from_text(text)
