"""A made-up cluster that serves inference on shares of cards beside training on whole ones."""

import random

from extender.simulate.workload import CARD, Machine, PodType, Request, Workload

_GIB = 1024
# How many in a hundred, cores, GiB, cards, model.
_FLEET = (
    (25, 192, 2048, 8, "H100"),
    (25, 96, 1024, 8, "A100"),
    (30, 48, 384, 4, "L40S"),
    (20, 32, 128, 2, "L4"),
)
# How many in a hundred, cards, then the choices of: thousandths per card, cores and GiB per card, models.
_PODS = (
    (10, 0, (0,), (2, 4, 8), (8, 16), ((),)),
    (22, 1, (125, 250, 300), (1, 2, 4), (8, 16), ((), (), (), ("L4", "L40S"))),
    (20, 1, (400, 500, 700), (4, 6, 8), (16, 32), ((),)),
    (34, 1, (CARD,), (6, 12, 16), (32, 64, 96), ((), (), (), ("A100", "H100"))),
    (7, 2, (CARD,), (8, 12), (48, 96), ((),)),
    (4, 4, (CARD,), (8, 12), (64, 96), ((),)),
    (3, 8, (CARD,), (10, 20), (96, 120), ((), ("H100",))),
)


def generate(nodes: int) -> Workload:
    """The same for the same size."""
    dice = random.Random(0)
    hundred = [kind[1:] for kind in _FLEET for _ in range(kind[0])]
    machines = []
    for number in range(nodes):
        cores, gib, cards, model = hundred[number * len(hundred) // nodes]
        machines.append(Machine(f"node-{number}", cores * 1000, gib * _GIB, cards, model))
    pods: list[Request] = []
    unclaimed = CARD * sum(machine.cards for machine in machines)
    while unclaimed > 0:
        pods.append(Request(f"pod-{len(pods)}", _draw_type(dice)))
        unclaimed -= pods[-1].pod_type.gpu_milli
    return Workload(machines, pods)


def _draw_type(dice: random.Random) -> PodType:
    _, cards, per_card, cores, gib, models = dice.choices(_PODS, [kind[0] for kind in _PODS])[0]
    scale = max(cards, 1)
    cpu_milli, memory_mib = dice.choice(cores) * scale * 1000, dice.choice(gib) * scale * _GIB
    return PodType(cpu_milli, memory_mib, cards, dice.choice(per_card), dice.choice(models))
