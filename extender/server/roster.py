"""The open connections of one port, and which of them to close when a limit is reached.

A connection is `new` until its first whole request, `busy` while we answer, and `pooled` after that.
The new and the pooled have separate limits, so a flood of one kind cannot push out the other.
"""

import logging
import time
from collections import Counter, OrderedDict
from typing import Protocol, TypeAlias

from extender.server.limits import Limits

log = logging.getLogger(__name__)

# A flood must not fill the log as well.
_WARN_EVERY_SECONDS = 60


class Member(Protocol):
    def abort(self) -> None: ...


# In order of last activity, so the first has been silent for longest.
_Group: TypeAlias = OrderedDict[Member, None]


class Roster:
    def __init__(self, limits: Limits, port: int) -> None:
        self.limits = limits
        self._port = port
        self._new: _Group = OrderedDict()
        self._pooled: _Group = OrderedDict()
        self._deadlines: dict[Member, float] = {}  # has every member, also the busy
        self._bodies: dict[Member, int] = {}
        self._body_bytes = 0
        self._unreported: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}

    def __contains__(self, member: Member) -> bool:
        return member in self._deadlines

    @property
    def full(self) -> bool:
        """Only busy connections can fill a port: the other two limits add up to less."""
        return len(self._deadlines) >= self.limits.connections

    def admit(self, member: Member) -> None:
        self._new[member] = None
        self._deadlines[member] = time.monotonic() + self.limits.seconds
        for group, limit in ((self._new, self.limits.new), (self._pooled, self.limits.pooled)):
            while len(group) > limit:
                self.close(next(iter(group)), "closed the longest-silent connection to make room")

    def heard_from(self, member: Member) -> None:
        """Leaves the deadline as it is, or a trickle of bytes could go on for ever."""
        if member in self._pooled:
            self._pooled.move_to_end(member)
        elif member in self._new:
            self._new.move_to_end(member)

    def request_began(self, member: Member) -> None:
        if member in self._deadlines:
            self._deadlines[member] = time.monotonic() + self.limits.seconds

    def body_grew(self, member: Member, size: int) -> None:
        if member in self._deadlines:
            self._bodies[member] = self._bodies.get(member, 0) + size
            self._body_bytes += size
            if self._body_bytes > self.limits.body_bytes:
                # Not the latest, or one stalled upload would shut out every small request.
                largest = max(self._bodies, key=self._bodies.__getitem__)
                self.close(largest, "closed the connection with the largest unfinished body to make room")

    def request_ended(self, member: Member) -> None:
        self._new.pop(member, None)
        self._pooled.pop(member, None)
        self._body_bytes -= self._bodies.pop(member, 0)

    def answered(self, member: Member) -> None:
        if member in self._deadlines:
            self._pooled[member] = None
            self._deadlines[member] = time.monotonic() + self.limits.seconds

    def discard(self, member: Member) -> None:
        self.request_ended(member)
        self._deadlines.pop(member, None)

    def close(self, member: Member, warning: str = "") -> None:
        self.discard(member)
        member.abort()
        if warning:
            self.warn(warning)

    def close_overdue(self) -> None:
        now = time.monotonic()
        for member in [member for member, deadline in self._deadlines.items() if deadline <= now]:
            self.close(member)

    def close_all(self) -> None:
        for member in list(self._deadlines):
            self.close(member)

    def warn(self, message: str, **details: object) -> None:
        """Logs each message at most once a minute, with the number of times since its last line."""
        self._unreported[message] += 1
        if (now := time.monotonic()) >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + _WARN_EVERY_SECONDS
            times = self._unreported.pop(message)
            log.warning(message, extra={"port": self._port, "times": times, **details})
