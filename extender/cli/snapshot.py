"""The `snapshot` command."""

import json
from pathlib import Path

import typer
import yaml

from extender.cli.options import Source
from extender.cli.sources import look, offline_engine
from extender.inspection.export import Export
from extender.model.errors import InvalidInput


def save_snapshot(source: Source, out: Path | None, keep: list[str] | None, as_json: bool) -> None:
    engine = offline_engine(source.config, source.shared_gpus)
    export = Export(engine.policy, keep or ())
    document = export.document(look(engine.cluster, source, export.add, finished_too=True).listed)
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
