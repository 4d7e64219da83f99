"""Files that take effect without a restart."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from extender.model.errors import InvalidInput
from extender.model.parsing.documents import read_file
from extender.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # the kubelet itself takes up to a minute to update a mounted file
_MAX_FILE_MIB = 1  # the most that a Secret or ConfigMap holds


class Reloader:
    """Polls the contents. The kubelet swaps a symlink, which a watch on the file itself would miss.

    `load` runs once at construction, where its InvalidInput stops the start. Later it only logs one.
    """

    def __init__(self, name: str, paths: Sequence[Path], load: Callable[[], None], metrics: Metrics) -> None:
        self._name = name
        self._paths = paths
        self._load = load
        self._failed = metrics.reload_failed.labels(name)
        self._contents = self._read()
        load()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self.check()

    def check(self) -> None:
        contents = self._read()
        if contents == self._contents:
            return
        self._contents = contents
        try:
            self._load()
        except InvalidInput as error:
            log.error("keeping the previous version", extra={"file": self._name, "error": str(error)})
            self._failed.set(1)
        else:
            log.info("reloaded", extra={"file": self._name})
            self._failed.set(0)

    def _read(self) -> list[bytes | None]:
        return [_contents_of(path) for path in self._paths]


def _contents_of(path: Path) -> bytes | None:
    try:
        return read_file(path, _MAX_FILE_MIB) if path.is_file() else None  # a pipe can be read only once
    except InvalidInput:
        return None
