"""The `simulate` command."""

from pathlib import Path

from extender.cli.options import Format
from extender.cli.simulation_runs import progress_bar, writing
from extender.cli.simulation_tables import print_report, print_waits
from extender.cli.terminal import print_data
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.model.policy import Policy
from extender.placement.plugin_host import load_policy
from extender.simulate.generated import generate
from extender.simulate.jobs.study import JobStudy, summarize_waits, write_starts
from extender.simulate.jobs.trace import read_jobs
from extender.simulate.openb import read_trace
from extender.simulate.placements import write_placements
from extender.simulate.snapshot import read_snapshot
from extender.simulate.study import Study
from extender.simulate.summary import describe, summarize_churns, summarize_fills
from extender.simulate.workload import Workload

_GENERATED_NODES = 100  # small enough for a quick first run


def read_policy(config: Path | None) -> Policy:
    """Simulated pods have no namespace, and so no team."""
    return load_policy(config).model_copy(update={"teams": ()}) if config else Policy()


def run_pods(
    study: Study, churn_load: int | None, placements: Path | None, plot: Path | None, form: Format
) -> None:
    report = {"workload": describe(study.workload), "seeds": list(study.seeds), "as_given": study.as_given}
    report |= _run_churn(study, churn_load) if churn_load else _run_fill(study, placements, plot)
    if form != "text":
        print_data(report, form)
    else:
        print_report(study.caption, report)


def read_workload(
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


def job_study(path: Path, nodes: int | None, policy: Policy, declared: bool) -> tuple[JobStudy, int]:
    """And how many jobs it leaves out, since they would wait for ever."""
    if not nodes:
        raise InvalidInput("--jobs needs --gpu-nodes, since a trace does not say how large its cluster was")
    listed = read_jobs(path)
    if not (fitting := [job for job in listed if job.pods <= nodes]):
        raise InvalidInput(f"{path}: every job needs more than {nodes} node(s); raise --gpu-nodes")
    return JobStudy(fitting, nodes, policy, declared), len(listed) - len(fitting)


def run_jobs(
    study: JobStudy,
    too_large: int,
    names: list[str],
    processes: int,
    placements: Path | None,
    plot: Path | None,
    form: Format,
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
    if form != "text":
        print_data(report, form)
    else:
        print_waits(study.caption, report)


def _run_churn(study: Study, load: int) -> Json:
    with progress_bar() as report:
        churns = study.churns(load, report)
    return {"load": load, "policies": {name: summarize_churns(runs) for name, runs in churns.items()}}
