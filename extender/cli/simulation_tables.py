"""What `simulate` prints for a person."""

from rich import box
from rich.console import Console
from rich.table import Table

from extender.model.parsing.documents import Json


def print_report(caption: str, report: Json) -> None:
    console = Console(markup=False, highlight=False)
    table, legend = _churn_table(report) if "load" in report else _fill_table(report)
    console.print(caption, table, legend, sep="\n")
    if impossible := report["workload"]["pods_that_fit_no_node"]:
        console.print(f"{impossible:,} of the listed pods would fit no node even if it were empty.")


def print_waits(caption: str, report: Json) -> None:
    console, table = (
        Console(markup=False, highlight=False),
        _table("all jobs", "weighted\nby GPUs", "gangs", "worst"),
    )
    for name, figures in report["policies"].items():
        table.add_row(name, *("-" if hours is None else f"{hours:.2f}" for hours in figures.values()))
    console.print(
        caption, table, "Mean and worst waits in hours. easy is always told the durations.", sep="\n"
    )
    if impossible := report["workload"]["jobs_that_never_fit"]:
        console.print(f"{impossible:,} job(s) need more nodes than there are, and were left out.")


def _fill_table(report: Json) -> tuple[Table, str]:
    columns = {"allocated_at_100": "allocated\nat 100 %", "allocated_at_130": "allocated\nat 130 %"}
    first = next(iter(report["policies"].values()))
    columns = {key: title for key, title in columns.items() if first[key] is not None}
    if report["as_given"]:
        columns["allocated_at_end"] = f"allocated at the\nend, {first['arrival_at_end']:.1f} %"
    columns["largest_placed"] = f"{report['workload']['largest_pod_gpus']}-GPU pods\nplaced"
    columns["first_refusal"] = "first\nrefusal at"
    table = _table(*columns.values())
    for name, figures in report["policies"].items():
        table.add_row(name, *("-" if figures[key] is None else f"{figures[key]:.2f}" for key in columns))
    return table, 'In percent. "At" is the arrival: the share of all GPUs asked for so far.'


def _churn_table(report: Json) -> tuple[Table, str]:
    table = _table("allocated\n%", "pod size", "pods", "mean\nwait", "95th\npercentile", "still\nwaiting")
    for name, figures in report["policies"].items():
        lead = name, f"{figures['allocated']:.2f}"
        for size, waits in figures["waits"].items():
            minutes = f"{waits['mean_minutes']:.2f}", f"{waits['p95_minutes']:.2f}"
            table.add_row(*lead, size, f"{waits['pods']:,}", *minutes, f"{waits['still_waiting']:,}")
            lead = "", ""
        table.add_section()
    return (
        table,
        f"Waits in minutes. Pods run for an hour on average, and ask for {report['load']} % of the GPUs.",
    )


def _table(*titles: str) -> Table:
    table = Table("policy", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in titles:
        table.add_column(title, justify="right")
    return table
