"""The `doctor` command."""

import asyncio
from collections import Counter

import typer
from rich.text import Text

from extender.cli.options import Format
from extender.cli.progress import reading
from extender.cli.terminal import columns, plain, print_data, show
from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.given import Given
from extender.inspection.doctor.visit import examine

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "bold red", "unchecked": "dim"}


def report(given: Given, form: Format) -> None:
    checks = asyncio.run(examine(given, reading))
    counts = Counter(finding.status for findings in checks.values() for finding in findings)
    if form != "text":
        print_data({"checks": checks}, form)
    else:
        summary = (
            f"{counts['fault']} fault(s), {counts['warning']} warning(s), {counts['unchecked']} unchecked"
        )
        table = columns("", "", "")
        for check, findings in checks.items():
            for finding in findings:
                table.add_row(plain(finding.status, _COLOURS[finding.status]), check, _advice(finding))
        show(table, "", summary)
    raise typer.Exit(1 if counts["fault"] else 0)


def _advice(finding: Finding) -> Text:
    label = "to check" if finding.status == "unchecked" else "to mend"
    text = plain(finding.text)
    return text + "\n" + plain(f"{label}: {finding.mend}", "cyan") if finding.mend else text
