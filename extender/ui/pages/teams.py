"""Where each team stands."""

from extender.placement.steps import complete
from extender.placement.teams.standing import standings
from extender.ui.outlook import Moment


def teams(now: Moment) -> dict[str, object]:
    rows = complete(standings(now.engine, (each.pod for each in now.waiting)))
    shown = [each for each in rows if each.is_of_note]
    # One scale for all the bars, so that they can be compared.
    scale = max((max(each.used, each.guaranteed, each.cap or 0) for each in shown), default=0)
    return {"rows": shown, "scale": scale or 1, "has_teams": bool(rows)}
