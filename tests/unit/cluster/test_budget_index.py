import random

from extender.cluster.budgets import Budgets
from extender.model.budgets import read_budget
from extender.model.pod.record import read_pod
from extender.model.selectors import matches
from tests.harness.builders import pod

KEYS, VALUES, NAMESPACES = "ab", "xyz", ("red", "blue")


def random_selector(dice):
    expressions = [
        {
            "key": dice.choice(KEYS),
            "operator": dice.choice(("In", "NotIn", "Exists")),
            "values": dice.sample(VALUES, 2),
        }
        for _ in range(dice.randrange(3))
    ]
    return dice.choice((None, {"matchExpressions": expressions}, {"matchExpressions": expressions}))


def test_the_index_finds_each_budget_that_selects_a_pod_once():
    dice, budgets, found = random.Random(0), Budgets(), 0
    for _ in range(500):
        metadata = {"namespace": dice.choice(NAMESPACES), "name": dice.choice("pqrs")}
        if dice.random() < 0.3:
            budgets.drop(**metadata)
        else:
            budgets.put(read_budget({"metadata": metadata, "spec": {"selector": random_selector(dice)}}))
        labels = {key: dice.choice(VALUES) for key in KEYS if dice.random() < 0.8}
        asked = read_pod(pod("p", namespace=dice.choice(NAMESPACES), labels=labels))
        expected = [
            each.name
            for each in budgets
            if each.namespace == asked.namespace and matches(each.selector, asked.labels)
        ]
        assert sorted(each.name for each in budgets.charged_for(asked)) == sorted(expected)
        found += len(expected)
    assert found > 300
