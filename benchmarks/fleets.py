"""How the packing score compares with FGD and best-fit on varied fleets, and on any traces given."""

import argparse
from pathlib import Path

from benchmarks.varied_fleets import Mix, generate
from extender.model.policy import Policy
from extender.simulate.churn import churn
from extender.simulate.openb import read_trace
from extender.simulate.study import OURS, PLACERS, Study
from extender.simulate.summary import summarize_churns, summarize_fills
from extender.simulate.workload import CARD

POLICIES = (OURS, "fgd", "best-fit")
LOAD = 90  # as `simulate --churn` has it
FIRST_FLEET = 1000  # the score was tuned on fleets below this
FACTS = ("mix", "nodes", "GPUs", "models", "card memory", "shares", "restricted", "multi-GPU", "durations")
MEASURES = ("allocated at 100 %", "largest pods placed", "their mean wait")


def facts(mix):
    workload = mix.workload
    pod_types = [pod.pod_type for pod in workload.pods if pod.pod_type.cards]
    kinds = [(each.is_share, bool(each.models), each.cards > 1) for each in pod_types]
    return [
        len(workload.machines),
        workload.gpu_milli // CARD,
        len({machine.model for machine in workload.machines}),
        "known" if any(machine.card_memory_mib for machine in workload.machines) else "-",
        *(f"{100 * sum(column) / len(kinds):.0f} %" for column in zip(*kinds, strict=True)),
        mix.durations,
    ]


def measures(mix, seeds):
    """A cell for each measure, with a figure for each policy."""
    study = Study(mix.workload, POLICIES, seeds, Policy())
    fills = [summarize_fills(runs) for runs in study.fills(lambda done: None).values()]
    churns = [summarize_churns([churn_run(mix, name, seed) for seed in seeds]) for name in POLICIES]
    largest = mix.workload.largest_pod
    label = f"{largest} GPUs" if largest > 1 else "1 GPU"
    return [
        cell([each["allocated_at_100"] for each in fills], 2),
        cell([each["largest_placed"] for each in fills], 0),
        cell([each["waits"].get(label, {}).get("mean_minutes") for each in churns], 1),
    ]


def churn_run(mix, name, seed):
    placer = PLACERS[name](mix.workload, Policy(), seed)
    return churn(mix.workload, mix.visits(LOAD, seed), placer, lambda done: None)


def cell(figures, digits):
    return " / ".join("-" if figure is None else f"{figure:.{digits}f}" for figure in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=16, help="how many to generate")
    parser.add_argument("--first-fleet", type=int, default=FIRST_FLEET, help="the generator's first seed")
    parser.add_argument("--seeds", type=int, default=5, help="arrival orders for each mix")
    parser.add_argument("--trace", nargs=2, type=Path, action="append", default=[], metavar=("NODES", "PODS"))
    args = parser.parse_args()
    mixes = {seed: generate(seed) for seed in range(args.first_fleet, args.first_fleet + args.fleets)}
    mixes |= {pods.stem: Mix(read_trace(nodes, pods)) for nodes, pods in args.trace}
    print(f"Each measure is given for {' / '.join(POLICIES)}. Waits are in minutes.\n")
    print(f"| {' | '.join(FACTS + MEASURES)} |")
    print("|---" * len(FACTS + MEASURES) + "|")
    for name, mix in mixes.items():
        row = [name, *facts(mix), *measures(mix, range(args.seeds))]
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
