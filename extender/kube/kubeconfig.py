"""Kubeconfig files and their tokens, however they were saved, for the official client to act on."""

import os
from pathlib import Path

from kubernetes.aio.client import Configuration
from kubernetes.aio.config.kube_config import ConfigNode, KubeConfigLoader

from extender.model.documents import Json, decode_text, read_documents, read_file
from extender.model.errors import InvalidInput

_MAX_KUBECONFIG_MIB = 16
_MAX_TOKEN_MIB = 1
_SECTIONS = ("clusters", "contexts", "users")


async def load_kubeconfig(source: str, configuration: Configuration) -> None:
    """`source` is a path, or a list of them as in $KUBECONFIG."""
    merged = _merged(_paths_in(source))
    # With no base path, each entry's relative paths start from its own file.
    loader = KubeConfigLoader(merged, config_base_path=None)
    for entry in merged["users"]:
        if entry["name"] == loader.current_context["context"].get("user"):
            _resolve_token(entry.value.get("user") or {}, Path(entry.path))
    await loader.load_and_set(configuration)


def _paths_in(source: str) -> list[Path]:
    """A list may name files that do not exist, as long as one does."""
    paths = [Path(each).expanduser() for each in source.split(os.pathsep) if each]
    return [path for path in paths if path.exists()] or paths


def _merged(paths: list[Path]) -> Json:
    """As in kubectl, the first file to set the current context, or to use a name, wins."""
    documents = [(path, each) for path in paths for each in read_documents(path, _MAX_KUBECONFIG_MIB)[:1]]
    if not documents:
        raise InvalidInput(f"{', '.join(map(str, paths))}: the kubeconfig is empty")
    chosen = (document.get("current-context") for _, document in documents)
    merged: Json = {"current-context": next(filter(None, chosen), None)}
    for section in _SECTIONS:
        by_name: dict[str, ConfigNode] = {}
        for path, document in documents:
            for entry in document.get(section) or ():
                by_name.setdefault(entry["name"], ConfigNode(f"{section}/{entry['name']}", entry, str(path)))
        merged[section] = list(by_name.values())
    return merged


def _resolve_token(user: Json, kubeconfig: Path) -> None:
    """The client would send a byte-order mark or a line ending as part of the token."""
    if user.get("token"):
        source, raw = kubeconfig, str(user["token"]).encode()
    elif user.get("tokenFile"):
        source = kubeconfig.parent / user["tokenFile"]
        raw = read_file(source, _MAX_TOKEN_MIB)
    else:
        return
    try:
        token = decode_text(raw).strip()
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInput(f"{source}: the token must be one line of ASCII text")
    user["token"] = token
