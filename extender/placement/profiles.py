"""What each kind of scheduler does with a pod, for whoever filters on its behalf or predicts it."""

from collections.abc import Callable
from typing import NamedTuple

from extender.model.pod.info import PodInfo
from extender.placement import rules
from extender.placement.rule import Rule


class Profile(NamedTuple):
    filters: tuple[Rule, ...]
    reads_annotations: bool = True

    def view_of(self, pod_info: PodInfo) -> PodInfo:
        return pod_info if self.reads_annotations else pod_info.without_annotations()


# The verbs, behind a kube-scheduler that has applied its own rules.
EXTENDER = Profile(rules.OWN)
RECHECKING = Profile(rules.RECHECKED)
# The verbs under `shadow` and `passThrough`.
SWITCHED_OFF = Profile(rules.INDISPENSABLE, reads_annotations=False)
# The built-in scheduler, or kube-scheduler and the extender taken together.
WHOLE_CYCLE = Profile(rules.ALL)
# A kube-scheduler that does not call us.
STOCK = Profile(rules.STOCK, reads_annotations=False)


class OurSchedulers(NamedTuple):
    """The schedulerNames whose scheduler calls the extender, or is the built-in one."""

    names: tuple[str, ...]
    gpu_pods_only: bool = False

    def profile_of(self, scheduler_name: str, wants_gpus: Callable[[], object]) -> Profile:
        calls_us = scheduler_name in self.names and (not self.gpu_pods_only or wants_gpus())
        return WHOLE_CYCLE if calls_us else STOCK
