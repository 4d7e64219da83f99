"""The file and its surroundings, as given by hand or as the chart's kube-scheduler sees them."""

import re
from pathlib import Path
from typing import NamedTuple

from extender.inspection.doctor.scheduler_file.config import Config, find_config
from extender.inspection.doctor.scheduler_file.plugins import NEWEST_KNOWN
from extender.inspection.doctor.scheduler_file.surroundings import Surroundings, files_named, local_files
from extender.inspection.release import Component
from extender.kube.api import ApiError
from extender.model.errors import InvalidInput
from extender.model.parsing.documents import read_file
from extender.model.parsing.validation import validated

MAX_FILE_MIB = 1  # the most that a Secret or ConfigMap holds
_ALWAYS_THERE = ("/var/run/secrets/", "/etc/ssl/")  # in the pod, though not in its template


class SchedulerFile(NamedTuple):
    config: Config | None
    problem: str = ""  # why there is none
    surroundings: Surroundings = Surroundings()


def given_file(path: Path, version: str) -> SchedulerFile:
    """A file that holds no configuration at all is the caller's mistake, and is raised."""
    document = find_config(read_file(path, MAX_FILE_MIB), path)
    try:
        config = validated(Config, document)
    except InvalidInput as error:
        return SchedulerFile(None, str(error))
    return SchedulerFile(config, surroundings=Surroundings(_minor(version), files=local_files(config)))


async def installed_file(scheduler: Component) -> SchedulerFile:
    raw = (await scheduler.files("config")).get("config.yaml", b"")
    try:
        config = validated(Config, find_config(raw, "the scheduler's ConfigMap"))
    except InvalidInput as error:
        return SchedulerFile(None, str(error))
    minor, gates = _minor(scheduler.container["image"].rpartition(":")[2]), scheduler.flag("--feature-gates")
    return SchedulerFile(
        config, surroundings=Surroundings(minor, ",".join(gates), await _mounted(scheduler, config))
    )


async def _mounted(scheduler: Component, config: Config) -> dict[str, bytes | None]:
    files: dict[str, bytes | None] = {p: None for p in files_named(config) if p.startswith(_ALWAYS_THERE)}
    for mount in scheduler.container.get("volumeMounts", ()):
        folder = mount["mountPath"].rstrip("/") + "/"
        try:
            files |= {folder + name: data for name, data in (await scheduler.files(mount["name"])).items()}
        except ApiError:  # the check of the certificates says why
            files |= {path: None for path in files_named(config) if f"{path}/".startswith(folder)}
    return files


def _minor(version: str) -> int:
    return int(found[1]) if (found := re.match(r"v?1\.(\d{1,3})\b", version)) else NEWEST_KNOWN
