"""The pods that no `--evict-for` evicts."""

from extender.cluster.state import Cluster
from extender.model.pod.record import SYSTEM_CRITICAL, Pod, belongs_to_its_node
from extender.placement.engine import Engine


def is_spared(engine: Engine, pod: Pod) -> bool:
    now, least = engine.cluster.wall_clock(), engine.policy.eviction.min_run_time
    is_young = bool(least) and now - pod.since < least
    return is_young or pod.priority >= SYSTEM_CRITICAL or belongs_to_its_node(pod) or now < pod.opts_out_until


def budgets_forbid(cluster: Cluster, pod: Pod) -> bool:
    """The Eviction API refuses a pod under two budgets, whatever they allow."""
    budgets = cluster.budgets
    return any(budget.allowed < 1 for budget in budgets.charged_for(pod)) or len(budgets.selecting(pod)) > 1
