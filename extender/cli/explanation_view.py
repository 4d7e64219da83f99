"""An explanation on the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from extender.cli.terminal import columns, plain
from extender.inspection.causes import Cause
from extender.inspection.decisions import sentences
from extender.inspection.explanation import Explanation, Group, Obstacle, Ranked, headline
from extender.inspection.subjects import Subject
from extender.placement.diagnostics import listed


def render(found: Explanation) -> Iterator[RenderableType]:
    if found.decision:
        yield plain(f"{found.pod} is on {found.bound_to}. When it was placed:")
        yield from (plain(f"  {each}") for each in sentences(found.decision))
        yield from ("", plain("If it were placed again now:"))
    elif found.bound_to:
        yield plain(f"{found.pod} is on {found.bound_to}. If it were placed again now:")
    if found.replicas > 1:
        rest = " The first that does not:" if 0 < found.replicas_fitting < found.replicas else ""
        yield plain(f"{found.replicas_fitting:,} of {found.replicas:,} pods fit.{rest}")
    colour = "red" if found.blocked or not found.node else "yellow" if found.victims else "green"
    yield plain(headline(found), f"bold {colour}")
    if found.job:
        yield plain(f"{found.job}.")
    if found.refusals:
        yield from ("", _refusals(found.refusals))
    if found.nearest_miss:
        yield from (
            "",
            plain(f"Nearest miss: {found.nearest_miss[0].node}", "bold"),
            _misses(found.nearest_miss),
        )
    if found.best:
        yield from ("", _scores(found.best))
    if found.not_evaluated or found.notes:
        yield ""
    yield from (plain(f"Not evaluated: {each}", "yellow") for each in found.not_evaluated)
    yield from (plain(f"Note: {each}", "dim") for each in found.notes)


def render_members(job: Subject) -> Iterator[RenderableType]:
    placed = [pod.node for pod in job.pods if pod.node]
    where = f", on {listed(sorted(placed))}" if placed else ""
    rest = f" {waiting:,} wait." if (waiting := len(job.pods) - len(placed)) else ""
    yield plain(f"{job.name}: {len(placed):,} of its {len(job.pods):,} pods are placed{where}.{rest}", "bold")


def render_causes(causes: list[Cause], namespace: str) -> Iterator[RenderableType]:
    if not causes:
        yield plain(f"No pod waits in {namespace}." if namespace else "No pod waits.")
        return
    table = columns("PODS", "GPUS", "WAITING BECAUSE", right=[0, 1])
    for each in causes:
        lines = [plain(each.cause, "bold"), plain(listed(each.pods))]
        example = f"{each.example}: " if len(each.pods) > 1 else ""
        lines += [plain(example + each.detail, "dim")] if each.detail else []
        lines += [plain(f"fix: {each.fix}", "green")] if each.fix else []
        table.add_row(f"{len(each.pods):,}", f"{each.gpus:,}", Text("\n").join(lines))
    yield from (table, "", plain("For more on one of them: explain NAMESPACE/POD", "dim"))


def _refusals(groups: list[Group]) -> Table:
    table = columns("NODES", "REFUSED BECAUSE, AND THE NEAREST OF THEM", right=[0])
    for group in groups:
        nearest = f"{group.node}: {group.detail}" if group.detail else listed(group.nodes)
        reason = plain(f"{group.reason}, for now", "yellow") if group.curable else plain(group.reason, "red")
        table.add_row(f"{len(group.nodes):,}", reason + "\n" + plain(nearest))
    return table


def _misses(obstacles: list[Obstacle]) -> Table:
    table = columns("", "", right=[0])
    for obstacle in obstacles:
        table.add_row(plain("  why", "dim"), plain(obstacle.detail or obstacle.reason))
        if obstacle.fix:
            table.add_row(plain("  fix", "dim"), plain(obstacle.fix, "green"))
    return table


def _scores(best: list[Ranked]) -> Table:
    table = columns("SCORE, 0-100", "WEIGHT", *(each.node for each in best), right=range(1, len(best) + 2))
    for parts in zip(*(each.parts for each in best), strict=True):
        # Every node that fits has room, and its weight would drown the rest.
        if parts[0].name != "room":
            style = "bold" if len({part.points for part in parts}) > 1 else ""
            points = (plain(f"{part.points:.1f}", style) for part in parts)
            table.add_row(plain(parts[0].name), f"{parts[0].weight:g}", *points)
    table.add_row("weighted gap to the best", "", *(f"{best[0].total - each.total:,.2f}" for each in best))
    return table
