"""The flags of `simulate`."""

from pathlib import Path
from typing import Annotated

from extender.cli.options import AsJson, Output, format_of, option
from extender.model import defaults
from extender.model.errors import InvalidInput

_EVERY_PLACER = ", ".join(defaults.SIMULATED_PLACERS)


def simulate(
    nodes: Annotated[Path | None, option("--nodes", "The node list, as openb CSV.")] = None,
    pods: Annotated[Path | None, option("--pods", "The pod list, as openb CSV.")] = None,
    snapshot: Annotated[Path | None, option("--snapshot", "Replay a saved cluster's nodes and pods.")] = None,
    generated: Annotated[
        int | None,
        option("--generate", "Make up this many nodes, and pods for them.", min=1, max=20_000),
    ] = None,
    jobs: Annotated[Path | None, option("--jobs", "A job trace, as ITP CSV. Reports waiting times.")] = None,
    gpu_nodes: Annotated[
        int | None, option("--gpu-nodes", "For --jobs: how many nodes of 8 GPUs.", min=1, max=20_000)
    ] = None,
    declared_durations: Annotated[
        bool, option("--declared-durations", "For --jobs: each pod states its run time as a deadline.")
    ] = False,
    policies: Annotated[
        str,
        option(
            "--policies",
            f"Which to run, split by commas. With --jobs: {', '.join(defaults.SIMULATED_QUEUEINGS)}.",
        ),
    ] = _EVERY_PLACER,
    seeds: Annotated[
        int | None,
        option("--seeds", "How many arrival orders.", min=1, max=1000, show_default=str(defaults.SEEDS)),
    ] = None,
    first_seed: Annotated[int, option("--first-seed", "Seeds count up from this.", min=0)] = 0,
    as_given: Annotated[bool, option("--as-given", "One run in the file's order, not resampled.")] = False,
    whole_cards: Annotated[bool, option("--whole-cards", "Round shares up to whole cards.")] = False,
    churn: Annotated[bool, option("--churn", "Let pods wait and leave; report waiting times.")] = False,
    load: Annotated[
        int | None,
        option(
            "--load",
            "Percent of the GPUs that --churn asks for.",
            min=1,
            max=200,
            show_default=str(defaults.LOAD),
        ),
    ] = None,
    config: Annotated[Path | None, option("--config", "kube-extender's policy file.")] = None,
    placements: Annotated[
        Path | None, option("--placements", "Write where the first policy put each pod or job.")
    ] = None,
    plot: Annotated[Path | None, option("--plot", "Draw a PNG, SVG or PDF. Needs the plot extra.")] = None,
    processes: Annotated[
        int | None, option("--processes", "How many runs at once.", min=1, show_default="one per core")
    ] = None,
    output: Output = "text",
    as_json: AsJson = False,
) -> None:
    """Replay a workload through kube-extender and other policies. With no input, a generated one."""
    if as_given and seeds not in (None, 1):
        raise InvalidInput("give only one of --seeds and --as-given")
    if churn and (as_given or placements or plot):
        raise InvalidInput("--as-given, --placements and --plot do not apply to --churn")
    if load and not churn:
        raise InvalidInput("--load has no effect without --churn")
    if not jobs and (gpu_nodes or declared_durations):
        raise InvalidInput("--gpu-nodes and --declared-durations have no effect without --jobs")
    if jobs and any((nodes, pods, snapshot, generated, seeds, first_seed, as_given, whole_cards, churn)):
        raise InvalidInput("--jobs takes no other input, and no flag about seeds, order, cards or churn")

    from extender.cli import simulate as work
    from extender.cli.simulation_runs import check_outputs, cores, policy_names
    from extender.simulate.study import Study

    check_outputs(placements, plot, inputs=[nodes, pods, snapshot, config, jobs])
    known = defaults.SIMULATED_QUEUEINGS if jobs else defaults.SIMULATED_PLACERS
    names = policy_names(None if policies == _EVERY_PLACER else policies, known)
    policy, processes = work.read_policy(config), processes or cores()
    if jobs:
        study, too_large = work.job_study(jobs, gpu_nodes, policy, declared_durations)
        work.run_jobs(study, too_large, names, processes, placements, plot, format_of(output, as_json))
        return
    workload = work.read_workload(nodes, pods, snapshot, generated, policy)
    workload = workload.in_whole_cards() if whole_cards else workload
    orders = range(first_seed, first_seed + (1 if as_given else seeds or defaults.SEEDS))
    churn_load = (load or defaults.LOAD) if churn else None
    work.run_pods(
        Study(workload, names, orders, policy, as_given, processes),
        churn_load,
        placements,
        plot,
        format_of(output, as_json),
    )
