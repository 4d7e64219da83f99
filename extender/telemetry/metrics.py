"""Every metric. Label values come from fixed sets, the policy, or a bounded number of GPU models."""

import math
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import MetricWrapperBase

from extender import __version__

VERBS = ("filter", "prioritize", "bind", "preempt")
REQUEST_OUTCOMES = ("ok", "error", "invalid", "standby")
NOMINATION_OUTCOMES = ("followed", "late", "declined", "withdrawn", "failed")
JOB_SIZES = {1: "1", 4: "2-4", 8: "5-8", 64: "9-64", math.inf: "65+"}  # by the most GPUs

_PREFIX = "kube_extender"
# From a cached answer up to the 5 s after which kube-scheduler gives up.
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_WAITS = (1, 10, 60, 600, 3600, 4 * 3600, 12 * 3600, 24 * 3600, 72 * 3600)
_FLEET_GPUS = {
    "installed": "GPUs in all.",
    "allocated": "GPUs that pods have, wholly or in part.",
    "free": "GPUs that a pod could get now.",
    "stranded": "GPUs that are idle, and that no pod could get.",
    "held": "GPUs that are idle, and kept for a waiting job.",
    "largest_fit": "The most GPUs that one pod could get now.",
}
_TEAM_GPUS = {
    "used": "GPUs that a team's pods have.",
    "guaranteed": "GPUs that the policy guarantees a team.",
    "borrowed": "GPUs that a team has beyond its guarantee.",
    "cap": "The most GPUs that a team may have.",
    "waiting": "GPUs that a team's waiting pods ask for.",
}
_Metric = TypeVar("_Metric", bound=MetricWrapperBase)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        new = self._new
        new(Gauge, "build_info", "Always 1.", "version").labels(__version__).set(1)

        self.requests = new(Counter, "requests", "Verb calls.", "verb", "outcome")
        self.request_duration = new(
            Histogram, "request_duration_seconds", "Time from a verb's first byte to its reply.", "verb"
        )
        self.last_request = new(Gauge, "last_request_timestamp_seconds", "The last verb call; 0 if none.")
        self.binds = new(Counter, "binds", "Bind attempts.", "outcome")
        self.nudges = new(Counter, "nudges", "Refused pods that were annotated to trigger a retry.")
        self.holds = new(Gauge, "holds", "Placements that the watch has not confirmed.", "state")
        self.shadow_decisions = new(
            Counter, "shadow_decisions", "Our choice against the real one.", "outcome"
        )

        self.webhook_reviews = new(
            Counter, "webhook_reviews", "Objects that the webhook was shown.", "outcome"
        )

        self.nominations = new(Counter, "nominations", "Made by --plan-ahead, by how they ended.", "outcome")
        self.plan_ahead_paused = new(
            Gauge, "plan_ahead_paused", "1 while nominations are not being followed."
        )

        self.pending_pods = new(Gauge, "pending_pods", "Pods in the built-in scheduler's queues.", "queue")
        self.schedule_attempts = new(Counter, "schedule_attempts", "Of the built-in scheduler.", "outcome")
        self.attempt_duration = new(
            Histogram, "schedule_attempt_duration_seconds", "Time to plan one pod or gang."
        )
        self.preemption_victims = new(Counter, "preemption_victims", "Pods that we preempted.")
        self.rescuing = new(Gauge, "rescuing", "1 while standing in for a kube-scheduler.")

        self.waiting_jobs = new(
            Gauge, "waiting_jobs", "Gangs and single pods that wait, by their GPUs.", "size"
        )
        self.job_wait = new(
            Histogram, "job_wait_seconds", "From creation to the last bind.", "size", buckets=_WAITS
        )
        self.waiting_gpus = new(
            Gauge, "gpu_waiting", "GPUs that waiting jobs ask for, by the job's size.", "size"
        )
        self.longest_wait = new(Gauge, "gpu_longest_wait_seconds", "Of the jobs that wait now.", "size")
        self.held_idle = new(Counter, "gpu_held_idle_seconds", "Free GPUs that were held for a waiting job.")
        self.gang_plans_dropped = new(Counter, "gang_plans_dropped", "Plans given up before all were bound.")

        self.fleet_gpus = {
            state: new(Gauge, f"gpu_{state}", description, "model")
            for state, description in _FLEET_GPUS.items()
        }
        self.evictions = new(Counter, "gpu_evictions", "GPU pods that were evicted.", "cause")

        self.team_gpus = {
            state: new(Gauge, f"gpu_team_{state}", description, "team", "model")
            for state, description in _TEAM_GPUS.items()
        }
        self.team_reclaimed = new(
            Counter, "gpu_team_reclaimed_pods", "Its pods that others reclaimed.", "team"
        )

        self.rebalance_rounds = new(Counter, "rebalance_rounds", "Rounds of the rebalancer.", "outcome")
        self.rebalance_moves = new(
            Counter, "rebalance_moves", "Moves, by how they ended.", "plugin", "outcome"
        )
        self.rebalance_planned = new(Gauge, "rebalance_planned_moves", "Moves in the last plan.")
        self.rebalance_plan_seconds = new(Gauge, "rebalance_plan_seconds", "Time that the last plan took.")

        self.cache_synced = new(Gauge, "cache_synced", "1 after the first full list.")
        self.cache_stale = new(Gauge, "cache_stale", "1 while a watch has been out of touch for too long.")
        self.cache_kind_stale = new(
            Gauge, "cache_kind_stale", "1 while an optional kind cannot be read.", "kind"
        )
        self.cache_set_aside = new(
            Gauge, "cache_set_aside_objects", "Objects that cannot be taken in.", "kind"
        )
        self.cache_age = new(Gauge, "cache_age_seconds", "Time since the watch was last heard from.", "kind")
        self.cache_objects = new(Gauge, "cache_objects", "Objects in the cache.", "kind")
        self.cache_relists = new(Counter, "cache_relists", "Full lists after the first.", "kind")
        self.cache_drift = new(Counter, "cache_drift", "Objects that a relist had to correct.", "kind")
        self.api_requests = new(Counter, "api_requests", "Calls to the API server.", "method", "code")

        self.leader = new(Gauge, "leader", "1 on the replica that answers verbs.")
        self.certificate_expiry = new(
            Gauge, "certificate_expiry_timestamp_seconds", "When a certificate in use expires.", "certificate"
        )
        self.reload_failed = new(Gauge, "reload_failed", "1 while a changed file is being ignored.", "file")
        self._start_at_zero()

    def _new(
        self,
        kind: type[_Metric],
        name: str,
        description: str,
        *labels: str,
        buckets: tuple[float, ...] = _SECONDS,
    ) -> _Metric:
        options: dict[str, Any] = {"buckets": buckets} if kind is Histogram else {}
        return kind(name, description, labels, namespace=_PREFIX, registry=self.registry, **options)

    def _start_at_zero(self) -> None:
        # rate() cannot see the first event of a series that did not exist before it.
        for verb in VERBS:
            self.request_duration.labels(verb)
            for outcome in REQUEST_OUTCOMES:
                self.requests.labels(verb, outcome)
        label_values = (
            (self.binds, ("bound", "repeated", "refused", "failed")),
            (self.webhook_reviews, ("routed", "left", "failed")),
            (self.nominations, NOMINATION_OUTCOMES),
            (self.shadow_decisions, ("agreed", "differed", "refused")),
            (self.schedule_attempts, ("scheduled", "preempting", "unschedulable")),
            (self.rebalance_rounds, ("done", "failed")),
            (self.waiting_jobs, tuple(JOB_SIZES.values())),
            (self.waiting_gpus, tuple(JOB_SIZES.values())),
            (self.longest_wait, tuple(JOB_SIZES.values())),
            (self.evictions, ("priority", "gangs", "claims", "shares", "teams", "incomplete-gang")),
            (self.job_wait, tuple(JOB_SIZES.values())),
            (self.reload_failed, ("tls", "policy")),
        )
        for metric, values in label_values:
            for value in values:
                metric.labels(value)
