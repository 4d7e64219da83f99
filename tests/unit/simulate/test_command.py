"""Figures, output and flags of `kube-extender simulate`."""

import json
import sys

import pytest

from extender.model.errors import InvalidInput
from extender.simulate.study import PLACERS
from tests.harness.extender import run_command
from tests.unit.simulate.support import printed, report, write_trace

NODE = [("n", 1000, 1000, 10, "T4")]
PODS = [
    ("hungry", 2000, 1, 0, 0, ""),  # refused, but no GPU pod
    ("a", 1, 1, 4, 1000, ""),
    ("b", 1, 1, 4, 1000, "H100"),  # refused at 80 %
    ("c", 1, 1, 1, 500, ""),
    ("d", 1, 1, 2, 1000, ""),  # passes 100 %
    ("e", 1, 1, 4, 1000, ""),  # refused; passes 130 %
    ("f", 1, 1, 1, 250, ""),
]


def test_the_figures_match_a_case_worked_by_hand(tmp_path):
    result = report(*write_trace(tmp_path, NODE, PODS), "--as-given")

    assert result["workload"]["pods_that_fit_no_node"] == 2
    assert list(result["policies"]) == list(PLACERS)
    for figures in result["policies"].values():
        assert figures.pop("runs") == [figures]
        assert figures == {
            "allocated_at_100": 65,
            "allocated_at_130": 65,
            "allocated_at_end": 67.5,
            "arrival_at_end": 147.5,
            "largest_placed": 50,
            "first_refusal": 80,
        }


def test_shares_can_be_rounded_up(tmp_path):
    result = report(*write_trace(tmp_path, NODE, PODS), "--as-given", "--whole-cards", "--policies=stock")

    assert result["policies"]["stock"]["allocated_at_end"] == 80


def test_the_table_leaves_out_arrivals_that_a_short_list_never_reaches(tmp_path):
    text = printed(*write_trace(tmp_path, NODE, PODS[:2]), "--as-given", "--policies", "Best-Fit, stock")

    assert ["best-fit", "40.00", "100.00", "-"] in [line.split() for line in text.splitlines()]
    assert "100 %" not in text
    assert "1 of the listed pods would fit no node" in text


def test_parallel_runs_print_nothing_but_the_same_json():
    flags = ("--generate", 8, "--seeds", 2)

    assert json.loads(run_command("simulate", *flags, "--processes", 2, "--json")) == report(*flags)


def test_with_no_input_kube_extender_places_large_pods_that_stock_scoring_refuses():
    ours, stock = report("--seeds", 1, "--policies", "kube-extender,stock")["policies"].values()

    assert ours["largest_placed"] > stock["largest_placed"] + 20
    assert ours["allocated_at_100"] > stock["allocated_at_100"]


def test_the_policy_file_reaches_the_engine(tmp_path):
    (tmp_path / "policy.yaml").write_text("gpu: {defaultPolicy: spread}")
    flags = ("--generate", 30, "--seeds", 1, "--policies", "kube-extender")

    packed, spread = (
        report(*flags, *more)["policies"]["kube-extender"]
        for more in ((), ("--config", tmp_path / "policy.yaml"))
    )

    assert spread["first_refusal"] < packed["first_refusal"]


def test_the_plot_shows_the_policies_that_ran(tmp_path):
    printed("--generate", 4, "--seeds", 1, "--policies", "fgd,stock", "--plot", tmp_path / "plot.svg")

    drawn = (tmp_path / "plot.svg").read_text()
    assert [name for name in PLACERS if f"<!-- {name} -->" in drawn] == ["fgd", "stock"]


def test_a_plot_without_matplotlib_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    with pytest.raises(InvalidInput, match=r"\.\[plot\]"):
        printed("--plot", tmp_path / "plot.png")


def test_pods_too_small_to_fill_the_cluster_are_refused_before_memory_runs_out(tmp_path):
    nodes = [(f"n{number}", 1, 1, 64, "T4") for number in range(100)]

    with pytest.raises(InvalidInput, match="would take over"):
        printed(*write_trace(tmp_path, nodes, [("p", 1, 1, 1, 1, "")]))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--nodes a.csv", "go together"),
        ("--nodes a.csv --pods b.csv", "a.csv: No such file"),
        ("--snapshot a --generate 3", "only one of"),
        ("--seeds 2 --as-given", "only one of"),
        ("--churn --plot a.png", "do not apply"),
        ("--load 50", "without --churn"),
        ("--policies fgd,worst-fit", "must be some of kube-extender, fgd"),
        ("--plot a.doc", "must end in"),
        ("--placements nowhere/a.csv", "folder that exists"),
        ("--nodes a.csv --pods b.csv --placements ./b.csv", "would be overwritten"),
    ],
)
def test_flags_that_cannot_work_are_explained(tmp_path, monkeypatch, flags, complaint):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InvalidInput, match=complaint):
        printed(*flags.split())
