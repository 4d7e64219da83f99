"""Why a pod went to its node: the annotation that is written with its Binding.

Whoever can read the pod can read this, so it names nodes and rules, and never another pod or team.
"""

from typing import Annotated, Literal, TypeAlias

import msgspec

from extender.model.pod.annotations import DECISION
from extender.model.selectors import Labels

MAX_REASONS = 3
MAX_REFUSALS = 4
MAX_REASON_LENGTH = 100
_MAX_BYTES = 4096  # over three times the longest that we write

How: TypeAlias = Literal[
    "best",  # of the nodes that fit, it had the best score
    "only",  # no other node fitted
    "reserved",  # room had been kept for the pod there, as after a preemption
    "kube-scheduler",  # we had no opinion, or were outvoted
    "shadow",  # we only watched
]
_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]


class Rationale(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    version: Literal[1]
    node: str
    how: How
    gang: bool = False  # its node was planned together with those of the other members
    reasons: tuple[str, ...] = ()  # the scores by which it beat the runner-up, the weightiest first
    runner_up: str = ""
    tied: _Count = 0  # other nodes with the same score
    preferred: str = ""  # our choice, where the pod went elsewhere
    fitting: _Count = 0
    refused: _Count = 0
    refusals: dict[str, _Count] = {}  # the commonest

    def but(self, **changes: object) -> "Rationale":
        return msgspec.structs.replace(self, **changes)

    def on(self, node: str) -> "Rationale":
        """kube-scheduler has the last word on the node."""
        if self.how == "shadow":
            return self.but(node=node, preferred="" if self.node == node else self.node)
        if self.node == node:
            return self
        return self.but(
            node=node, how="kube-scheduler", preferred=self.node, reasons=(), runner_up="", tied=0
        )

    def as_annotation(self) -> dict[str, str]:
        return {DECISION: msgspec.json.encode(self).decode()}


def rationale(node: str, how: How) -> Rationale:
    return Rationale(version=1, node=node, how=how)


def read_rationale(annotations: Labels, node: str) -> Rationale | None:
    """Anyone who may edit the pod can write it, and a copied manifest brings that of another pod."""
    if len(text := annotations.get(DECISION, "")) > _MAX_BYTES:
        return None
    try:
        found = msgspec.json.decode(text, type=Rationale)
    except (msgspec.MsgspecError, UnicodeError):
        return None
    return found if node and found.node == node else None
