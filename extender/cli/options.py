"""Flags, each of which can also be set as a KUBE_EXTENDER_* variable."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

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


def _contexts(ctx: typer.Context) -> list[str]:
    """For shell completion, which must stay silent about a broken file."""
    from extender.kube.kubeconfig import Kubeconfig, ambient_source

    try:
        return Kubeconfig(str(ctx.params.get("kubeconfig") or ambient_source())).context_names()
    except (InvalidInput, OSError):
        return []


_KUBECONFIG_ORDER = "Default: in-cluster, then $KUBECONFIG or ~/.kube/config."
LiveKubeconfig = Annotated[Path | None, option("--kubeconfig", f"The cluster. {_KUBECONFIG_ORDER}")]
KubeContext = Annotated[
    str,
    option(
        "--context", "The kubeconfig's context.", show_default="its current one", autocompletion=_contexts
    ),
]
WatchTimeout = Annotated[
    int, option("--watch-timeout", "Seconds after which each watch is renewed.", min=1, max=3600)
]
SharedGpus = Annotated[bool, option("--shared-gpus", "Share cards on nodes that run HAMi's device plugin.")]
SnapshotFile = Annotated[Path | None, option("--snapshot", "A saved cluster.")]
Kubeconfig = Annotated[
    Path | None, option("--kubeconfig", f"A live cluster, which is only read. {_KUBECONFIG_ORDER}")
]
PolicyFile = Annotated[
    Path | None, option("--config", "The policy file.", show_default="the installed release's")
]
ReleaseName = Annotated[str, option("--release", "The Helm release, if there are several: [NAMESPACE/]NAME.")]
NoRelease = Annotated[bool, option("--no-release", "Take no policy or flag from an installed release.")]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="Workloads to try: a file, a folder, or - for stdin. Repeatable.",
    ),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read the folders within a folder too.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Format: TypeAlias = Literal["text", "json", "yaml"]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the answer.")]
AsJson = Annotated[bool, option("--json", "The same as -o json.")]


def format_of(output: Format, as_json: bool) -> Format:
    """`-o` wins, since --json may come from its variable."""
    return "json" if as_json and output == "text" else output


@dataclass(frozen=True)
class Source:
    """The cluster that a tool looks at, and the settings by which it judges."""

    snapshot: Path | None
    kubeconfig: Path | None
    context: str
    config: Path | None
    shared_gpus: bool
    release: str = ""
    no_release: bool = False

    def __post_init__(self) -> None:
        if self.snapshot and (self.kubeconfig or self.context):
            raise InvalidInput(
                f"give only one of {'--kubeconfig' if self.kubeconfig else '--context'} and --snapshot"
            )
        if self.release and self.no_release:
            raise InvalidInput("give only one of --release and --no-release")
