"""Plugins that evict a pod for its age or its health, wherever its replacement goes."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import model_validator

from extender.model.parsing.documents import Json
from extender.model.parsing.fields import Count, CountOrZero, Integer, LabelValue
from extender.model.parsing.times import timestamp
from extender.model.parsing.validation import Settings
from extender.rebalance.planning.turn import Turn
from extender.rebalance.policy.arguments import Choice, Scoped
from extender.rebalance.strategies.base import Strategy

_State = Literal[
    "Running",
    "Pending",
    "Succeeded",
    "Failed",
    "Unknown",
    "NodeAffinity",
    "NodeLost",
    "Shutdown",
    "UnexpectedAdmissionError",
    "PodInitializing",
    "ContainerCreating",
    "ImagePullBackOff",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImagePull",
    "CreateContainerError",
    "InvalidImageName",
    "OOMKilled",
    "Error",
    "Completed",
    "DeadlineExceeded",
    "Evicted",
    "ContainerCannotRun",
    "StartError",
]


class _ByStatus(Strategy, Scoped):
    including_init_containers: bool = False

    def containers(self, status: Json) -> Iterator[Json]:
        yield from status.get("containerStatuses", ())
        yield from status.get("initContainerStatuses", ()) if self.including_init_containers else ()

    def states_of(self, status: Json) -> set[str | None]:
        """The phase, the pod's reason, and why any container waits or ended."""
        states = (state for each in self.containers(status) for state in each.get("state", {}).values())
        return {status.get("phase"), status.get("reason"), *(state.get("reason") for state in states)}

    def exit_codes_of(self, status: Json) -> set[int | None]:
        states = (each.get("state", {}) for each in self.containers(status))
        return {state.get("terminated", {}).get("exitCode") for state in states}


class _Condition(Settings):
    type: str = ""
    status: LabelValue = ""
    reason: str = ""
    min_time_since_last_transition_seconds: CountOrZero | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        has_age = self.min_time_since_last_transition_seconds is not None
        if not (self.type or self.status or self.reason or has_age):
            raise ValueError("needs one of type, status, reason and minTimeSinceLastTransitionSeconds")
        return self

    def matches(self, condition: Json, now: float) -> bool:
        seconds = self.min_time_since_last_transition_seconds
        return (
            self.type in ("", condition.get("type"))
            and self.status.lower() in ("", condition.get("status", "").lower())
            and self.reason in ("", condition.get("reason"))
            and (seconds is None or now - timestamp(condition.get("lastTransitionTime", "")) >= seconds)
        )


class PodLifeTime(_ByStatus):
    owner_kinds: Choice = Choice()
    max_pod_life_time_seconds: CountOrZero | None = None
    states: frozenset[_State] = frozenset()
    conditions: tuple[_Condition, ...] = ()
    exit_codes: frozenset[Integer] = frozenset()
    including_ephemeral_containers: bool = False

    @model_validator(mode="after")
    def _has_a_criterion(self) -> Self:
        if self.max_pod_life_time_seconds is None and not (self.states or self.conditions or self.exit_codes):
            raise ValueError("needs one of maxPodLifeTimeSeconds, states, conditions and exitCodes")
        return self

    def containers(self, status: Json) -> Iterator[Json]:
        yield from super().containers(status)
        yield from status.get("ephemeralContainerStatuses", ()) if self.including_ephemeral_containers else ()

    def run(self, turn: Turn) -> None:
        now, limit = turn.draft.survey.now, self.max_pod_life_time_seconds
        reason = "its status matches" if limit is None else f"older than {limit} s"
        for resident in sorted(turn.draft.residents(finished_too=True), key=lambda each: each.created):
            is_old = limit is None or now - resident.created >= limit + 1  # in whole seconds
            in_scope = self.covers(resident.pod) and self.owner_kinds.admits(*resident.owner_kinds)
            if is_old and in_scope and self._matches(resident.status(), now):
                turn.remove(resident, reason)

    def _matches(self, status: Json, now: float) -> bool:
        found = status.get("conditions", ())
        return (
            (not self.states or bool(self.states_of(status) & self.states))
            and (not self.exit_codes or bool(self.exit_codes_of(status) & self.exit_codes))
            and (not self.conditions or any(c.matches(each, now) for c in self.conditions for each in found))
        )


class RemoveFailedPods(_ByStatus):
    exclude_owner_kinds: frozenset[str] = frozenset()
    min_pod_lifetime_seconds: CountOrZero = 3600  # the descheduler's default
    reasons: frozenset[str] = frozenset()
    exit_codes: frozenset[Integer] = frozenset()

    def run(self, turn: Turn) -> None:
        oldest = turn.draft.survey.now - self.min_pod_lifetime_seconds
        for resident in turn.draft.residents(finished_too=True):
            if (
                resident.pod.finished
                and (resident.created <= oldest or not self.min_pod_lifetime_seconds)
                and self.covers(resident.pod)
                and self.exclude_owner_kinds.isdisjoint(resident.owner_kinds)
                and self._matches(resident.status())
            ):
                turn.remove(resident, "it has failed")

    def _matches(self, status: Json) -> bool:
        return (
            status.get("phase") == "Failed"
            and (not self.reasons or bool(self.states_of(status | {"phase": None}) & self.reasons))
            and (not self.exit_codes or bool(self.exit_codes_of(status) & self.exit_codes))
        )


class RemovePodsHavingTooManyRestarts(_ByStatus):
    pod_restart_threshold: Count
    states: frozenset[Literal["Running", "CrashLoopBackOff"]] = frozenset()

    def run(self, turn: Turn) -> None:
        found = []
        for resident in turn.draft.residents():
            status = resident.status()
            restarts = sum(each.get("restartCount", 0) for each in self.containers(status))
            in_state = not self.states or self.states_of(status) & self.states
            if restarts >= self.pod_restart_threshold and in_state and self.covers(resident.pod):
                found.append((restarts, resident))
        for restarts, resident in sorted(found, key=lambda each: -each[0]):
            turn.remove(resident, f"{restarts} restarts")
