"""The `snapshot` command."""

import json
from pathlib import Path
from typing import Annotated

import typer
import yaml

from extender.cli.options import SharedGpus
from extender.cli.sources import AsJson, Kubeconfig, PolicyFile, SnapshotFile, look, offline_engine
from extender.inspection.export import Export
from extender.model.errors import InvalidInput


def snapshot(
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Default: standard output.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option("--keep-annotation", help="One that a plugin reads. Repeatable.")
    ] = None,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Save what decisions depend on: no environment values, commands or unrelated annotations."""
    engine = offline_engine(config, shared_gpus)
    export = Export(engine.policy, keep or ())
    document = export.document(
        look(engine.cluster, snapshot, kubeconfig, export.add, finished_too=True).listed
    )
    if as_json or (out and out.suffix.lower() == ".json"):
        text = json.dumps(document) + "\n"
    else:
        text = yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)
    if not out:
        typer.echo(text, nl=False)
        return
    try:
        out.write_text(text)
    except OSError as error:
        raise InvalidInput(f"{out}: {error.strerror}") from None
