"""A pod's cost does not grow with the cluster's pods, and does not fall on other pods. Counted in steps."""

import itertools
import random

import numpy as np
import pytest

from extender.cluster.indexes.labels import LabelTable
from extender.model.selectors import Requirement, matches
from extender.placement import rules
from extender.placement.devices import card_fit
from tests.harness.builders import gpu_node, pod
from tests.harness.in_process.engine import InProcessEngine
from tests.harness.share_builders import share, shared_node, tenant
from tests.integration.extremes import objects
from tests.integration.extremes.steps import lines_run

COSTLY = [
    (objects.spread_rules, 16),
    (objects.preferred_anti_affinity, 50),
    (objects.node_affinity_keys, 300),
    (objects.resources, 2000),
]
_serial = itertools.count()


def engine_with(nodes, pods):
    """No two pods have the same labels."""
    placer = InProcessEngine(*(gpu_node(f"n{n}", zone="abc"[n % 3], cpu=10_000) for n in range(nodes)))
    placer.add(
        *(pod(f"p{n}", node=f"n{n % nodes}", labels={"app": f"a{n % 9}", "id": str(n)}) for n in range(pods))
    )
    return placer


def ask(placer, raw):
    pod_info, slots = placer.read(raw), placer.cluster.nodes.all_slots()
    placer.engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES)
    placer.engine.score(pod_info, slots)


def come_and_go(placer):
    """A plain pod with a resource of its own, from its first request until it ends."""
    plain = pod(name := f"plain-{next(_serial)}", gpus=1, labels={"app": "plain"})
    ask(placer, plain)
    placer.start(plain, "n1")
    placer.cluster.remove_pod(name)


def by_name(each):
    return getattr(each, "__name__", each)


@pytest.mark.parametrize(("grow", "size"), COSTLY[:3], ids=by_name)
def test_the_first_request_for_a_costly_pod_walks_neither_the_pods_nor_the_nodes(grow, size):
    def steps(placer):
        ask(placer, pod("plain", gpus=1))
        return lines_run(lambda: ask(placer, objects.grown("Pod", grow, size)))

    steps(engine_with(3, 3))
    assert steps(engine_with(300, 3000)) < 1.1 * steps(engine_with(30, 300))


def test_gpu_names_that_a_pod_invents_are_refused_without_reading_every_node():
    def steps(placer):
        ask(placer, pod("plain", gpus=1))
        pod_info = placer.read(objects.grown("Pod", objects.gpu_resources, 7))
        slots = placer.cluster.nodes.all_slots()
        return lines_run(lambda: placer.engine.filter(pod_info, slots, rules.WITHOUT_VOLUMES))

    steps(engine_with(3, 3))
    assert steps(engine_with(300, 3)) < 1.1 * steps(engine_with(30, 3))


@pytest.mark.parametrize(("grow", "size"), COSTLY, ids=by_name)
def test_a_costly_pod_that_was_asked_about_and_runs_adds_little_to_a_plain_one(grow, size):
    placer = engine_with(100, 100)
    come_and_go(placer)
    alone = lines_run(lambda: come_and_go(placer))

    ask(placer, objects.grown("Pod", grow, size))
    placer.add(objects.grown("Pod", grow, size, node="n0", namespace="other"))
    come_and_go(placer)

    # Each term that selects the plain pod has to be looked at, which takes a few dozen steps.
    about_it = size * 100 if grow is objects.preferred_anti_affinity else 0
    assert lines_run(lambda: come_and_go(placer)) < 1.1 * alone + about_it


def test_resource_names_that_a_running_pod_invents_get_no_column():
    placer = engine_with(100, 0)
    placer.add(objects.grown("Pod", objects.resources, 2000, node="n0"))
    come_and_go(placer)

    assert len(placer.cluster.assumed._requested._columns) < 10
    assert placer.cluster.assumed.requested("example.com/r7").sum() == 1


def test_the_search_for_cards_is_bounded_over_all_nodes_and_goes_on_at_the_next_request():
    """Nine containers of 7000 MiB need five cards. Each node has four, in a state of its own."""
    names = [f"n{n}" for n in range(12)]
    placer = InProcessEngine(*(shared_node(name, 4) for name in names), shared_node("roomy", 5))
    placer.add(*(tenant(f"t{n}", f"{name}-0", 1 + n) for n, name in enumerate(names)))
    pod_info = placer.read(pod("odd", containers=[share(f"c{n}", mib=7000) for n in range(9)]))

    def untried():
        verdict = placer.engine.filter(pod_info, placer.cluster.nodes.all_slots())
        assert np.count_nonzero(verdict.passing) == 1
        return sum(
            refused.sum() for refusal, refused in verdict.refusals if "not been tried" in refusal.reason
        )

    a_request = card_fit.MAX_TRIES_IN_ALL // card_fit.MAX_TRIES
    assert [untried() for _ in range(3)] == [12 - a_request, 12 - 2 * a_request, 0]


def test_label_columns_select_what_the_selector_does():
    dice, table, rows, size = random.Random(0), LabelTable(0, max_columns=2), {}, 0
    keys, values = "abcd", [str(n) for n in range(200)]
    for _ in range(3000):
        if (row := dice.randrange(40)) >= size:
            table.grow(size := row + 1)
        table.remove(row, rows.pop(row, {}))
        if dice.random() < 0.8:
            rows[row] = {
                key: dice.choice(values[: dice.choice((2, 200))]) for key in keys if dice.random() < 0.6
            }
            table.add(row, rows[row])
        operators = dice.choices(("In", "NotIn", "Exists", "DoesNotExist", "Gt"), k=dice.randrange(3))
        selector = tuple(
            Requirement(
                dice.choice("aaaaabcdz"), each, frozenset(dice.sample(values[:3], 1 if each == "Gt" else 2))
            )
            for each in operators
        )
        selected = table.selected(selector, np.isin(np.arange(size), list(rows)))
        assert selected.tolist() == sorted(row for row, labels in rows.items() if matches(selector, labels))
