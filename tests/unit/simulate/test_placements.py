"""`--placements`, checked by books that share nothing with the simulator's."""

import random
from collections import Counter

import pytest

from extender.simulate.study import PLACERS
from tests.unit.simulate.support import placements, write_trace

# A10 is a substring of A100, and T4 of nothing.
NODES = [
    (f"{model}-{number}".lower(), cpu, memory, cards, model)
    for cpu, memory, cards, model in (
        (40000, 90000, 8, "A100"),
        (9000, 60000, 4, "A10"),
        (16000, 9000, 2, "T4"),
    )
    for number in range(3)
] + [("plain", 4000, 8000, 0, "")]


def random_pods(shares):
    dice = random.Random(1)
    sizes = [(0, 0), (1, 1000), (1, 1000), (2, 1000), (4, 1000)] + [(1, 150), (1, 330), (1, 600)] * 2 * shares
    for number in range(90):
        cards, per_card = dice.choice(sizes)
        models = dice.choice(["", "", "A10", "T4", "T4|A100"]) if cards else ""
        yield f"p{number}", dice.choice([500, 2000, 6000]), dice.choice([1000, 7000]), cards, per_card, models


@pytest.mark.parametrize("shares", [True, False], ids=["shares", "whole cards"])
@pytest.mark.parametrize("policy", PLACERS)
def test_nothing_is_overfilled_and_no_pod_that_fits_is_refused(tmp_path, policy, shares):
    pods = list(random_pods(shares))
    rows, figures = placements(
        tmp_path, *write_trace(tmp_path, NODES, pods), "--as-given", "--policies", policy
    )

    assert [row["name"] for row in rows] == [pod[0] for pod in pods]
    used, allocated = Counter(), 0
    for row, (_, cpu, memory, cards, per_card, models) in zip(rows, pods, strict=True):
        open_cards = {
            name: {str(card) for card in range(count) if used[name, str(card)] + per_card <= 1000}
            for name, all_cpu, all_memory, count, model in NODES
            if used[name, "cpu"] + cpu <= all_cpu and used[name, "memory"] + memory <= all_memory
            if not models or model in models.split("|")
        }
        if not row["node"]:
            assert not [name for name, free in open_cards.items() if len(free) >= cards], row
            continue
        taken = set(row["cards"].split("|")) - {""}
        assert len(taken) == cards, row
        assert taken <= open_cards[row["node"]], row
        for part, amount in (("cpu", cpu), ("memory", memory), *((card, per_card) for card in taken)):
            used[row["node"], part] += amount
        allocated += cards * per_card
    assert 20 < sum(bool(row["node"]) for row in rows) < len(rows)
    assert figures["allocated_at_end"] == pytest.approx(allocated / 420, abs=0.01)


def test_a_resampled_run_lists_its_own_arrivals_and_repeats_with_its_seed(tmp_path):
    pods = list(random_pods(shares=True))[:12]
    flags = (*write_trace(tmp_path, NODES, pods), "--seeds", 1, "--policies", "kube-extender")
    rows, figures = placements(tmp_path, *flags)

    asks = {pod[0]: pod[3] * pod[4] for pod in pods}
    asked = [asks[row["name"]] for row in rows]
    assert sum(asked[:-1]) < 1.3 * 42_000 <= sum(asked)
    allocated = sum(asks[row["name"]] for row in rows if row["node"])
    assert figures["allocated_at_130"] == pytest.approx(allocated / 420, abs=0.01)
    assert placements(tmp_path, *flags)[0] == rows
    assert placements(tmp_path, *flags, "--first-seed", 1)[0] != rows


def test_kube_extender_places_a_pod_the_same_whatever_comes_after_it(tmp_path):
    def first_rows(later):
        trace = write_trace(tmp_path, NODES, [*list(random_pods(shares=True))[:30], *later])
        return placements(tmp_path, *trace, "--as-given", "--policies", "kube-extender")[0][:30]

    assert first_rows([]) == first_rows([("late", 8000, 1000, 4, 1000, "A10")] * 200)


@pytest.mark.parametrize(("policy", "nodes_used"), [("stock", 4), ("most-allocated", 1), ("best-fit", 1)])
def test_stock_scoring_spreads_where_the_packing_baselines_pack(tmp_path, policy, nodes_used):
    nodes = [(f"n{number}", 16000, 16000, 4, "T4") for number in range(4)]
    trace = write_trace(tmp_path, nodes, [("p", 2000, 2000, 1, 1000, "")] * 4)

    rows, _ = placements(tmp_path, *trace, "--as-given", "--policies", policy)

    assert len({row["node"] for row in rows}) == nodes_used


@pytest.mark.parametrize(("policy", "cards"), [("best-fit", ["0", "0"]), ("fgd", ["0", "1"])])
def test_fgd_leaves_room_that_the_coming_pods_can_use(tmp_path, policy, cards):
    pods = [("small", 1, 1, 1, 300, "")] * 2 + [("large", 1, 1, 1, 700, "")] * 20
    trace = write_trace(tmp_path, [("n", 1000, 1000, 2, "T4")], pods)

    rows, _ = placements(tmp_path, *trace, "--as-given", "--policies", policy)

    assert [row["cards"] for row in rows[:2]] == cards
