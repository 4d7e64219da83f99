"""Flags, each of which can also be set as a KUBE_EXTENDER_* variable."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from extender.model.errors import InvalidInput, excerpt


def option(flag: str, text: str, *, variable: str | None = None, **settings: Any) -> Any:
    """`variable` is for a flag that means something else to `serve`, which may share the environment."""
    name = variable or flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, help=text, envvar=f"KUBE_EXTENDER_{name}", **settings)


def namespace_and_name(flag: str, text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise InvalidInput(f"{flag} must be NAMESPACE/NAME, not {excerpt(text)}")
    return namespace, name


LiveKubeconfig = Annotated[
    Path | None, option("--kubeconfig", "The cluster. Default: in-cluster, then $KUBECONFIG.")
]
WatchTimeout = Annotated[
    int, option("--watch-timeout", "Seconds after which each watch is renewed.", min=1, max=3600)
]
SharedGpus = Annotated[bool, option("--shared-gpus", "Share cards on nodes that run HAMi's device plugin.")]
SnapshotFile = Annotated[Path | None, option("--snapshot", "A saved cluster.")]
Kubeconfig = Annotated[Path | None, option("--kubeconfig", "A live cluster, which is only read.")]
PolicyFile = Annotated[Path | None, option("--config", "The policy file.")]
AsJson = Annotated[bool, option("--json", "Print JSON.")]


@dataclass(frozen=True)
class Source:
    """The cluster that a tool looks at, and the settings by which it judges."""

    snapshot: Path | None
    kubeconfig: Path | None
    config: Path | None
    shared_gpus: bool

    def __post_init__(self) -> None:
        if self.snapshot and self.kubeconfig:
            raise InvalidInput("give only one of --kubeconfig and --snapshot")
