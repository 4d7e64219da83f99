"""Loads the plugins that the policy names, and keeps their faults from becoming ours."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extender import plugins
from extender.cluster.arrays import Floats, Ints
from extender.model.errors import InvalidInput, excerpt
from extender.model.pod.record import real_demand, real_labels
from extender.model.policy import Policy, read_policy
from extender.placement.cycle_state import CycleState
from extender.placement.rule import Refusal, Refusals, Scope, Status, Wakes, rule, when

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "kube_extender.plugins"


@cache
def load_plugin(name: str) -> plugins.Rule | plugins.Score:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = ", ".join(sorted(installed.names)) or "none"
        raise InvalidInput(f"plugins: {excerpt(name)} is not installed; installed: {known}")
    try:
        plugin = installed[name].load()
    except Exception as error:
        raise InvalidInput(f"plugins: {excerpt(name)} failed to load: {error!r}") from None
    if not isinstance(plugin, plugins.Rule | plugins.Score):
        raise InvalidInput(f"plugins: {excerpt(name)} is neither a Rule nor a Score")
    return plugin


def load_policy(path: Path) -> Policy:
    """Also loads the plugins that it names, so that a missing one is the file's error and not a pod's."""
    policy = read_policy(path)
    try:
        for name in policy.plugins:
            load_plugin(name)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    return policy


@rule(Scope.OURS, wakes=lambda state: when(state.policy.plugins, Wakes.OTHER_NODES))
def plugin_rules(state: CycleState) -> Refusals:
    for name in state.policy.plugins:
        if isinstance(plugin := load_plugin(name), plugins.Rule):
            try:
                if (refused := _ask(plugin.refuses, state)) is not None:
                    status = Status.RESOLVABLE if plugin.curable else Status.UNRESOLVABLE
                    yield Refusal(plugin.reason, status), refused != 0
            except Exception as error:
                # Passing the pod would break a hard rule that we could not check.
                log.exception("a plugin failed", extra={"plugin": name})
                yield Refusal(f"plugin {name} failed with {type(error).__name__}"), state.everywhere()


def plugin_scores(state: CycleState) -> Iterator[tuple[str, float, Floats]]:
    for name in state.policy.plugins:
        if isinstance(score := load_plugin(name), plugins.Score):
            try:
                if (points := _ask(score.points, state)) is not None:
                    yield name, float(score.weight), np.nan_to_num(points).clip(0, 100)
            except Exception:
                log.exception("a plugin failed", extra={"plugin": name})


def _ask(
    function: Callable[[plugins.Pod, plugins.Nodes], ArrayLike | None], state: CycleState
) -> Floats | None:
    pod = state.pod_info.pod
    view = plugins.Pod(
        namespace=pod.namespace,
        name=pod.name,
        labels=real_labels(pod),
        annotations=dict(state.pod_info.raw_annotations),
        requests=real_demand(pod),
        priority=pod.priority,
    )
    answer = function(view, _Candidates(state))
    return None if answer is None else np.broadcast_to(np.asarray(answer, dtype=np.float64), len(state.slots))


class _Candidates:
    def __init__(self, state: CycleState) -> None:
        self._state = state

    def __len__(self) -> int:
        return len(self._state.slots)

    def names(self) -> Sequence[str]:
        return [self._state.cluster.nodes.names[slot] for slot in self._state.slots.tolist()]

    def label(self, key: str) -> NDArray[np.object_]:
        label = self._state.cluster.nodes.label(key)
        return np.array(label.values, dtype=np.object_)[label.codes[self._state.slots]]

    def allocatable(self, resource: str) -> Ints:
        return self._state.allocatable(resource)

    def requested(self, resource: str) -> Ints:
        return self._state.requested(resource)
