"""The files of a what-if, as given with -f."""

from collections.abc import Iterator
from pathlib import Path

from extender.cli.terminal import warn
from extender.inspection.what_if.manifests import Manifests, Objects, objects_of
from extender.kube.snapshot import MAX_SNAPSHOT_MIB
from extender.model.errors import InvalidInput, located
from extender.model.parsing.documents import STANDARD_INPUT, read_documents
from extender.model.parsing.objects import field_of

_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(paths: list[Path], recursive: bool, namespace: str) -> Manifests:
    objects = {
        "standard input" if file == STANDARD_INPUT else str(file): _objects_of(file, file != path)
        for path in paths
        for file in _files_in(path, recursive)
    }
    return Manifests(objects, namespace, warn)


def _files_in(path: Path, recursive: bool) -> Iterator[Path]:
    if path == STANDARD_INPUT or not path.is_dir():
        yield path
        return
    try:
        entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    for entry in entries:
        if entry.is_file() and entry.suffix.lower() in _SUFFIXES:
            yield entry
        elif entry.is_dir() and recursive and not entry.is_symlink():
            yield from _files_in(entry, recursive)
        elif entry.is_dir():
            warn(f"skipped the folder {entry}" + ("" if recursive else "; give -R to read it"))


def _objects_of(file: Path, is_from_a_folder: bool) -> Objects:
    documents = read_documents(file, MAX_SNAPSHOT_MIB)
    if is_from_a_folder and not any(field_of(each, "kind") or isinstance(each, list) for each in documents):
        warn(f"skipped {file}, which holds no Kubernetes object")
        return []
    with located(file):
        return objects_of(documents)
