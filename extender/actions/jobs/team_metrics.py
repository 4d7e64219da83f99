"""The metrics by team and model. Their label values come from the policy alone."""

from collections.abc import Iterable

from extender.actions.jobs.surroundings import Surroundings
from extender.model.pod.record import Pod
from extender.placement.steps import Steps
from extender.placement.teams.standing import standings


class TeamMetrics:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._shown: dict[tuple[str, str, str], float] = {}
        self._teams: set[str] = set()

    def sample(self, waiting: Iterable[Pod]) -> Steps[None]:
        """A standby counts too, to be ready to take over. It shows nothing, so that sums are right."""
        around, metrics = self._around, self._around.metrics
        rows = yield from standings(around.engine, waiting)
        values = {
            (state, row.team, row.model): value
            for row in (rows if around.is_ready else ())
            for state in metrics.team_gpus
            if (value := getattr(row, state)) is not None
        }
        for state, *labels in self._shown.keys() - values.keys():
            metrics.team_gpus[state].remove(*labels)
        changed, self._shown = (
            [each for each in values.items() if each[1] != self._shown.get(each[0])],
            values,
        )
        for (state, team, model), value in changed:
            metrics.team_gpus[state].labels(team, model).set(value)
            yield
        teams = {team.name for team in around.engine.policy.teams}
        for team in self._teams - teams:
            metrics.team_reclaimed.remove(team)
        for team in teams - self._teams:
            metrics.team_reclaimed.labels(team)
        self._teams = teams
