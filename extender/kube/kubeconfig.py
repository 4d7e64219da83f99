"""Merges kubeconfig files as kubectl does, and finds the cluster and the user of a context."""

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from extender.kube.kubeconfig_format import ClusterEntry, ContextEntry, Section, UserEntry
from extender.model.errors import InvalidInput, excerpt, located
from extender.model.parsing.documents import read_documents
from extender.model.parsing.validation import validated

_MAX_KUBECONFIG_MIB = 16  # room for over a thousand clusters with their certificates
_Entry = TypeVar("_Entry", bound=Section)


class Context(NamedTuple):
    name: str
    cluster: ClusterEntry
    user: UserEntry
    namespace: str = ""


class _File(Section):
    """Entries are checked only when they are used, so a broken one does not block the others."""

    current_context: str = ""
    clusters: tuple[dict[Any, Any], ...] = ()
    contexts: tuple[dict[Any, Any], ...] = ()
    users: tuple[dict[Any, Any], ...] = ()


def ambient_source() -> str:
    """What kubectl reads when it is given no file. Empty if there is none."""
    if listed := os.environ.get("KUBECONFIG"):
        return listed
    usual = Path.home() / ".kube" / "config"
    return str(usual) if usual.exists() else ""


class Kubeconfig:
    """The first file to set the current context, or to use a name, wins."""

    def __init__(self, source: str) -> None:
        """`source` is a path, or a list of them as in $KUBECONFIG. Some of the files may not exist."""
        self._source = source
        self._paths = [Path(each).expanduser() for each in source.split(os.pathsep) if each]
        self._files: dict[Path, _File] = {}
        for path in self._paths:
            if path.exists() and (documents := read_documents(path, _MAX_KUBECONFIG_MIB)):
                with located(path):
                    self._files[path] = validated(_File, documents[0])
        self.current_context = next(filter(None, (file.current_context for file in self._files.values())), "")

    def context_names(self) -> list[str]:
        return sorted({str(entry.get("name")) for file in self._files.values() for entry in file.contexts})

    def context(self, name: str = "") -> Context:
        """The current context, unless another is named."""
        if not self._files:
            exists = any(path.exists() for path in self._paths)
            cause = "the kubeconfig is empty" if exists else "No such file or directory"
            raise InvalidInput(f"{self._source}: {cause}")
        if not (name := name or self.current_context):
            raise InvalidInput(f"{self._source}: current-context is not set")
        names = self._entry("context", name, ContextEntry)
        cluster = self._entry("cluster", names.cluster, ClusterEntry)
        # Plain HTTP needs no user, so there the name may lead nowhere.
        if names.user and (cluster.uses_tls or self._find("user", names.user)):
            return Context(name, cluster, self._entry("user", names.user, UserEntry), names.namespace)
        return Context(name, cluster, UserEntry(origin=cluster.origin), names.namespace)

    def _entry(self, kind: str, name: str, model: type[_Entry]) -> _Entry:
        if not (found := self._find(kind, name)):
            raise InvalidInput(f"{self._source}: there is no {kind} {excerpt(name)}")
        path, body = found
        body = body | {"origin": path} if isinstance(body, dict) else body
        with located(f"{path}: {kind} {excerpt(name)}"):
            return validated(model, body)

    def _find(self, kind: str, name: str) -> tuple[Path, Any] | None:
        for path, file in self._files.items():
            entries = getattr(file, f"{kind}s")
            if bodies := [entry.get(kind) or {} for entry in entries if str(entry.get("name")) == name]:
                if any(body != bodies[0] for body in bodies):
                    raise InvalidInput(f"{path}: more than one {kind} is named {excerpt(name)}")
                return path, bodies[0]
        return None
