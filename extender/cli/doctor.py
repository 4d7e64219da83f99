"""The `doctor` command."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from extender.cli.options import SharedGpus, namespace_and_name, option
from extender.cli.sources import AsJson, Kubeconfig, PolicyFile, SnapshotFile, check_one_source
from extender.cli.terminal import columns, plain, print_json, show
from extender.inspection.doctor.findings import Finding
from extender.inspection.doctor.visit import Given, examine
from extender.install.scheduler_config import DEFAULT_PROFILE
from extender.model.errors import InvalidInput, excerpt
from extender.placement.plugin_host import load_policy

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "bold red", "unchecked": "dim"}


def doctor(
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Of the release. Default: any.")] = "",
    release: Annotated[str, option("--release", "The Helm release, if there are several.")] = "",
    service_account: Annotated[
        str | None, option("--service-account", "The extender's, as NAMESPACE/NAME.")
    ] = None,
    scheduler_config: Annotated[Path | None, option("--scheduler-config", "kube-scheduler's file.")] = None,
    certs: Annotated[
        Path | None, typer.Option("--certs", help="A directory with server/ and client/.")
    ] = None,
    ops_url: Annotated[
        str | None, option("--ops-url", "The ops port, such as http://127.0.0.1:8080.")
    ] = None,
    snapshot: SnapshotFile = None,
    kubeconfig: Kubeconfig = None,
    config: PolicyFile = None,
    shared_gpus: SharedGpus = False,
    as_json: AsJson = False,
) -> None:
    """Check an installation and say how to mend it. Exits with 1 on a fault."""
    check_one_source(snapshot, kubeconfig)
    if service_account:
        namespace_and_name("--service-account", service_account)
    if ops_url and not ops_url.startswith(("http://", "https://")):
        raise InvalidInput(f"--ops-url {excerpt(ops_url)} must look like http://127.0.0.1:8080")
    given = Given(
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        policy=load_policy(config) if config else None,
        shared_gpus=shared_gpus,
        namespace=namespace,
        release=release,
        service_account=service_account,
        scheduler_config=scheduler_config,
        certs=certs,
        ops_url=ops_url,
        default_profile=DEFAULT_PROFILE,
    )
    checks = asyncio.run(examine(given))
    counts = Counter(finding.status for findings in checks.values() for finding in findings)
    if as_json:
        print_json({"checks": checks})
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
