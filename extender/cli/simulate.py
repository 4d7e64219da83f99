"""The `simulate` command."""

from pathlib import Path
from typing import Annotated

from extender.cli.options import option
from extender.cli.simulation_runs import check_outputs, cores, policy_names, progress_bar, writing
from extender.cli.simulation_tables import print_report, print_waits
from extender.cli.terminal import print_json
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.model.policy import Policy
from extender.placement.plugin_host import load_policy
from extender.simulate.generated import generate
from extender.simulate.jobs.study import QUEUEINGS, JobStudy, summarize_waits, write_starts
from extender.simulate.jobs.trace import read_jobs
from extender.simulate.openb import read_trace
from extender.simulate.placements import write_placements
from extender.simulate.snapshot import read_snapshot
from extender.simulate.study import PLACERS, Study
from extender.simulate.summary import describe, summarize_churns, summarize_fills
from extender.simulate.workload import Workload

_GENERATED_NODES = 100  # small enough for a quick first run
_EVERY_PLACER = ", ".join(PLACERS)
_SEEDS = 3  # so that one lucky order does not decide the ranking
_LOAD = 90  # busy enough that pods wait, yet the queue still drains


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
        str, option("--policies", f"Which to run, split by commas. With --jobs: {', '.join(QUEUEINGS)}.")
    ] = _EVERY_PLACER,
    seeds: Annotated[
        int | None, option("--seeds", "How many arrival orders.", min=1, max=1000, show_default=str(_SEEDS))
    ] = None,
    first_seed: Annotated[int, option("--first-seed", "Seeds count up from this.", min=0)] = 0,
    as_given: Annotated[bool, option("--as-given", "One run in the file's order, not resampled.")] = False,
    whole_cards: Annotated[bool, option("--whole-cards", "Round shares up to whole cards.")] = False,
    churn: Annotated[bool, option("--churn", "Let pods wait and leave; report waiting times.")] = False,
    load: Annotated[
        int | None,
        option(
            "--load", "Percent of the GPUs that --churn asks for.", min=1, max=200, show_default=str(_LOAD)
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
    as_json: Annotated[bool, option("--json", "Print JSON.")] = False,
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
    check_outputs(placements, plot, inputs=[nodes, pods, snapshot, config, jobs])
    known = QUEUEINGS if jobs else PLACERS
    names = policy_names(None if policies == _EVERY_PLACER else policies, known)
    # Simulated pods have no namespace, and so no team.
    policy = load_policy(config).model_copy(update={"teams": ()}) if config else Policy()
    if jobs:
        if any((nodes, pods, snapshot, generated, seeds, first_seed, as_given, whole_cards, churn)):
            raise InvalidInput("--jobs takes no other input, and no flag about seeds, order, cards or churn")
        _run_jobs(
            *_job_study(jobs, gpu_nodes, policy, declared_durations),
            names,
            processes or cores(),
            placements,
            plot,
            as_json,
        )
        return
    workload = _read_workload(nodes, pods, snapshot, generated, policy)
    study = Study(
        workload.in_whole_cards() if whole_cards else workload,
        names,
        range(first_seed, first_seed + (1 if as_given else seeds or _SEEDS)),
        policy,
        as_given,
        processes or cores(),
    )
    report = {"workload": describe(study.workload), "seeds": list(study.seeds), "as_given": as_given}
    report |= _run_churn(study, load or _LOAD) if churn else _run_fill(study, placements, plot)
    if as_json:
        print_json(report)
    else:
        print_report(study.caption, report)


def _read_workload(
    nodes: Path | None, pods: Path | None, snapshot: Path | None, generated: int | None, policy: Policy
) -> Workload:
    if sum(map(bool, (nodes or pods, snapshot, generated))) > 1:
        raise InvalidInput("give only one of --nodes with --pods, --snapshot and --generate")
    if nodes and pods:
        return read_trace(nodes, pods)
    if nodes or pods:
        raise InvalidInput("--nodes and --pods go together")
    return read_snapshot(snapshot, policy) if snapshot else generate(generated or _GENERATED_NODES)


def _run_fill(study: Study, placements: Path | None, plot: Path | None) -> Json:
    with progress_bar() as report:
        fills = study.fills(report)
    with writing():
        if placements:
            spots = fills[study.policies[0]][0].spots
            write_placements(placements, study.workload.machines, study.arrivals(study.seeds[0]), spots)
        if plot:
            from extender.simulate.plot import draw

            draw(plot, fills, study.caption)
    return {"policies": {name: summarize_fills(runs) for name, runs in fills.items()}}


def _job_study(path: Path, nodes: int | None, policy: Policy, declared: bool) -> tuple[JobStudy, int]:
    """And how many jobs it leaves out, since they would wait for ever."""
    if not nodes:
        raise InvalidInput("--jobs needs --gpu-nodes, since a trace does not say how large its cluster was")
    listed = read_jobs(path)
    if not (fitting := [job for job in listed if job.pods <= nodes]):
        raise InvalidInput(f"{path}: every job needs more than {nodes} node(s); raise --gpu-nodes")
    return JobStudy(fitting, nodes, policy, declared), len(listed) - len(fitting)


def _run_jobs(
    study: JobStudy,
    too_large: int,
    names: list[str],
    processes: int,
    placements: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    with progress_bar() as progress:
        starts = study.run(names, processes, progress)
    with writing():
        if placements:
            write_starts(placements, starts[names[0]])
        if plot:
            from extender.simulate.plot import draw_waits

            draw_waits(plot, starts, study.caption)
    report = {
        "workload": {"nodes": study.nodes, "jobs": len(study.jobs), "jobs_that_never_fit": too_large},
        "declared_durations": study.declares_durations,
        "policies": {name: summarize_waits(each) for name, each in starts.items()},
    }
    if as_json:
        print_json(report)
    else:
        print_waits(study.caption, report)


def _run_churn(study: Study, load: int) -> Json:
    with progress_bar() as report:
        churns = study.churns(load, report)
    return {"load": load, "policies": {name: summarize_churns(runs) for name, runs in churns.items()}}
