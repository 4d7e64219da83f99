"""One JSON object per line on standard error. JSON escapes whatever text the cluster gave us."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from extender.model.pod.record import Pod

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message", "taskName"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("extender").setLevel(level.upper())
    logging.captureWarnings(True)


@contextmanager
def contained(log: logging.Logger, what: str, pod: Pod) -> Iterator[None]:
    """A fault over one pod costs only that pod: what-ifs roll back, and a restart would meet the pod again.

    Totals that are no longer right raise BrokenInvariant, which passes through.
    """
    try:
        yield
    except Exception:
        log.exception(what, extra={"pod": pod.full_name})
