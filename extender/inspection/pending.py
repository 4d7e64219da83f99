"""The pods that wait, kept whole for the tools."""

from collections.abc import Collection

from extender.model.errors import excerpt
from extender.model.parsing.conforming import conform, text
from extender.model.parsing.documents import Json
from extender.model.parsing.object_schema import POD
from extender.model.parsing.objects import Part
from extender.model.pod.info import PodInfo, read_pod_info
from extender.model.pod.record import Pod, read_pod, scheduler_of
from extender.model.policy import Policy


class Pending:
    def __init__(self) -> None:
        self.pods: dict[str, Json] = {}
        self.version = 0  # rises with every change

    def saw(self, raw: Json) -> None:
        uid = read_pod(raw).uid
        if "deletionTimestamp" in raw["metadata"]:
            self.left(uid)
        else:
            self.pods[uid] = raw
            self.version += 1

    def left(self, uid: str) -> None:
        self.version += self.pods.pop(uid, None) is not None

    def knows_nomination(self, pod: Pod) -> bool:
        return False

    def read(self, policy: Policy, schedulers: Collection[str] | None = None) -> list[PodInfo]:
        """Those of these schedulers or of any."""
        pods = (raw for raw in self.pods.values() if schedulers is None or scheduler_of(raw) in schedulers)
        return [read_pod_info(conform(raw, POD, "Pod"), policy) for raw in pods]

    def error_of(self, pod: Pod) -> str | None:
        """What went wrong in its scheduler's last try, such as a call or a bind. Lack of room is none."""
        conditions = Part(self.pods.get(pod.uid)).each("status.conditions.*")
        failed = (each for each in conditions if each.at("reason").value == "SchedulerError")
        return next((excerpt(each.read("message", text, ""), 400) for each in failed), None)
