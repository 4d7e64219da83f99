"""Whether a whole job stays within its team's caps, or within its guarantees."""

from collections.abc import Hashable, Sequence

from extender.cluster.teams.membership import Quota
from extender.cluster.teams.usage import TeamUsage
from extender.model.pod.info import PodInfo
from extender.placement.engine import Engine
from extender.placement.hosts import possible_hosts
from extender.placement.teams.caps import cap_reason
from extender.placement.teams.charges import charges
from extender.placement.teams.headroom import cap, guarantee, headroom


class JobCharges:
    """The least that each kind of pod is charged, on the nodes that could ever host it. For one pass."""

    def __init__(self, engine: Engine, teams: TeamUsage) -> None:
        self._engine = engine
        self._teams = teams
        self._known: dict[Hashable, dict[Quota, int]] = {}

    def of(self, member: PodInfo) -> dict[Quota, int]:
        quotas = self._teams.quotas_binding(member.pod)
        if not (quotas and member.gpus):
            return {}
        if (key := (quotas, member.template)) not in self._known:
            state = self._engine.state(member)
            state.slots = possible_hosts(state)
            found = charges(state, self._teams, quotas)
            self._known[key] = {quota: int(each[each > 0].min()) for quota, each in found.items()}
        return self._known[key]

    def spend(self, members: Sequence[PodInfo], needed: int, left: dict[Quota, int]) -> list[Quota]:
        """Takes what so many of them need out of `left`. If they do not fit, it names the quotas in the way.

        A quota that is not in `left` has no limit.
        """
        after, in_the_way = dict(left), dict[Quota, None]()
        # Members that share a claim are charged once, which is for the rule to work out.
        choices = [{} if m.need.shared_cards or m.need.allocated else self.of(m) for m in members]
        # If all have to fit, the hardest go first. Otherwise the smallest do.
        sign = -1 if needed >= len(members) else 1
        for options in sorted(choices, key=lambda each: (len(each), sign * min(each.values(), default=0))):
            if needed and options and options.keys() <= after.keys():
                if not (fitting := [quota for quota, amount in options.items() if amount <= after[quota]]):
                    in_the_way |= dict.fromkeys(options)
                    continue
                tightest = min(fitting, key=lambda quota: after[quota] - options[quota])
                after[tightest] -= options[tightest]
            needed = max(needed - 1, 0)
        if needed:
            return list(in_the_way)
        left.update(after)
        return []


def over_the_cap(engine: Engine, members: Sequence[PodInfo], needed: int) -> str | None:
    """Why so many of a job's members may not start."""
    if not (teams := engine.teams) or not (left := headroom(teams, [m.pod for m in members], cap)):
        return None
    in_the_way = JobCharges(engine, teams).spend(members, needed, left)
    return " and ".join(map(cap_reason, in_the_way)) or None


class Entitlement:
    """Which waiting jobs a guarantee covers. For one pass."""

    def __init__(self, engine: Engine, teams: TeamUsage) -> None:
        self._teams = teams
        self._charges = JobCharges(engine, teams)
        self._left: dict[str, dict[Quota, int]] = {}

    def covers(self, members: Sequence[PodInfo], needed: int) -> bool:
        """Whether so many of them fit in what is left of it."""
        return self._spend(members, needed, headroom(self._teams, [m.pod for m in members], guarantee))

    def covers_next(self, members: Sequence[PodInfo], needed: int) -> bool:
        """The same, after the jobs that it has said yes to before."""
        if not (quotas := self._teams.quotas_binding(members[0].pod)):
            return False
        if (team := quotas[0].team) not in self._left:
            self._left[team] = headroom(self._teams, [m.pod for m in members], guarantee)
        return self._spend(members, needed, self._left[team])

    def _spend(self, members: Sequence[PodInfo], needed: int, left: dict[Quota, int]) -> bool:
        # The policy can change during a pause, and its quotas are then not among these.
        has_some = any(left.values()) and any(left.get(q) for m in members for q in self._charges.of(m))
        return has_some and not self._charges.spend(members, needed, left)
