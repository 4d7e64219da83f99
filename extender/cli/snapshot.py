"""The `snapshot` command."""

import json
from dataclasses import replace
from pathlib import Path

import typer
import yaml

from extender.cli.installed import settings_of
from extender.cli.options import Source
from extender.cli.sources import look
from extender.inspection.export import Export
from extender.model.errors import InvalidInput


def save_snapshot(source: Source, out: Path | None, keep: list[str] | None, as_json: bool) -> None:
    export = Export(settings_of(source).policy, keep or ())
    # Every node is saved, whatever the release's pool.
    everything = replace(source, config=None, release="", no_release=True)
    document = export.document(look(everything, export.add, finished_too=True).listed)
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
