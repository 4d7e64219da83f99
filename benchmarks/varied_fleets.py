"""Made-up fleets, each with a mix of pods for it. The same seed gives the same one."""

import random
from collections import Counter
from typing import NamedTuple

from extender.simulate.churn import draw_visits
from extender.simulate.floor import Floor
from extender.simulate.workload import CARD, Machine, PodType, Request, Workload

GIB = 1024
CARD_GIB = {"T4": 16, "L4": 24, "V100": 32, "L40S": 48, "A100": 80, "H200": 141}
NODES = (30, 50, 80, 120)
CORES_PER_CARD = (6, 8, 12, 16, 24, 32)
GIB_PER_CORE = (4, 6, 8)
SHARES = (100, 125, 200, 250, 300, 330, 400, 500, 600, 700, 750, 800)
# The fraction of the pods that are of each kind. A mix takes one value from each row.
WITH_SHARES = (0, 0, 0.2, 0.4, 0.6, 0.8)
WITH_SEVERAL_CARDS = (0.04, 0.08, 0.15, 0.3)
WITH_NO_CARD = (0, 0.1, 0.2)
RESTRICTED = (0, 0.1, 0.25, 0.5)
# A pod's CPU per card, as a fraction of the fleet's. At the highest, CPU runs out on the poorer nodes.
APPETITES = (0.4, 0.6, 0.8)
PODS_LISTED = 2000  # enough that the list has the mix's proportions; each run draws its pods from it
# How many times as long as usual a pod runs: one with up to one card, and one with several.
DURATIONS = {"equal": (1, 1), "long training": (1, 3), "long serving": (3, 1)}


class Mix(NamedTuple):
    workload: Workload
    durations: str = "equal"

    def visits(self, load, seed):
        """Pods that run n times as long arrive n times as rarely, so the load stays the same."""
        dice, visits = random.Random(f"durations {seed}"), []
        for visit in draw_visits(self.workload, load, seed):
            stretch = DURATIONS[self.durations][visit.pod_type.cards > 1]
            if not visit.arrives or dice.random() < 1 / stretch:
                visits.append(visit._replace(lifetime=visit.lifetime * stretch))
        return visits


def generate(seed):
    dice = random.Random(f"fleet {seed}")
    machines = _machines(dice)
    pod_types, weights = _pod_types(dice, machines)
    drawn = dice.choices(pod_types, weights, k=PODS_LISTED)
    pods = [Request(f"pod-{number}", each) for number, each in enumerate(drawn)]
    return Mix(Workload(machines, pods), dice.choice(("equal", *DURATIONS)))


def _machines(dice):
    """The first type has 8 cards, so that every fleet can run the largest pods."""
    models = dice.sample(list(CARD_GIB), dice.randint(1, 4))
    sizes = [8, *dice.choices((1, 2, 4, 8), (1, 2, 3, 3), k=len(models) - 1 + dice.randint(0, 1))]
    parts = [dice.uniform(1, 3) for _ in sizes]
    nodes, machines = dice.choice(NODES), []
    is_labelled = dice.random() < 0.3  # with card memory, which lets the score prefer small cards
    for position, (cards, part) in enumerate(zip(sizes, parts, strict=True)):
        model, cores = models[position % len(models)], cards * dice.choice(CORES_PER_CARD)
        memory, card_memory = cores * dice.choice(GIB_PER_CORE) * GIB, CARD_GIB[model] * GIB * is_labelled
        for _ in range(round(nodes * part / sum(parts))):
            machines.append(Machine(f"node-{len(machines)}", cores * 1000, memory, cards, model, card_memory))
    return machines


def _pod_types(dice, machines):
    shares, several, no_card, restricted, appetite = map(
        dice.choice, (WITH_SHARES, WITH_SEVERAL_CARDS, WITH_NO_CARD, RESTRICTED, APPETITES)
    )
    # How common, cards, thousandths of each.
    kinds = [(max(1 - shares - several, 0.05), 1, CARD), (no_card, 0, 0)]
    kinds += [(shares * part, 1, share) for part, share in _split(dice, dice.sample(SHARES, 5))]
    kinds += [(several * part, cards, CARD) for part, cards in _split(dice, (2, 4, 8))]
    empty, model_lists = Floor(machines), _model_lists(dice, machines)
    cpu_per_card = appetite * empty.cpu.sum() / empty.whole.sum()
    weights = Counter()
    for common, cards, per_card in kinds:
        for part, hunger in _split(dice, (0.5, 1, 1.5)):
            cpu = 500 * max(round(cpu_per_card * hunger * (cards * per_card / CARD or 0.5) / 500), 1)
            pod_type = PodType(cpu, cpu * dice.choice((2, 4, 6)) * GIB // 1000, cards, per_card)
            while not len(empty.fitting(pod_type)):
                pod_type = PodType(pod_type.cpu_milli * 3 // 4, pod_type.memory_mib * 3 // 4, cards, per_card)
            weights[pod_type] += common * part * (1 - restricted)
            for models, popularity in model_lists.items():
                picky = pod_type._replace(models=models)
                chosen = picky if cards and len(empty.fitting(picky)) else pod_type
                weights[chosen] += common * part * restricted * popularity
    return list(weights), list(weights.values())


def _model_lists(dice, machines):
    """What restricted pods accept, and how common each list is. Plentiful models tend to be wanted more."""
    gpus = Counter()
    for machine in machines:
        gpus[machine.model] += machine.cards
    if len(gpus) == 1:
        return {(): 1}
    lists = Counter()
    for _ in range(3):
        models = tuple(sorted(dice.sample(list(gpus), dice.randint(1, len(gpus) - 1))))
        lists[models] += sum(gpus[model] for model in models) * dice.uniform(1, 3)
    return {models: weight / lists.total() for models, weight in lists.items()}


def _split(dice, values):
    """Each value with a random part of 1."""
    parts = [dice.uniform(1, 3) for _ in values]
    return [(part / sum(parts), value) for part, value in zip(parts, values, strict=True)]
