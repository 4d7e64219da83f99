"""Whether a kube-scheduler follows our nominations. Kubernetes does not promise that it will."""

import logging
from collections import deque
from collections.abc import Callable

log = logging.getLogger(__name__)

# With no planned pod taken for this long, the plan is given up.
PATIENCE_SECONDS = 10.0
_SAMPLE = 100
_LEAST_FOLLOWED = 25  # of a sample. Below about this, the writes cost more time than they save
_FIRST_PAUSE = 30.0  # it doubles
_MAX_PAUSE = 600.0


class Uptake:
    def __init__(self, scheduler: str, clock: Callable[[], float]) -> None:
        self._fields = {"scheduler": scheduler}
        self._clock = clock
        self._followed: deque[bool] = deque(maxlen=_SAMPLE)
        self._progress_at = self._heard_at = clock()
        self._resumes_at: float | None = None
        self._next_pause = _FIRST_PAUSE

    @property
    def is_paused(self) -> bool:
        return self._resumes_at is not None

    @property
    def may_resume(self) -> bool:
        """At the next call."""
        return self._resumes_at is not None and self._clock() >= self._resumes_at

    def heard(self) -> None:
        """It has asked about a pod. No pause ends without that."""
        self._heard_at = self._clock()
        if self.may_resume:
            self._resumes_at = None
            self.progressed()
            log.info("planning ahead again", extra=self._fields)

    def progressed(self) -> None:
        """It has taken a planned pod, or there is none to take."""
        self._progress_at = self._clock()

    def record(self, followed: bool) -> None:
        self._followed.append(followed)
        if len(self._followed) == _SAMPLE:
            if (count := sum(self._followed)) < _LEAST_FOLLOWED:
                self.pause(f"only {count} of the last {_SAMPLE} nominations were followed")
            elif count > 2 * _LEAST_FOLLOWED:
                self._next_pause = _FIRST_PAUSE

    def check_progress(self) -> None:
        if self._clock() - self._progress_at <= PATIENCE_SECONDS:
            return
        if self._clock() - self._heard_at > PATIENCE_SECONDS:
            self._stop("kube-scheduler is not calling", seconds=0)
        else:
            self.pause("kube-scheduler is taking other pods first")

    def pause(self, cause: str) -> None:
        if not self.is_paused:
            self._stop(cause, self._next_pause)
            self._next_pause = min(2 * self._next_pause, _MAX_PAUSE)

    def _stop(self, cause: str, seconds: float) -> None:
        if not self.is_paused:
            self._resumes_at = self._clock() + seconds
            self._followed.clear()
            log.warning("stopped planning ahead: %s", cause, extra={**self._fields, "seconds": seconds})
